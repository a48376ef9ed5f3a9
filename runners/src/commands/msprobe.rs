//! `msprobe compare`: offline-dump and compare, with their files where msprobe puts them.

use std::path::{Path, PathBuf};

use accelrig_accuracy::compare::{Comparison, Verdict};
use accelrig_accuracy::dump::{DumpReport, save_exposed};
use accelrig_accuracy::jobs::{add_golden_dump, dump_opened, name_sides};
use accelrig_accuracy::options::{CompareOptions, DumpOptions};
use accelrig_core::Context;
use accelrig_core::inputs::files_named;
use accelrig_core::model::{ModelFile, is_model};
use accelrig_core::paths::time_stamps;
use accelrig_feeds::{Error, Result, create_folder};
use accelrig_report::csv::{csv_file, save_csv};

use super::show::show;
use crate::cli::{CompareMode, MsprobeCompareArgs};
use crate::console::{self, Console};
use crate::exit::Exit;
use crate::jobs::finished;

pub fn run(args: &MsprobeCompareArgs, console: &Console, context: &Context) -> Result<Exit> {
    let (dump, mut compare) =
        (args.tree.options(&args.target_path), CompareOptions::new(&args.golden_path, &args.target_path));
    (compare.rule, compare.optimise_reference, compare.keep_all_rows) =
        (args.rule.options(), dump.optimise, true);
    (compare.device.precision, compare.device.compile_timeout) =
        (dump.device.precision, dump.device.compile_timeout);
    compare.timeout = dump.timeout;
    let files = name_sides([&args.golden_path, &args.target_path]).data(files_named(&dump.inputs.input_data));
    let (verdict, result) = context.with_limits(dump.limits()).job(&files, |context| match args.mode {
        CompareMode::OfflineModel => models(dump, compare, console, context),
        CompareMode::OfflineData => dumps(&dump.output_path, &compare, console, context),
    })?;
    // msprobe says "successfully" whatever it found, and a script that waits for that would pass a wrong model.
    let (ending, exit) = match verdict {
        Verdict::Pass => ("successfully.", Exit::Success),
        Verdict::Fail => ("with a mismatch.", Exit::CheckFailed),
    };
    console.say(format!("The result is in {}\nmsprobe compare ends {ending}", result.display()))?;
    Ok(exit)
}

/// A failed standard output is left for the command's last line to report.
fn compare_and_show(options: &CompareOptions, console: &Console, context: &Context) -> Result<Comparison> {
    let finished = finished::compare(options, context)?;
    let _ = show(&finished, console);
    Ok(finished.into_report()?.into_inner().comparison)
}

fn dumps(
    folder: &Path,
    options: &CompareOptions,
    console: &Console,
    context: &Context,
) -> Result<(Verdict, PathBuf)> {
    if let Some(model) = [&options.reference, &options.target].into_iter().find(|side| is_model(side)) {
        return Err(Error::in_file(model, "is a model, not a dump; pass -m offline_model"));
    }
    create_folder(folder)?;
    let comparison = compare_and_show(options, console, context)?;
    let file = csv_file(&folder.join("result_<time>.csv"), &comparison)?;
    Ok((comparison.verdict, file.commit_as_new(time_stamps().map(|time| format!("result_{time}.csv")))?))
}

fn models(
    mut dump: DumpOptions,
    mut options: CompareOptions,
    console: &Console,
    context: &Context,
) -> Result<(Verdict, PathBuf)> {
    let golden = ModelFile::open(&options.reference, context)?;
    let graph = &*golden.layers("the golden model").map_err(|error| {
        error.context("-gp").advice("dump both with offline_dump, and compare those with -m offline_data")
    })?;
    let target = ModelFile::open_on(std::slice::from_ref(&dump.model), &dump.device, context)?;
    // The switch is ONNX Runtime's, so an NPU's model is compiled as it would be for use.
    dump.optimise |=
        dump.device.capabilities(&dump.device.computing(target.default_device())?).dumps_natively;
    let DumpReport { path: root, manifest, .. } = dump_opened(&dump, &target, Some(graph), context)?;
    manifest.warnings.iter().for_each(console::warn);

    let folders: Vec<_> = manifest.samples.into_iter().map(|sample| sample.folder).collect();
    add_golden_dump(&golden, graph, options.optimise_reference, &root, &folders, context)?;
    if target.graph.is_none() && golden.graph.is_some() {
        save_exposed(&golden.path, graph, &root)?;
    }

    let name = format!("result_{}.csv", root.file_name().unwrap_or_default().display());
    let is_sweep = folders.iter().any(|folder| !folder.is_empty());
    let result = root.join(if is_sweep { "result_summary.csv" } else { &name });
    (options.target, options.csv) = (root.clone(), Some(result.clone()));
    let comparison = compare_and_show(&options, console, context)?;
    let verdict = comparison.verdict;
    if is_sweep {
        save_each_shape(comparison, &root, &folders, &name)?;
    }
    Ok((verdict, result))
}

fn save_each_shape(mut comparison: Comparison, root: &Path, folders: &[String], name: &str) -> Result<()> {
    let mut rest = std::mem::take(&mut comparison.all_rows);
    comparison.samples = 1;
    for folder in folders {
        let own = rest.extract_if(.., |row| folders.len() == 1 || row.sample.as_ref() == Some(folder));
        comparison.all_rows = own.collect();
        save_csv(&root.join(folder).join(name), &comparison)?;
    }
    Ok(())
}
