//! This process's part in a benchmark or a run: its devices and its files, which under a launcher are its rank's.

use std::path::PathBuf;

use accelrig_core::document::ResultFiles;
use accelrig_core::inputs::files_named;
use accelrig_core::model::ModelFile;
use accelrig_core::{Context, DeviceOptions, outputs, warnings};
use accelrig_feeds::{Error, Fault, Result, Stream};

use crate::measure::{Ending, Feeding, Limit, Measurement, Plan};
use crate::options::MeasureOptions;
use crate::ranks::Rank;
use crate::result::BenchReport;

/// A result with all that is needed to save it. It exists even if the device failed part of the way.
pub struct BenchOutcome {
    pub report: BenchReport,
    pub ending: Ending,
    /// One for each device, for the interval log.
    pub measurements: Vec<Measurement>,
    pub saved: ResultFiles,
    pub hlog: Option<PathBuf>,
    pub trace: Option<PathBuf>,
}

pub struct Assignment {
    pub rank: Option<Rank>,
    pub devices: Vec<DeviceOptions>,
    pub output: Option<PathBuf>,
    /// Takes the place of `output`, for a file for each sample.
    pub folder: Option<PathBuf>,
    saved: ResultFiles,
    hlog: Option<PathBuf>,
    trace: Option<PathBuf>,
}

impl Assignment {
    /// Fails if an output would replace one of `inputs`, or cannot be written.
    pub fn new(
        options: &MeasureOptions,
        [output, trace]: [Option<&PathBuf>; 2],
        mut inputs: Vec<PathBuf>,
        context: &Context,
    ) -> Result<Self> {
        let (rank, mut devices) = (Rank::of_this_process()?, options.devices.clone());
        let own = |path: &PathBuf| rank.as_ref().map_or(path.clone(), |rank| rank.own_file(path));
        let folder =
            output.filter(|path| path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/"));
        let folder = folder
            .map(|path| rank.as_ref().map_or(path.clone(), |rank| path.join(format!("rank{}", rank.index))));
        let (output, hlog, mut saved) = (
            output.filter(|_| folder.is_none()).map(own),
            options.hlog.as_ref().map(own),
            ResultFiles::default(),
        );
        let trace = trace.map(own);
        (saved.json, saved.html) =
            (options.saved.json.as_ref().map(own), options.saved.html.as_ref().map(own));
        if let Some(rank) = &rank {
            devices = vec![devices.swap_remove(rank.local as usize % devices.len())];
            // Merging needs every rank's result.
            let output_file = output.as_ref().filter(|path| Stream::at(path).is_none());
            saved.json = saved.json.or(output_file.map(|path| path.with_extension("json")));
            if saved.json.is_none() && rank.index == 0 {
                context.note(
                    "each rank reports only its share; add --json FILE, and `accelrig merge` the files",
                );
            }
        }
        inputs.extend(files_named(&options.inputs.input_data));
        outputs::check(saved.paths().chain(&hlog).chain(&trace).chain(&output), &inputs, context)?;
        folder.iter().try_for_each(|folder| outputs::check_folder(folder, &inputs))?;
        Ok(Self { rank, devices, output, folder, saved, hlog, trace })
    }

    pub fn conclude(
        self,
        mut report: BenchReport,
        mut measurements: Vec<Measurement>,
        context: &Context,
    ) -> BenchOutcome {
        if let Some(failure) = context.watchdog().take_failure() {
            cut_short(&mut report, &mut measurements[0], failure);
        }
        if self.rank.is_none() {
            report.sharing.progress.clear();
        }
        report.sharing.rank = self.rank;
        report.warnings = warnings::grouped([report.warnings, context.take_warnings()].concat());
        BenchOutcome {
            report,
            ending: Ending::of_all(&measurements),
            measurements,
            saved: self.saved,
            hlog: self.hlog,
            trace: self.trace,
        }
    }
}

/// For a failure after the measurement, whose figures are kept.
pub fn cut_short(report: &mut BenchReport, measurement: &mut Measurement, error: Error) {
    (report.throughput.complete, report.throughput.error) = (false, Some(error.to_string()));
    measurement.ending =
        if error.fault() == Fault::Cancelled { Ending::Interrupted } else { Ending::Aborted(error) };
}

pub fn plan(options: &MeasureOptions, feeding: Feeding, limit: Limit) -> Plan {
    let (warmup, inflight) =
        (options.request.warmup_for(options.streams), options.inflight.unwrap_or(2 * options.streams));
    let plan = Plan::new(feeding, limit, warmup, inflight, options.limits().request().time);
    Plan { keep_intervals: options.hlog.is_some(), ..plan }
}

/// Opens the model on this process's first device, which a vendor's format may need.
pub fn open_model(paths: &[PathBuf], options: &MeasureOptions, context: &Context) -> Result<ModelFile> {
    let devices = &options.devices;
    let own = Rank::of_this_process()?.map_or(0, |rank| rank.local as usize % devices.len());
    Ok(ModelFile::open_on(paths, &devices[own], context)?.fitted_to(devices))
}
