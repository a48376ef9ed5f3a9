//! Sessions on one of a plugin's devices, and what is reported of them.

mod probe;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use accelrig_feeds::{Error, Fault, Result};
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;
use serde::{Deserialize, Serialize};

use super::registry::{self, Plugin};
use crate::onnxruntime::api::{self, EpDevice, Kind};
use crate::onnxruntime::error::cause_of;
use crate::onnxruntime::profile;
use crate::onnxruntime::{Library, ProviderSpec, library, log, session};
use crate::quiet::without_stdout;
use crate::runtimes::OnMissing;
use crate::{ContextModel, DeviceInfo, LoadOptions, Model, Placement, Precision, ProviderOptions, Source};
use probe::ProbeResult;

/// One of a plugin's devices, and how to set it up.
pub struct Target<'a> {
    pub name: String,
    library: &'static Library,
    pub plugin: &'static Plugin,
    device: &'static EpDevice,
    pub options: &'a LoadOptions,
    /// accelrig's default options, merged with the user's.
    provider_options: ProviderOptions,
}

pub struct FirstSession {
    pub first: Session,
    /// What further sessions are made from.
    pub source: Source,
    pub outcome: SessionFacts,
}

/// What we learn from making the first session. The cache stores it beside the compiled model.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionFacts {
    findings: ProbeResult,
    placement: Placement,
}

impl<'a> Target<'a> {
    pub fn new(choice: &ProviderSpec, options: &'a LoadOptions) -> Result<Self> {
        registry::check_name(choice, options)?;
        let library = library(OnMissing::SetUp)?;
        let plugin = Plugin::get(library, choice, options)?;
        let device = plugin.device(choice)?;
        let provider_options =
            plugin.known.map_or(options.provider_options.clone(), |known| (known.options)(device, options));
        Ok(Self { name: format!("ort:{choice}"), library, plugin, device, options, provider_options })
    }

    pub fn compiles(&self) -> bool {
        self.plugin.known.is_none_or(|known| known.compiles)
    }

    pub fn simulator(&self) -> Option<&'static str> {
        self.plugin.known?.simulator_for(self.device)
    }

    pub fn hardware(&self) -> String {
        let EpDevice { kind, hardware_vendor, metadata, .. } = self.device;
        let own = ["FULL_DEVICE_NAME", "Description"]
            .iter()
            .find_map(|key| metadata.get(*key))
            .map(|name| name.trim());
        let kind = match kind {
            Kind::Npu => "NPU",
            Kind::Gpu => "GPU",
            Kind::Cpu => "CPU",
        };
        self.simulator().or(own).map_or_else(|| format!("{hardware_vendor} {kind}").trim().into(), Into::into)
    }

    pub fn runtime(&self, sdk_version: Option<&str>) -> String {
        let version =
            self.device.metadata.get("version").map_or(String::new(), |version| format!(" {version}"));
        let sdk = sdk_version
            .filter(|version| !version.is_empty())
            .map_or(String::new(), |version| format!(" (SDK {version})"));
        format!("{} with {}{version}{sdk}", self.library.title, self.device.provider)
    }

    /// All that decides what is compiled, beside the model and its shapes.
    pub fn settings(&self) -> String {
        let runtime =
            (&self.library.title, self.plugin.fingerprint(), &self.device.provider, &self.device.metadata);
        format!("{:?}", (runtime, self.hardware(), &self.provider_options, self.options.optimise))
    }

    /// `export` names a file for the compiled form, and says whether to embed the device's binary in it.
    pub fn session(&self, source: &Source, export: Option<(&Path, bool)>) -> Result<Session> {
        // Without constant folding, a compiler would leave most of a model to the CPU.
        let least =
            if self.compiles() { GraphOptimizationLevel::Level1 } else { GraphOptimizationLevel::Disable };
        let mut builder = session::with_entry(
            session::builder(self.library, self.options, least)?,
            api::RECORD_PLACEMENT,
            "1",
        )?;
        if let Some((file, embeds)) = export {
            builder = session::with_entry(builder, "ep.context_enable", "1")?;
            builder = session::with_entry(builder, "ep.context_file_path", &file.to_string_lossy())?;
            builder = session::with_entry(builder, "ep.context_embed_mode", if embeds { "1" } else { "0" })?;
        }
        let mut provider_options = self.provider_options.clone();
        provider_options.extend(self.options.profile_folder.iter().flat_map(|it| profile::cycle_options(it)));
        let made = without_stdout(|| {
            self.plugin.api.append(
                &mut builder,
                &self.library.environment,
                self.device,
                &provider_options,
            )?;
            session::commit(builder, source)
        });
        made.map_err(|error| {
            let cause = format!("{} fails: {}", self.name, cause_of(&error));
            if error.fault() == Fault::Input { Error::input(cause) } else { Error::system(cause) }
        })
    }

    /// The parts of one model share a probe. A whole model has its own, since the simulator keeps the chip of the
    /// last session that named one.
    fn findings(&self) -> Result<ProbeResult> {
        static LATEST: Mutex<BTreeMap<String, ProbeResult>> = Mutex::new(BTreeMap::new());
        let latest = || LATEST.lock().unwrap_or_else(PoisonError::into_inner);
        let key = format!("{:?}", (&self.name, &self.provider_options));
        if let Some(findings) = latest().get(&key).filter(|_| self.options.is_part) {
            return Ok(findings.clone());
        }
        without_stdout(|| probe::probe(self)).inspect(|findings| drop(latest().insert(key, findings.clone())))
    }

    /// A plugin may list a device whose driver is missing.
    pub fn check_driver(&self) -> Result<()> {
        self.start_with(ProbeResult::default(), probe::product()?.0.source, None).map(drop)
    }

    /// The lock that every run must hold, if the plugin crashes on two at once.
    pub fn run_lock(&self) -> Result<Option<&'static Mutex<()>>> {
        match self.plugin.known.is_some_and(|known| known.has_one_stream) {
            true if self.options.streams > 1 => {
                Err(Error::input(format!("{} runs one stream; drop --streams", self.name)))
            }
            has_one_stream => Ok(has_one_stream.then_some(&self.plugin.run_lock)),
        }
    }

    /// Fixes shapes and names every node first: compilers skip nodes of open shape, and placement is reported by name.
    pub fn start(&self, model: &Model, export: Option<(&Path, bool)>) -> Result<FirstSession> {
        let graph = model.source.open_onnx()?;
        let files = graph.external_files();
        let source = match graph.specialised(&model.inputs)? {
            None => model.source.clone(),
            // From memory, the runtime maps only data that really is in the model's folder.
            Some(specialised) if !files.is_empty() && !files.iter().any(|file| file.is_symlink()) => {
                Source::OnnxBytes(
                    Arc::new(specialised.to_bytes()),
                    std::path::absolute(specialised.folder()).ok(),
                )
            }
            Some(specialised) => Source::OnnxBytes(Arc::new(specialised.to_self_contained_bytes()?), None),
        };
        let mut started = self.start_with(self.findings()?, source, export)?;
        if !self.options.is_part {
            started.outcome.placement.trace_outputs(&graph);
        }
        Ok(started)
    }

    fn start_with(
        &self,
        findings: ProbeResult,
        source: Source,
        export: Option<(&Path, bool)>,
    ) -> Result<FirstSession> {
        let (first, log) = log::capture(|| self.session(&source, export));
        let first =
            first.map_err(|error| match (self.options.provider_options.is_empty(), findings.starts) {
                (true, true) => error,
                (true, false) => error.advice(self.plugin.needs()),
                (false, _) => error.advice("check --provider_option"),
            })?;
        let placement = self.plugin.api.placement(&first)?;
        session::require_a_node(&self.name, &placement, &log, self.options)?;
        Ok(FirstSession { first, source, outcome: SessionFacts { findings, placement } })
    }

    pub fn start_compiled(&self, compiled: &ContextModel) -> Result<FirstSession> {
        let ours = self.plugin.known.map(|known| format!("ort:{}", known.name));
        if ours.zip(compiled.device.as_ref()).is_some_and(|(ours, its)| ours != its.to_string()) {
            return Err(compiled.refusal());
        }
        let (findings, its) = (self.findings()?, &compiled.context.sdk_version);
        if let Some(ours) = findings.sdk_version.as_ref().filter(|ours| !its.is_empty() && *ours != its) {
            let cause = format!("was compiled by SDK {its}, and {} has {ours}", self.name);
            return Err(Error::input(cause).advice("compile it again"));
        }
        let advice = "pass the --precision and options that it was compiled with, or compile it again";
        let started = self.start_with(findings, Source::EpContext(compiled.clone()), None);
        let mut started = started.map_err(|error| error.advice(advice))?;
        started.outcome.placement.outputs_off_device.clone_from(&compiled.outputs_off_device);
        Ok(started)
    }

    pub fn info(&self, model: &Model, SessionFacts { findings, placement }: SessionFacts) -> DeviceInfo {
        let name = &self.name;
        let mut info = session::info(name.clone(), self.library, model, self.options);
        (info.runtime, info.library) =
            (self.runtime(findings.sdk_version.as_deref()), Some(self.plugin.path.clone()));
        (info.hardware, info.simulated) = (Some(self.hardware()), self.simulator().is_some());
        info.provider_options = self.provider_options.clone();
        info.place(placement);
        for key in &findings.unknown_options {
            info.warnings
                .push(format!("the plugin's library nowhere names the option {key}, and may ignore it"));
        }
        let (precision, doubt) = self.precision(model, findings.precision);
        info.precision = precision;
        info.warnings.extend(doubt.map(|doubt| format!("{doubt}; {precision} is assumed")));
        if let Source::EpContext(compiled) = &model.source {
            let then = compiled.stamp.iter().flat_map(|stamp| &stamp.provider_options);
            for (key, value) in then.filter(|(key, value)| self.provider_options.get(*key) != Some(value)) {
                info.warnings
                    .push(format!("the model was compiled with {key}={value}, which is not given now"));
            }
        } else if info.simulated && self.compiles() && precision == Precision::F32 {
            info.warnings.push("the simulator computes in f32 here, which the NPU itself cannot".into());
        } else if self.options.precision.is_none() && precision != model.precision {
            info.warnings
                .push(format!("{name} computes this model's {} operators in {precision}", model.precision));
        }
        info
    }

    /// `measured` is that of a float32 product. Also returns why the result is only assumed.
    fn precision(&self, model: &Model, measured: Option<Precision>) -> (Precision, Option<String>) {
        let known = self.plugin.known;
        let usual = known.and_then(|known| known.number_format).unwrap_or(model.precision);
        let is_narrow = matches!(model.precision, Precision::F16 | Precision::BF16);
        match (&model.source, measured) {
            (Source::EpContext(ContextModel { stamp: Some(stamp), .. }), _) => (stamp.precision, None),
            (Source::EpContext(_), _) => {
                (measured.unwrap_or(usual), Some("the compiled model does not state its precision".into()))
            }
            _ if !self.compiles() || is_narrow && !known.is_some_and(|known| known.widens) => {
                (model.precision, None)
            }
            // An unknown plugin that is exact on float32 may just keep each model's own types.
            (_, Some(Precision::F32)) if known.is_none() => (model.precision, None),
            (_, Some(measured)) => (measured, None),
            (_, None) => (usual, Some(format!("{} did not show what it computes in", self.name))),
        }
    }
}
