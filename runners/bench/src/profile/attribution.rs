//! Finds the model's nodes that each of a runtime's kernels stands for.
//!
//! A kernel first claims the node that its name or its result points to. The nodes that are left have been fused: each
//! goes to the kernel of its reader, if that can have taken it in, and otherwise to that of its producer.

use std::collections::{HashMap, HashSet};

use accelrig_ffi::{Fused, Kernel};

use super::shapes::Shapes;
use super::timing::quartiles;

/// A kernel, or several that stand for the same nodes.
pub struct Attributed {
    pub kernel: Kernel,
    /// Positions in the model, in order.
    pub nodes: Vec<usize>,
    /// It only moves data for those nodes.
    pub is_added: bool,
}

/// The runtimes' kernels that change a layout or a type, or copy.
const MOVERS: [&str; 10] = [
    "Reorder",
    "Memcpy",
    "Transpose",
    "Convert",
    "Cast",
    "Reshape",
    "Input",
    "Output",
    "_MklToTf",
    "InsertedPrecision",
];
const PRODUCTS: [&str; 5] = ["Convolution", "Deconvolution", "MatMul", "Gemm", "FullyConnected"];
/// The two directions of a recurrent node run within this many kernels of each other.
const NEARBY: usize = 8;
/// OpenVINO's operators, with the ends of the names of ONNX's that become them.
const SYNONYMS: [(&str, &str); 8] = [
    ("ReduceMin", "DynamicQuantizeLinear"),
    ("ReduceMax", "DynamicQuantizeLinear"),
    ("MVN", "Normalization"),
    ("Multiply", "Div"),
    ("Multiply", "Normalization"),
    ("Power", "Div"),
    ("VariadicSplit", "Slice"),
    ("VariadicSplit", "Split"),
];

fn is_mover(kernel: &Kernel) -> bool {
    let label = if kernel.op.is_empty() { &kernel.name } else { &kernel.op };
    MOVERS.iter().any(|it| label.starts_with(it))
}

fn is_product(kernel: &Kernel) -> bool {
    PRODUCTS.iter().any(|it| kernel.op.contains(it)) || kernel.op.contains("Conv") && !is_mover(kernel)
}

struct Claims<'a> {
    shapes: &'a Shapes<'a>,
    kernels: &'a [Kernel],
    /// For each node, its kernel.
    owners: Vec<Option<usize>>,
    /// For each kernel, the node that its name points to.
    named: Vec<Option<usize>>,
    /// The tensors that some kernel is known to write.
    written: HashSet<&'a str>,
}

pub fn attribute(mut kernels: Vec<Kernel>, shapes: &Shapes) -> Vec<Attributed> {
    let written = kernels.iter().flat_map(|it| &it.writes).map(String::as_str).collect();
    let owners = vec![None; shapes.is_live.len()];
    let mut claims = Claims { shapes, kernels: &kernels, owners, named: Vec::new(), written };
    claims.claim_by_name();
    claims.claim_products();
    claims.claim_by_type();
    claims.give_to_readers(false);
    claims.give_to_producers();
    claims.merge_fused();
    claims.give_to_readers(true);
    let Claims { owners, named, .. } = claims;

    let mut own = vec![Vec::new(); kernels.len()];
    owners.iter().enumerate().for_each(|(node, owner)| owner.iter().for_each(|&it| own[it].push(node)));
    join_pieces(&mut kernels, &own, |kernel| owners[named[kernel]?]);
    let served = |position: usize, kernel: &Kernel| {
        let (mut earlier, mut later) = (own[..position].iter().rev(), own[position..].iter());
        let neighbours = [earlier.find_map(|it| it.last()), later.find_map(|it| it.first())];
        let is_after = ["Output", "ToHost", "ToTf"]
            .iter()
            .any(|it| kernel.op.contains(it) || kernel.name.starts_with(it));
        let nearest =
            if is_after { neighbours[0].or(neighbours[1]) } else { neighbours[1].or(neighbours[0]) };
        named[position].or(nearest.copied().filter(|_| is_mover(kernel)))
    };
    let rows = kernels.into_iter().enumerate().filter(|it| it.1.fused.is_none());
    let row = |(position, kernel): (usize, Kernel)| match &own[position][..] {
        [] => Attributed { nodes: Vec::from_iter(served(position, &kernel)), is_added: true, kernel },
        nodes => Attributed { nodes: nodes.to_vec(), is_added: false, kernel },
    };
    rows.map(row).collect()
}

/// A runtime may divide a node into several kernels, as when it inlines a function. Their times go to the kernel that
/// has the node: the `owner` of the node that a piece is named after, or else the first reader that has any node.
fn join_pieces(kernels: &mut [Kernel], own: &[Vec<usize>], owner: impl Fn(usize) -> Option<usize>) {
    let positions = HashMap::<String, usize>::from_iter(kernels.iter().map(|it| it.name.clone()).zip(0..));
    for piece in (0..kernels.len()).filter(|&it| own[it].is_empty()) {
        let next =
            |&it: &usize| positions.get(kernels[it].reader.as_ref()?).copied().filter(|&next| next > it);
        let host =
            owner(piece).or_else(|| std::iter::successors(Some(piece), next).find(|&it| !own[it].is_empty()));
        if let Some(host) = host.filter(|_| !is_mover(&kernels[piece]) && kernels[piece].fused.is_none()) {
            let time = quartiles(&kernels[piece].times_ns)[1];
            kernels[host].times_ns.iter_mut().for_each(|it| *it += time);
            kernels[piece].fused = Some(Fused::IntoNext);
        }
    }
}

impl Claims<'_> {
    /// A runtime names a kernel after a node or a tensor, and may add to that name.
    fn claim_by_name(&mut self) {
        let (graph, nodes) = (self.shapes.graph, self.shapes.graph.nodes());
        let by_name = HashMap::<&str, usize>::from_iter(nodes.iter().map(|it| it.name()).zip(0..));
        let node_of = |name: &str| by_name.get(name).copied().or_else(|| graph.producer(name));
        for (position, kernel) in self.kernels.iter().enumerate() {
            let name = &kernel.name;
            let stems = name.rmatch_indices(['_', '/', ':', '.', '-']).map(|(at, _)| &name[..at]);
            let named = std::iter::once(name.as_str()).chain(stems).find_map(node_of);
            let mut claimed = Vec::from_iter(kernel.writes.iter().filter_map(|name| graph.producer(name)));
            // Where the result is known it is the better guide: a kernel of its own naming may hit on a node's name.
            let is_upstream = |&it: &usize| claimed.is_empty() || claimed.contains(&it);
            self.named.push(named.filter(is_upstream).or(claimed.first().copied()));
            claimed.extend(named.filter(is_upstream));
            let is_own = |&node: &usize| {
                let op = nodes[node].op();
                let is_alike =
                    kernel.op == op || kernel.op == "Convert" && op == "Cast" || node_of(name) == Some(node);
                !is_mover(kernel) || is_alike && self.shapes.flops(node) == 0.0
            };
            for node in claimed.into_iter().filter(is_own) {
                self.owners[node].get_or_insert(position);
            }
        }
    }

    /// A product whose kernel has lost its name, as when a BatchNormalization is folded into it, is found by its turn.
    fn claim_products(&mut self) {
        let shapes = self.shapes;
        let mut products = shapes.depth_first();
        products.retain(|&it| shapes.flops(it) > 0.0 && shapes.is_live[it]);
        // OpenVINO numbers such kernels as it meets them in the graph, and may run two branches in another order.
        let mut kernels = Vec::from_iter(self.kernels.iter().enumerate());
        kernels.sort_by_key(|it| it.1.name.rsplit_once('_').and_then(|it| it.1.parse::<u64>().ok()));
        for (position, kernel) in kernels {
            if !is_product(kernel) || kernel.fused.is_some() || self.named[position].is_some() {
                continue;
            }
            let fits = |&node: &usize| {
                let is_alike = kernel.op.contains("onv") == shapes.graph.nodes()[node].op().contains("Conv");
                // The kernel of a later node may have taken it in, and has then run already.
                is_alike
                    && self.owners[node].is_none()
                    && self.next_owner(node).is_none_or(|it| it > position)
            };
            if let Some(node) = products.iter().copied().find(fits) {
                self.owners[node] = Some(position);
            }
        }
    }

    /// Any other kernel that has lost its name is matched by its type, to a node that is ready to run at its turn. If a
    /// later kernel has that node, the runtime has divided it between them.
    fn claim_by_type(&mut self) {
        let (shapes, nodes) = (self.shapes, self.shapes.graph.nodes());
        let order = shapes.depth_first();
        for (position, kernel) in self.kernels.iter().enumerate() {
            let is_unplaced = self.named[position].is_none() && !self.owners.contains(&Some(position));
            if !is_unplaced || is_mover(kernel) || kernel.fused.is_some() {
                continue;
            }
            let stem = kernel.name.split('_').next().unwrap_or_default();
            let synonyms = SYNONYMS.iter().filter(|it| it.0 == stem).map(|it| it.1);
            let is_alike = |op: &str| stem.starts_with(op) || synonyms.clone().any(|it| op.ends_with(it));
            let fits = |&node: &usize| {
                shapes.is_live[node]
                    && is_alike(nodes[node].op())
                    && (self.next_owner(node).is_none_or(|it| it > position)
                        || self.owners[node]
                            .is_some_and(|it| self.kernels[it].op == kernel.op && it + NEARBY > position))
                    && self.producer(node).is_none_or(|it| it < position)
            };
            self.named[position] = order
                .iter()
                .copied()
                .filter(fits)
                .min_by_key(|&it| self.next_owner(it).unwrap_or(usize::MAX));
            self.named[position].into_iter().for_each(|node| _ = self.owners[node].get_or_insert(position));
        }
    }

    /// The owner of the first node that has one, following first readers.
    fn next_owner(&self, node: usize) -> Option<usize> {
        std::iter::successors(Some(node), |&it| self.readers(it).next()).find_map(|it| self.owners[it])
    }

    fn readers(&self, node: usize) -> impl Iterator<Item = usize> {
        let outputs = self.shapes.graph.nodes()[node].outputs().iter();
        let readers = outputs.filter_map(|name| self.shapes.readers.get(name.as_str())).flatten();
        readers.copied().filter(|&it| self.shapes.is_live[it])
    }

    /// At first a product's kernel takes nothing from before its product. `at_last` it does.
    fn give_to_readers(&mut self, at_last: bool) {
        let nodes = self.shapes.graph.nodes();
        for node in (0..nodes.len()).rev().filter(|&it| self.shapes.is_live[it]) {
            if self.owners[node].is_some()
                || nodes[node].outputs().iter().any(|it| self.written.contains(it.as_str()))
            {
                continue;
            }
            let takes = |reader: usize| {
                let (owner, is_fused) = (self.owners[reader]?, self.shapes.flops(node) > 0.0);
                let kernel = &self.kernels[owner];
                let is_plain = kernel.op == nodes[reader].op() || kernel.op.is_empty();
                let is_closed = is_plain || is_product(kernel) && self.shapes.flops(reader) > 0.0;
                (!is_closed || at_last && (is_fused || !is_plain)).then_some(owner)
            };
            self.owners[node] = self.readers(node).filter_map(takes).min();
        }
    }

    /// The last to run of the kernels that give `node` its inputs.
    fn producer(&self, node: usize) -> Option<usize> {
        let graph = self.shapes.graph;
        let reads = graph.nodes()[node].reads().iter();
        reads
            .filter_map(|name| self.owners[graph.producer(name)?])
            .filter(|&it| Some(it) != self.owners[node])
            .max()
    }

    fn give_to_producers(&mut self) {
        let graph = self.shapes.graph;
        for node in (0..self.owners.len()).filter(|&it| self.shapes.is_live[it]) {
            // A kernel whose result is known ends there.
            let is_open =
                |&it: &usize| self.kernels[it].writes.iter().all(|name| graph.producer(name).is_none());
            if self.owners[node].is_none() && self.shapes.flops(node) == 0.0 {
                self.owners[node] = self.producer(node).filter(is_open);
            }
        }
    }

    fn merge_fused(&mut self) {
        for (position, kernel) in self.kernels.iter().enumerate() {
            let own = Vec::from_iter(
                (0..self.owners.len())
                    .filter(|&it| kernel.fused.is_some() && self.owners[it] == Some(position)),
            );
            let host = match kernel.fused {
                None => continue,
                Some(Fused::IntoNext) => own
                    .iter()
                    .flat_map(|&it| self.readers(it))
                    .filter_map(|it| self.owners[it])
                    .filter(|&it| it > position)
                    .min(),
                Some(_) => own.iter().filter_map(|&it| self.producer(it)).filter(|&it| it < position).max(),
            };
            own.into_iter().for_each(|node| self.owners[node] = host);
        }
    }
}
