//! What each region's error alone does to the outputs.
//!
//! A **probe** holds many regions side by side, each fed the reference's own tensors, so that one run on the device
//! gives every region's error. Each result is then put into one loaded reference in turn.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use accelrig_core::layers::{Named, specs};
use accelrig_core::metrics::{FAR, distance};
use accelrig_feeds::{DType, Result, Tensor, TensorSpec};
use accelrig_ffi::LoadOptions;
use accelrig_graph::OnnxModel;

use super::regions::{Port, Region};
use super::samples::Samples;
use super::score::output_error;
use super::session::Runtime;
use super::survey::Survey;

/// What the tensors and weights of one probe may add up to.
const PROBE_BYTES: usize = 384 << 20;
/// Float32's own noise.
const NO_ERROR: f64 = 2e-6;

/// Makes a probe compute as the model under trial does. It is told which of the probe's tensors are float32.
pub type Dress<'a> = &'a dyn Fn(&OnnxModel, &dyn Fn(&str) -> bool) -> Result<OnnxModel>;

pub struct Effects<'a> {
    pub samples: &'a Samples<'a>,
    /// The reference, or a model with the same tensors.
    pub exact: &'a OnnxModel,
    pub survey: &'a Survey,
    pub runtime: &'a Runtime,
    /// The samples to measure on.
    pub chosen: &'a [u64],
    /// Fails when the work is to stop.
    pub check: &'a dyn Fn() -> Result<()>,
}

impl Effects<'_> {
    /// The root mean square over the samples. `source` is the model in which the regions' ports are.
    pub fn of(&self, source: &OnnxModel, regions: &[&Region], dress: Dress) -> Result<Vec<f64>> {
        let mut squares = vec![0.0; regions.len()];
        for &sample in self.chosen {
            let mut done = 0;
            while done < regions.len() {
                let chunk = &regions[done..][..self.fitting(&regions[done..])];
                let effects = self.inject(sample, &self.errors(source, chunk, sample, dress)?)?;
                squares[done..].iter_mut().zip(effects).for_each(|(sum, it)| *sum += it * it);
                done += chunk.len();
            }
        }
        let mean = |sum: f64| if sum >= FAR * FAR { FAR } else { (sum / self.chosen.len() as f64).sqrt() };
        Ok(squares.into_iter().map(mean).collect())
    }

    fn fitting(&self, regions: &[&Region]) -> usize {
        let mut total = 0;
        let fits = regions.iter().take_while(|region| {
            let nodes = region.nodes.iter().map(|&it| &self.exact.nodes()[it]);
            let facts = nodes
                .flat_map(|it| it.reads().iter().chain(it.outputs()))
                .filter_map(|it| self.survey.get(it));
            total += facts.map(|it| it.len() * it.dtype.size()).sum::<usize>();
            total <= PROBE_BYTES
        });
        fits.count().max(1)
    }

    /// For each region, those of its results that are not the reference's.
    fn errors(
        &self,
        source: &OnnxModel,
        regions: &[&Region],
        sample: u64,
        dress: Dress,
    ) -> Result<Vec<Named>> {
        (self.check)()?;
        let ports = regions.iter().flat_map(|it| it.reads.iter().chain(&it.results));
        let names = Vec::from_iter(BTreeSet::from_iter(ports.map(|it| it.tensor.clone())));
        let exact =
            HashMap::<_, _>::from_iter(self.samples.compute(self.exact, sample, &names, &Named::new())?);

        let mut probe = source.rewrite();
        let (mut given, mut outputs, mut originals) = (BTreeMap::new(), Vec::new(), HashMap::new());
        let inputs = self.samples.inputs(sample)?;
        for (number, region) in regions.iter().enumerate() {
            let port = |name: &str| region.reads.iter().find(|it| it.name == name);
            let results = Vec::from_iter(region.results.iter().map(|it| it.name.clone()));
            let nodes = source.nodes_between(&results, |name| port(name).is_some());
            let own = |name: &str| format!("{name}/probe{number}");
            let is_own = |name: &str| {
                port(name).is_none() && source.producer(name).is_some() && !source.is_weight(name)
            };
            for node in nodes.iter().map(|&it| &source.nodes()[it]) {
                probe.copy(node, &|name| if is_own(name) { own(name) } else { name.into() }, &own);
                originals.extend(node.outputs().iter().map(|name| (own(name), name.as_str())));
                for name in node.reads() {
                    let value = match port(name) {
                        _ if given.contains_key(name) => None,
                        Some(Port { tensor, grid: Some(grid), .. }) => {
                            Some(Arc::new(grid.quantise(&exact[tensor])?))
                        }
                        Some(port) => Some(exact[&port.tensor].clone()),
                        None => inputs.iter().find(|it| it.0 == *name).map(|it| it.1.clone()),
                    };
                    // A compiler needs sizes and axes as constants, which in the whole model they fold to.
                    let is_constant = port(name).is_some_and(|it| {
                        !self.survey.is_data(&it.tensor) && self.exact.producer(&it.tensor).is_some()
                    });
                    given.extend(value.map(|it| (name.clone(), (it, is_constant))));
                }
            }
            outputs.extend(results.iter().map(|name| own(name)));
        }
        given.iter().filter(|it| it.1.1).for_each(|(name, (values, _))| probe.weight(name, values));
        let fed = Named::from_iter(given.into_iter().filter(|it| !it.1.1).map(|(name, it)| (name, it.0)));
        probe.set_ends(&specs(&fed), &outputs);
        let floats = |name: &str| self.survey.is_float32(originals.get(name).copied().unwrap_or(name));
        let mut results = match outputs.is_empty() {
            true => Named::new().into_iter(),
            false => self.runtime.run_probe(&dress(&probe.finish()?, &floats)?, &fed)?.into_iter(),
        };

        let mut errors = vec![Named::new(); regions.len()];
        for (region, errors) in regions.iter().zip(&mut errors) {
            for (port, (_, result)) in region.results.iter().zip(&mut results) {
                let exact = &exact[&port.tensor];
                let result =
                    port.grid.map_or_else(|| result.cast(exact.dtype()), |it| it.dequantise(&result))?;
                if distance(exact, &result) > if exact.dtype().is_float() { NO_ERROR } else { 0.0 } {
                    errors.push((port.tensor.clone(), Arc::new(result)));
                }
            }
        }
        Ok(errors)
    }

    fn inject(&self, sample: u64, errors: &[Named]) -> Result<Vec<f64>> {
        let (model, expected) = (self.exact, self.samples.expected(sample)?);
        let is_switched = |errors: &&Named| errors.iter().all(|it| it.1.dtype() == DType::F32);
        let names = Vec::from_iter(errors.iter().filter(is_switched).flatten().map(|it| it.0.as_str()));
        // It runs once for each region, so it is optimised. Its own outputs then stand for the reference's.
        let cpu = Rc::new(Runtime::on_cpu(self.samples.reference, LoadOptions::default()));
        let mut inputs = self.samples.inputs(sample)?;
        let (switchable, switches) = switchable(model, &names)?;
        let (mut session, mut next) = (cpu.session(&switchable)?, inputs.len());
        inputs.extend(switches);
        let unspoilt = if names.is_empty() { Named::new() } else { session.run(&inputs)? };
        let outputs = Vec::from_iter(expected.iter().map(|it| it.0.clone()));
        let on = Arc::new(Tensor::from_bytes(DType::Bool, &[], &[1])?);

        let effect = |errors: &Named| {
            (self.check)()?;
            let error = if errors.is_empty() {
                return Ok(0.0);
            } else if is_switched(&errors) {
                let mut inputs = inputs.clone();
                for (_, values) in errors {
                    (inputs[next].1, inputs[next + 1].1) = (on.clone(), values.clone());
                    next += 2;
                }
                session.run(&inputs).map(|it| output_error(&unspoilt, &it))
            } else {
                self.samples.compute(model, sample, &outputs, errors).map(|it| output_error(&expected, &it))
            };
            // A wrong size or index can make a later operator fail.
            Ok(error.unwrap_or(FAR))
        };
        let effects = errors.iter().map(effect).collect();
        (self.check)().and(effects)
    }
}

/// The model with two more inputs for each tensor: a switch, and the value that then takes its place. Also returns
/// those inputs, switched off.
fn switchable(model: &OnnxModel, tensors: &[&str]) -> Result<(OnnxModel, Named)> {
    let (mut out, mut inputs) = (model.rewrite(), Named::new());
    let named = |name: &str, role: &str| model.unused_name(format!("{name}/{role}"));
    let written = |name: &str| if tensors.contains(&name) { named(name, "computed") } else { name.into() };
    model.nodes().iter().for_each(|node| out.copy(node, &str::to_owned, &written));
    for name in tensors {
        let [switch, given, computed] = ["switch", "given", "computed"].map(|role| named(name, role));
        out.add("Where", &[&switch, &given, &computed], name);
        for (name, dtype) in [(switch, DType::Bool), (given, DType::F32)] {
            out.add_input(&TensorSpec { name: name.clone(), dtype, dims: None });
            inputs.push((name, Arc::new(Tensor::zeros(dtype, &[])?)));
        }
    }
    Ok((out.finish()?, inputs))
}
