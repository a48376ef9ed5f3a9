//! Runs a model layer by layer. It goes in segments and drops each tensor after its last use,
//! so memory stays bounded however large the sum of all tensors is.

mod executor;
mod kept;
mod live;
mod part;
mod runnable;
mod units;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use accelrig_feeds::{Result, Tensor};
use accelrig_graph::Network;

pub use executor::Executor;
pub use live::Live;
pub use part::Part;
pub use runnable::{source_of, specs};

/// Tensors by name.
pub type Named = Vec<(String, Arc<Tensor>)>;

/// A longer stretch between two tensors that the target has is no fused operator, and blaming it helps nobody.
pub const MOST_NODES: usize = 128;
/// What the outputs of one segment should add up to.
const SEGMENT_BYTES: usize = 48 << 20;
const MOST_SEGMENT_NODES: usize = 128;
/// The output of one of these may be far larger than what it reads.
const GROWING: &[&str] = &[
    "MatMul",
    "Gemm",
    "Einsum",
    "Conv",
    "ConvTranspose",
    "Expand",
    "Tile",
    "Resize",
    "ConstantOfShape",
    "Loop",
    "Scan",
];

/// One node's tensors, by slot. `None` is an omitted one, or a value that is not a plain tensor.
pub struct Step {
    pub node: usize,
    pub inputs: Vec<Option<Arc<Tensor>>>,
    pub outputs: Vec<Option<Arc<Tensor>>>,
}

pub struct Tracer<'a> {
    model: &'a dyn Network,
    executor: &'a Executor,
    live: Live<'a>,
    /// Tensors that are not exposed, because the device would then compute differently.
    pub hidden: HashSet<&'a str>,
    /// The results of the current segment that have not been handed out yet.
    computed: HashMap<String, Arc<Tensor>>,
    next_node: usize,
    segment_end: usize,
    /// Bytes of the largest tensor so far.
    largest: usize,
}

impl<'a> Tracer<'a> {
    pub fn new(model: &'a dyn Network, executor: &'a Executor, inputs: &Named) -> Self {
        let live = Live::new(model, inputs);
        let largest = inputs.iter().map(|(_, tensor)| tensor.bytes().len()).max().unwrap_or(0);
        let hidden =
            if executor.keeps_quantised_units { units::inner_tensors(model) } else { HashSet::new() };
        Self {
            model,
            executor,
            live,
            hidden,
            computed: HashMap::new(),
            next_node: 0,
            segment_end: 0,
            largest,
        }
    }

    /// The next node in graph order.
    pub fn step(&mut self) -> Result<Option<Step>> {
        let Some(node) = self.model.nodes().get(self.next_node) else { return Ok(None) };
        if self.next_node == self.segment_end {
            self.run_segment()?;
        }
        let constant = |name: &str| {
            self.model
                .weight(name)
                .ok()
                .flatten()
                .map(Arc::new)
                .inspect(|_| self.executor.note_constant(name))
        };
        let outputs = node.outputs().iter().map(|name| self.computed.remove(name).or_else(|| constant(name)));
        let step = Step {
            node: self.next_node,
            outputs: outputs.collect(),
            inputs: node.inputs().iter().map(|name| self.live.get(name).cloned()).collect(),
        };
        self.live.advance(step.node, &step.outputs);
        self.next_node += 1;
        Ok(Some(step))
    }

    /// Goes on from another value of a tensor that the last step gave.
    pub fn replace(&mut self, name: &str, tensor: Arc<Tensor>) {
        self.live.replace(name, tensor);
        self.segment_end = self.next_node;
    }

    /// Sizes are only known after running, so each output is guessed from what its node reads.
    fn segment_length(&self) -> usize {
        // Early on, the largest tensor so far says little.
        let most = (self.next_node + 4).min(MOST_SEGMENT_NODES);
        let (mut guesses, mut total) = (HashMap::<&str, usize>::new(), 0);
        let fitting = self.model.nodes()[self.next_node..].iter().take(most).take_while(|node| {
            let size = |name: &String| {
                guesses.get(name.as_str()).copied().or_else(|| Some(self.live.get(name)?.bytes().len()))
            };
            let guess = match node.op() {
                "Shape" | "Size" => 0,
                op if GROWING.contains(&op) => self.largest,
                _ => node.reads().iter().filter_map(size).max().unwrap_or(0),
            };
            guesses.extend(node.outputs().iter().map(|name| (name.as_str(), guess)));
            total += guess;
            total <= SEGMENT_BYTES
        });
        fitting.count().max(1)
    }

    fn run_segment(&mut self) -> Result<()> {
        let mut length = self.segment_length();
        let outputs = loop {
            match self.compute(length) {
                Ok(outputs) => break outputs,
                // Halving ends at the one node to blame, or at a segment that the device can take.
                Err(_) if length > 1 => length /= 2,
                Err(error) => {
                    let node = &self.model.nodes()[self.next_node];
                    return Err(error.context(format!("node '{}' ({})", node.name(), node.op())));
                }
            }
        };
        self.largest = outputs.iter().map(|(_, tensor)| tensor.bytes().len()).fold(self.largest, usize::max);
        self.segment_end = self.next_node + length;
        self.computed = outputs.into_iter().collect();
        Ok(())
    }

    fn compute(&self, length: usize) -> Result<Named> {
        let nodes = &self.model.nodes()[self.next_node..][..length];
        let names =
            nodes.iter().flat_map(|node| node.outputs()).filter(|name| !self.hidden.contains(name.as_str()));
        let mut wanted: Vec<_> =
            names.filter(|name| !name.is_empty() && !self.model.is_weight(name)).cloned().collect();
        let run = |wanted: &[String]| {
            let (nodes, inputs) = self.live.subgraph(wanted);
            self.executor.run(self.model, &nodes, &inputs, wanted)
        };
        run(&wanted).or_else(|error| {
            // Sequences and strings cannot leave a segment, so a later one computes them again.
            let (nodes, inputs) = self.live.subgraph(&wanted);
            let unsupported = self.executor.unsupported_outputs(self.model, &nodes, &inputs, &wanted);
            let unsupported: HashSet<_> = unsupported.unwrap_or_default().into_iter().collect();
            wanted.retain(|name| !unsupported.contains(name));
            if unsupported.is_empty() { Err(error) } else { run(&wanted) }
        })
    }
}
