//! Plugin providers: libraries that ONNX Runtime loads at run time, as today's NPUs come.

mod known;
mod registry;
mod target;

use std::path::Path;

use accelrig_feeds::{Error, Result, TemporaryFolder};
use accelrig_graph::OnnxModel;

use super::request::Sessions;
use super::{Library, ProviderSpec, session};
use crate::adapter::{Exclusive, Workers};
use crate::backend::has_no_compiled_form;
use crate::compiler::cache;
use crate::context_model::Stamp;
use crate::{Availability, Capabilities, CompiledModel, Device, LoadOptions, Model, Source};
pub use known::KNOWN_PLUGINS;
use known::KnownPlugin;
use registry::Plugin;
pub use registry::check_name;
use target::{FirstSession, Target};

/// In a cache entry, or a temporary folder.
const COMPILED: &str = "model.onnx";

pub fn capabilities(choice: &ProviderSpec, options: &LoadOptions, any: Capabilities) -> Capabilities {
    let known = KnownPlugin::of(choice, options);
    let compiles = known.is_none_or(|known| known.compiles);
    Capabilities {
        compiles,
        compiled_extension: compiles.then_some("onnx"),
        needs_fixed_shapes: known.is_some_and(|known| known.needs_fixed_shapes),
        fuses_quantisers: known.is_some_and(|known| known.fuses_quantisers),
        profiles: known.is_some_and(|known| known.counts_cycles),
        number_format: known.and_then(|known| known.number_format),
        simulated: known.is_some_and(|known| known.only_simulates),
        holds_many_models: known.is_some(),
        ..any
    }
}

pub fn load(choice: &ProviderSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
    let stamp = if let Source::EpContext(compiled) = &model.source { compiled.stamp.as_ref() } else { None };
    let options = &LoadOptions {
        precision: stamp.map(|stamp| stamp.precision).or(options.precision),
        ..options.clone()
    };
    let target = Target::new(choice, options)?;
    let run_lock = target.run_lock()?;
    let (started, entry) = match &model.source {
        Source::EpContext(compiled) => (target.start_compiled(compiled)?, None),
        _ if target.compiles() && !options.is_part && cache::is_in_use()? => through_cache(&target, model)?,
        _ => (target.start(model, None)?, None),
    };
    let FirstSession { first, source, outcome } = started;
    let mut info = target.info(model, outcome);
    (info.compilation, info.compiled_file) =
        entry.map(|entry| (entry.compilation, entry.folder.join(COMPILED))).unzip();
    let sessions = session::one_per_stream(info.streams, first, || target.session(&source, None))?;
    let runtime = Sessions::new(sessions, model, false)?;
    Ok(match run_lock {
        Some(run_lock) => Box::new(Workers { info, runtime: Exclusive { run_lock, runtime } }),
        None => Box::new(Workers { info, runtime }),
    })
}

/// There is no entry for a model that the plugin writes no compiled form of.
fn through_cache(target: &Target, model: &Model) -> Result<(FirstSession, Option<cache::Entry>)> {
    let reload = |folder: &Path, outcome| {
        let source = Source::OnnxFile(folder.join(COMPILED));
        Ok(FirstSession { first: target.session(&source, None)?, source, outcome })
    };
    let settings = [target.settings(), format!("{:?}", model.inputs)];
    let (mut started, entry) = cache::load("ort", model, &settings, reload, |folder| {
        let file = folder.join(COMPILED);
        // The runtime cannot write every model that it runs, such as some with If or Loop.
        let started = target.start(model, Some((&file, false))).or_else(|_| {
            let _ = std::fs::remove_file(&file);
            target.start(model, None)
        })?;
        let note = started.outcome.clone();
        Ok((started, note))
    })?;
    let entry = entry.ok().filter(|entry| entry.folder.join(COMPILED).exists());
    entry.iter().for_each(|entry| started.source = Source::OnnxFile(entry.folder.join(COMPILED)));
    Ok((started, entry))
}

pub fn compile(choice: &ProviderSpec, model: &Model, options: &LoadOptions) -> Result<CompiledModel> {
    let (target, folder) = (Target::new(choice, options)?, TemporaryFolder::new()?);
    if !target.compiles() {
        return Err(has_no_compiled_form(&target.name));
    }
    let file = folder.path().join(COMPILED);
    let info = target.info(model, target.start(model, Some((&file, true)))?.outcome);
    if !file.exists() {
        return Err(has_no_compiled_form(&target.name));
    }
    let provider_options = info.provider_options.clone();
    let stamp = Stamp { precision: info.precision, quantised: model.quantised, provider_options };
    let compiled = stamp.added_to(&OnnxModel::open(&file).map_err(Error::system)?);
    Ok(CompiledModel::new(compiled.to_self_contained_bytes()?, info))
}

pub fn survey(library: &'static Library) -> Vec<Availability> {
    let options = LoadOptions::default();
    let rows = |known: &KnownPlugin| {
        let choice = |number| ProviderSpec { name: known.name.into(), number };
        let count =
            Plugin::get(library, &choice(0), &options).map_or(1, |plugin| plugin.devices.len().max(1));
        let row = |choice: ProviderSpec| match Target::new(&choice, &options)
            .and_then(|target| target.check_driver().map(|()| target))
        {
            Ok(target) => Availability {
                simulated: target.simulator().is_some(),
                ..Availability::usable(
                    &target.name,
                    format!("{} on {}", target.runtime(None), target.hardware()),
                    Some(target.plugin.path.clone()),
                )
            },
            Err(error) => Availability::unusable(format!("ort:{choice}"), error),
        };
        Vec::from_iter((0..=u8::MAX).take(count).map(choice).map(row))
    };
    KNOWN_PLUGINS.iter().flat_map(rows).collect()
}
