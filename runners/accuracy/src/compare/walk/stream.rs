//! One side's tensors for one sample, handed out by name as the graph is walked.

use std::collections::HashMap;
use std::sync::Arc;

use accelrig_core::exact::second_opinion;
use accelrig_feeds::{Error, Result, Tensor};
use accelrig_ffi::Site;
use accelrig_graph::Network;

use crate::compare::Side;
use crate::compare::aliases::Aliases;
use crate::compare::side::{LiveModel, Sample, Value};
use accelrig_core::layers::{Executor, Named, Part, Step, Tracer};

pub enum Stream<'a> {
    Stored {
        untaken: HashMap<&'a str, &'a Value>,
        sample: &'a Sample,
        off_device: HashMap<&'a str, Site>,
    },
    Live {
        executor: &'a Executor,
        model: &'a dyn Network,
        aliases: &'a Aliases,
        graph: &'a dyn Network,
        tracer: Box<Tracer<'a>>,
        /// The last step, and how many there were.
        last: Option<Step>,
        passed: usize,
        /// Tensors that this model computes sooner than the graph does.
        early: HashMap<&'a str, Arc<Tensor>>,
        whole_model: Named,
    },
}

impl<'a> Stream<'a> {
    /// `also_whole` runs a model untouched as well, since exposing its layers turns fusions off.
    pub fn open(
        side: &'a Side,
        sample: Option<&'a Sample>,
        graph: &'a dyn Network,
        inputs: &Named,
        also_whole: bool,
        layouts_differ: bool,
    ) -> Result<Self> {
        match (side, sample) {
            (Side::Model(model), _) => Self::live(model, graph, inputs, also_whole, layouts_differ)
                .map_err(|error| error.context(model.path.display())),
            (_, Some(sample)) => {
                let items = sample.items.iter().filter(|item| !item.is_input);
                Ok(Self::Stored {
                    off_device: items
                        .clone()
                        .filter_map(|item| Some((item.name.as_str(), item.site?)))
                        .collect(),
                    untaken: items.map(|item| (item.name.as_str(), &item.value)).collect(),
                    sample,
                })
            }
            _ => Err(Error::input("a stored side has no such sample")),
        }
    }

    fn live(
        model: &'a LiveModel,
        graph: &'a dyn Network,
        offered: &Named,
        also_whole: bool,
        layouts_differ: bool,
    ) -> Result<Self> {
        let inputs = model.own_inputs(offered, layouts_differ)?;
        Ok(Self::Live {
            whole_model: if also_whole {
                model.executor.run_whole(&model.runnable, &inputs)?
            } else {
                Named::new()
            },
            tracer: Box::new(Tracer::new(&*model.graph, &model.executor, &inputs)),
            executor: &model.executor,
            model: &*model.graph,
            aliases: &model.aliases,
            graph,
            last: None,
            passed: 0,
            early: HashMap::new(),
        })
    }

    /// What the side itself calls a tensor, where it is a model.
    pub fn own_name<'b>(&'b self, name: &'b str) -> Option<&'b str> {
        if let Self::Live { aliases, .. } = self { aliases.own(name) } else { None }
    }

    /// For a tensor that has been taken, and that the side's device did not compute.
    pub fn site_off_device(&self, name: &str) -> Option<Site> {
        match self {
            Self::Stored { off_device, .. } => off_device.get(name).copied(),
            Self::Live { executor, aliases, .. } => executor.site_off_device(aliases.own(name)?),
        }
    }

    /// The stored tensor of that name, if it has not been taken.
    pub fn value(&self, name: &str) -> Option<&'a Value> {
        if let Self::Stored { untaken, .. } = self { untaken.get(name).copied() } else { None }
    }

    /// Whether the side has, or will have, a tensor that has not been taken.
    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::Stored { untaken, .. } => untaken.contains_key(name),
            Self::Live { model, aliases, .. } => {
                aliases.own(name).is_some_and(|it| model.producer(it).is_some())
            }
        }
    }

    /// Makes a model go on from another value of the tensor that it gave last. False if it cannot.
    pub fn go_on_from(&mut self, name: &str, tensor: &Arc<Tensor>) -> bool {
        let Self::Live { model, tracer, last: Some(step), .. } = self else { return false };
        let is_last = model.producer(name) == Some(step.node);
        is_last.then(|| tracer.replace(name, tensor.clone())).is_some()
    }

    /// The exact value of the tensor that a model gave last.
    pub fn exact(&self, name: &String) -> Option<Arc<Tensor>> {
        let Self::Live { model, last: Some(step), .. } = self else { return None };
        let mut inputs = Named::new();
        for (name, tensor) in model.nodes()[step.node].inputs().iter().zip(&step.inputs) {
            let is_new = !model.is_weight(name) && inputs.iter().all(|it| it.0 != *name);
            inputs.extend(tensor.clone().filter(|_| is_new).map(|it| (name.clone(), it)));
        }
        let (executor, outputs) = (&Executor::plain(*model), std::slice::from_ref(name));
        let part = Part { graph: *model, executor, nodes: &[step.node], inputs: &inputs, outputs };
        Some(second_opinion(part).outputs.pop()?.1)
    }

    pub fn discard(&mut self, name: &str) {
        if let Self::Stored { untaken, .. } = self {
            untaken.remove(name);
        }
    }

    /// `like` gives a raw file its type and shape.
    pub fn take(&mut self, name: &str, like: Option<&Tensor>) -> Result<Option<Arc<Tensor>>> {
        match self {
            Self::Stored { untaken, .. } => {
                let value = untaken.remove(name).filter(|value| like.is_some() || !value.is_raw());
                value.map(|value| value.read_beside(like).map(Arc::new)).transpose()
            }
            Self::Live { model, aliases, graph, tracer, last, passed, early, .. } => {
                let Some(name) = aliases.own(name) else { return Ok(None) };
                while model.producer(name).is_some_and(|producer| *passed <= producer) {
                    let Some(mut step) = tracer.step()? else { break };
                    *passed += 1;
                    let named =
                        model.nodes()[step.node].outputs().iter().zip(std::mem::take(&mut step.outputs));
                    let shared = named.filter(|(name, _)| graph.producer(aliases.shared(name)).is_some());
                    early.extend(shared.filter_map(|(name, tensor)| Some((name.as_str(), tensor?))));
                    *last = Some(step);
                }
                Ok(early.remove(name))
            }
        }
    }

    pub fn take_constant(&mut self, name: &str, like: Option<&Tensor>) -> Result<Option<Arc<Tensor>>> {
        match self {
            Self::Live { model, .. } => Ok(model.weight(name)?.map(Arc::new)),
            Self::Stored { .. } => self.take(name, like),
        }
    }

    /// An output of the untouched model, where that is known apart from the exposed one.
    pub fn whole_model(&self, name: &str) -> Result<Option<Arc<Tensor>>> {
        match self {
            Self::Live { whole_model, aliases, .. } => {
                Ok(whole_model.iter().find(|it| aliases.shared(&it.0) == name).map(|it| it.1.clone()))
            }
            Self::Stored { sample, .. } => {
                let item = sample.whole_model.iter().find(|item| item.name == name);
                item.map(|item| item.value.read(None).map(Arc::new)).transpose()
            }
        }
    }

    /// For an output of the untouched model that owes nothing to the device.
    pub fn whole_model_site(&self, name: &str) -> Option<Site> {
        match self {
            Self::Stored { sample, .. } => sample.whole_model.iter().find(|item| item.name == name)?.site,
            Self::Live { executor, aliases, .. } => {
                executor.site_of_output(aliases.own(name).unwrap_or(name))
            }
        }
    }

    /// The tensors that the graph does not know.
    pub fn leftovers(&self) -> Vec<&'a str> {
        let mut names: Vec<&str> = match self {
            Self::Stored { untaken, sample, .. } => {
                untaken.keys().copied().chain(sample.strays.iter().map(String::as_str)).collect()
            }
            Self::Live { model, aliases, graph, .. } => {
                let names =
                    model.nodes().iter().flat_map(|node| node.outputs()).map(|name| aliases.shared(name));
                names.filter(|name| !name.is_empty() && graph.producer(name).is_none()).collect()
            }
        };
        names.sort_unstable();
        names
    }
}
