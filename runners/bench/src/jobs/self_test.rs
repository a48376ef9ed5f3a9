//! The conformance checks, on the user's own hardware.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use accelrig_core::document::{Execution, ModelId, ResultFiles, Versions};
use accelrig_core::inputs::{InputOptions, MissingInput, Requests, files_named, fix_outputs};
use accelrig_core::model::ModelFile;
use accelrig_core::trust::NamedFiles;
use accelrig_core::watchdog::TimeLimits;
use accelrig_core::{Context, DeviceOptions, outputs};
use accelrig_feeds::{Error, Result};
use accelrig_ffi::{Device, conformance};
use serde::{Deserialize, Serialize};

use crate::measure::Feeding;

/// Enough to show outputs that reach the wrong request.
const SAMPLES: u64 = 4;

pub struct SelfTestOptions {
    pub model: PathBuf,
    pub device: DeviceOptions,
    /// A check that takes this long fails.
    pub timeout: Option<Duration>,
    pub inputs: InputOptions,
    pub saved: ResultFiles,
}

/// Its fields are the keys of the JSON.
#[derive(Serialize, Deserialize)]
pub struct SelfTestReport {
    pub versions: Versions,
    pub seed: u64,
    pub model: ModelId,
    pub device: String,
    pub hardware: Option<String>,
    pub precision: String,
    #[serde(flatten)]
    pub execution: Execution,
    pub passed: bool,
    pub checks: Vec<SelfTestCheck>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct SelfTestCheck {
    pub feeding: Feeding,
    pub name: String,
    pub failure: Option<String>,
}

pub fn self_test(options: &SelfTestOptions, context: &Context) -> Result<SelfTestReport> {
    let files = NamedFiles::default().models([&options.model]).data(files_named(&options.inputs.input_data));
    context
        .with_limits(TimeLimits::new(options.timeout, options.device.compile_timeout))
        .job(&files, |context| run(options, context))
}

fn run(options: &SelfTestOptions, context: &Context) -> Result<SelfTestReport> {
    let (path, watchdog) = (&options.model, context.watchdog());
    let model = ModelFile::open_on(&[path.into()], &options.device, context)?;
    let device = options.device.or(model.default_device())?;
    let read = [vec![path.into()], model.side_files(), files_named(&options.inputs.input_data)];
    outputs::check(options.saved.paths(), &read.concat(), context)?;
    let mut requests = Requests::new(&model, &options.inputs, &[], MissingInput::Random, context)?;
    let count = requests.count().map_or(SAMPLES, |count| count.min(SAMPLES));
    let samples = (0..count).map(|request| requests.sample(request)).collect::<Result<Vec<_>>>()?;
    let mut runnable = model.runnable.clone();
    runnable.inputs = requests.common_specs()?;
    runnable.outputs = fix_outputs(&model.declared_inputs(), &runnable.inputs, &runnable.outputs);

    let (mut checks, mut info) = (Vec::new(), Err(Error::system("nothing was loaded")));
    for feeding in [Feeding::Queues, Feeding::Callbacks] {
        let mut options = options.device.load_options();
        (options.inflight, options.timeout) = (conformance::SLOTS, watchdog.limits().request().time);
        options.use_queues = feeding == Feeding::Queues;
        let loaded = watchdog.load(&device, &runnable, &options, &path.to_string_lossy());
        let loaded = loaded.map(|loaded| Arc::new(loaded) as Arc<dyn Device>);
        let failure = loaded.as_ref().err().map(Error::to_string);
        checks.push(SelfTestCheck { feeding, name: "loading the model".into(), failure });
        if let Ok(loaded) = &loaded {
            let results = conformance::check(loaded, &samples, options.timeout).into_iter();
            checks.extend(results.map(|it| SelfTestCheck {
                feeding,
                name: it.name.into(),
                failure: it.failure,
            }));
            // A check that timed out is still running.
            loaded.abort();
        }
        info = info.or(loaded.map(|loaded| loaded.info().clone()));
    }
    // A device that loads on neither path was not tested at all.
    let info = info.map_err(|error| error.context(path.display()))?;

    let mut warnings = [context.take_warnings(), info.warnings.clone()].concat();
    if samples.iter().all(|sample| *sample == samples[0]) {
        warnings.push("all requests are alike, so outputs that reach the wrong one would not show".into());
    }

    Ok(SelfTestReport {
        versions: Versions::with_runtime(&info.runtime),
        seed: options.inputs.seed,
        model: model.id(context)?,
        device: info.name.clone(),
        hardware: info.hardware.clone(),
        precision: info.precision.to_string(),
        execution: Execution::of(&info),
        passed: checks.iter().all(|check| check.failure.is_none()),
        checks,
        warnings,
    })
}
