//! The commands: each turns its flags into options, runs a job, and shows the result.

mod completions;
mod example;
mod measuring;
mod model;
mod msprobe;
mod popef;
mod setup;
mod shell;
mod show;

use std::sync::Arc;

use accelrig_accuracy::options::DumpOptions;
use accelrig_bench::jobs::{merge, self_test};
use accelrig_bench::measure::Feeding;
use accelrig_core::compile::compile;
use accelrig_core::inputs::files_named;
use accelrig_core::paths::has_extension;
use accelrig_core::survey::survey;
use accelrig_core::trust::NamedFiles;
use accelrig_core::{Context, outputs};
use accelrig_feeds::{Error, Result};
use accelrig_report::{SavedResult, method_lines, save_page};

use crate::cli::{Command, Invocation, Links, OutputStyle, ReportArgs, SurveyArgs};
use crate::console::{self, Console};
use crate::exit::Exit;
use crate::jobs::finished::{self, Finished};
use show::{show, show_as};

pub fn run(
    Invocation { command, style, checksums }: Invocation,
    console: &Arc<Console>,
    context: Context,
) -> Result<Exit> {
    let context = &context.with_sha256(checksums);
    let done = |outcome: Result<()>| outcome.map(|()| Exit::Success);
    match command {
        Command::BenchCallbacks(args) => {
            measuring::bench(args.options(Feeding::Callbacks), style, console, context)
        }
        Command::BenchQueues(args) => {
            measuring::bench(args.options(Feeding::Queues), style, console, context)
        }
        Command::RealData(args) => measuring::real_data(args.options(), style, console, context),
        Command::OfflineDump(args) => done(dump(&args.options(), style, console, context)),
        Command::Compare(args) => {
            let finished = finished::compare(&args.options()?, context)?;
            let methods = method_lines(&finished.report, args.debugger.methods());
            show_as(format!("{methods}{}", finished.report), &finished, console)
        }
        Command::MsprobeCompare(args) => msprobe::run(&args, console, context),
        Command::Fix(args) => show(&finished::fix(&args.options(), context)?, console),
        Command::Profile(args) => show(&finished::profile(&args.options(), context)?, console),
        Command::Capacity(args) => show(&finished::capacity(&args.options(), context)?, console),
        Command::Compile(args) => {
            let options = args.options();
            show(&Finished::new(compile(&options, context)?, &options.saved, context), console)
        }
        Command::Merge(args) => {
            let options = args.options();
            show(&Finished::new(merge(&options, context)?, &options.saved, context), console)
        }
        Command::Report(args) => done(report(&args, console, context)),
        Command::Model(command) => done(model::run(&command, console, context)),
        Command::Shell(args) => shell::run(&args, console, context),
        Command::Popef(command) => done(popef::run(&command, console, context)),
        Command::Devices(args) => devices(&args, console, context),
        Command::Example { folder } => done(example::run(&folder, console)),
        Command::Completions { shell } => done(completions::run(shell, console)),
        Command::Setup { links: Some(Links::Links { folder }), .. } => done(setup::links(&folder, console)),
        Command::Setup { runtimes, .. } => done(setup::runtimes(&runtimes, console)),
    }
}

fn dump(options: &DumpOptions, style: OutputStyle, console: &Console, context: &Context) -> Result<()> {
    let dump = crate::jobs::dump(options, context)?;
    dump.manifest.warnings.iter().for_each(console::warn);
    console.say(match style {
        OutputStyle::Msprobe => format!("{dump}msprobe ends successfully."),
        _ => format!("offline-dump ends successfully.\n{dump}"),
    })
}

fn devices(args: &SurveyArgs, console: &Console, context: &Context) -> Result<Exit> {
    let saved = args.saved.options();
    if let Some(options) = args.self_test()? {
        return show(&Finished::new(self_test(&options, context)?, &saved, context), console);
    }
    let listed = context
        .job(&NamedFiles::default().data(files_named(&args.inputs.input_data)), |context| {
            outputs::check(saved.paths(), &[], context).map(|()| survey(context))
        })?;
    show(&Finished::new(listed, &saved, context), console)
}

fn report(args: &ReportArgs, console: &Console, context: &Context) -> Result<()> {
    context.job(&NamedFiles::default().data(&args.results), |context| {
        // `-o *.json` would otherwise replace the first result.
        if has_extension(&args.output, &["json"]) {
            return Err(Error::in_file(
                &args.output,
                "is named like a result; give the page a name that ends in .html",
            ));
        }
        outputs::check([&args.output], &args.results, context)?;
        let results = args.results.iter().map(|path| SavedResult::open(path)).collect::<Result<Vec<_>>>()?;
        save_page(&args.output, &results)?;
        console.say(format!("Wrote {}", args.output.display()))
    })
}
