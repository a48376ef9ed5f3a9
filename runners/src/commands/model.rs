//! `accelrig model print | modify`.

use std::ffi::OsString;
use std::path::Path;

use accelrig_core::inputs::files_named;
use accelrig_core::trust::NamedFiles;
use accelrig_core::units::plural;
use accelrig_core::{Context, outputs, warnings};
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result, Stream};

use crate::cli::{ModelCommand, ModifyArgs, PrintArgs};
use crate::console::{self, Console};
use crate::debugger::{self, Boundary, Outline, Source, Updates};

pub fn run(command: &ModelCommand, console: &Console, context: &Context) -> Result<()> {
    let files = NamedFiles::default();
    match command {
        ModelCommand::Print(args) => {
            context.job(&files.models([args.source.path()]), |context| print(args, console, context))
        }
        ModelCommand::Modify(args) => {
            let values = files_named(&Vec::from_iter(args.update.iter().map(OsString::from)));
            context
                .with_limits(args.wait.limits())
                .job(&files.models([args.source.path()]).data(values), |context| {
                    modify(args, console, context)
                })
        }
    }
}

fn open(path: &Path, context: &Context) -> Result<Source> {
    let source = Source::open(path)?;
    if let Source::Onnx(model) = &source {
        context.trust().admit_external_data(model)?;
    }
    Ok(source)
}

fn print(args: &PrintArgs, console: &Console, context: &Context) -> Result<()> {
    let outline = Outline::of(open(args.source.path(), context)?, args.source.path())?;
    console.say(match &args.name {
        Some(name) => debugger::print_named(&outline, name, args.level)?,
        None => debugger::print_whole(&outline, args.level),
    })
}

fn modify(args: &ModifyArgs, console: &Console, context: &Context) -> Result<()> {
    let path = args.source.path();
    let Source::Onnx(original) = open(path, context)? else {
        return Err(Error::in_file(path, "only an ONNX model can be modified"));
    };
    let updates = Updates::parse(&args.update, &original, args.seed).map_err(|it| it.context("--update"))?;
    let mut model = updates.apply(&original)?.sorted_throughout()?;
    model = match &args.extract[..] {
        [] => debugger::with_typed_outputs(&model),
        pairs => Boundary::parse(pairs, &model)
            .and_then(|it| it.cut(&model))
            .map_err(|it| it.context("--extract"))?,
    };
    let unused = updates.names().filter(|name| !model.is_weight(name));
    let unused = unused.map(|name| format!("--update: '{name}' is not a weight of the extracted part"));
    warnings::grouped(unused).iter().for_each(console::warn);

    let output = args.output_model.clone().unwrap_or_else(|| path.with_added_extension("updated.onnx"));
    let data = (model.has_external_data() && Stream::at(&output).is_none())
        .then(|| output.with_added_extension("data"));
    let inputs = [vec![path.clone()], original.external_files(), updates.files].concat();
    outputs::check([&output].into_iter().chain(&data), &inputs, context)?;
    context.watchdog().check()?;
    context.trust().confirm()?;
    model.save(&output)?;

    let shown = |path: &Path| printable(&path.display().to_string());
    let beside = data.map_or(String::new(), |data| format!(" and {}", shown(&data)));
    console.say(format!("Wrote {}{beside}: {}", shown(&output), plural(model.nodes().len(), "node")))?;
    for (role, names) in [("input ", model.input_names()), ("output", model.output_names())] {
        for tensor in names.into_iter().map(|name| debugger::onnx_tensor(&model, name)) {
            console.say(format!("  {role} {}", printable(&tensor.to_string())))?;
        }
    }
    Ok(())
}
