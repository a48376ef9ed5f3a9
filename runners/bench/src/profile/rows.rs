//! From attributed kernels to the rows and totals of a report.

use std::cmp::Reverse;

use accelrig_ffi::{Kernel, Placement, Site};
use indexmap::IndexMap;

use super::attribution::Attributed;
use super::result::{Operator, Peak, Total};
use super::shapes::Shapes;
use super::timing::quartiles;

/// A longer part of an estimate is no product with its activation.
const MOST_OF_ONE_TYPE: usize = 8;
/// A larger difference comes from the host, not from the profiler.
const MOST_OVERHEAD_NS: f64 = 1e4;

/// Takes from each kernel the time that the profiler adds to it, and returns that. It is an even share of what the
/// kernels have beyond a `plain` run, as far as a `profiled` one has it too.
pub fn remove_overhead(kernels: &mut [Kernel], plain_ns: f64, profiled_ns: f64) -> f64 {
    let times = Vec::from_iter(kernels.iter().map(|it| quartiles(&it.times_ns)[1]).filter(|&it| it > 0.0));
    let excess = times.iter().sum::<f64>().min(profiled_ns) - plain_ns;
    let each = (excess / times.len().max(1) as f64).clamp(0.0, MOST_OVERHEAD_NS);
    kernels.iter_mut().flat_map(|it| &mut it.times_ns).for_each(|it| *it = (*it - each).max(*it / 10.0));
    each
}

/// Largest first. With no `shapes` the model has no graph, and the runtime's names stand for its nodes.
pub fn operators(
    kernels: Vec<Attributed>,
    shapes: Option<&Shapes>,
    placement: Option<&Placement>,
    peak: Option<Peak>,
    total_ns: f64,
) -> Vec<Operator> {
    let row = |(order, Attributed { kernel, nodes, is_added }): (usize, Attributed)| {
        let [low, time_ns, high] = quartiles(&kernel.times_ns).map(|it| it.round() as u64);
        let mut row = Operator {
            name: kernel.name.clone(),
            op: if kernel.op.is_empty() && is_added { "Copy".into() } else { kernel.op.clone() },
            kernel: Some(kernel.name.clone()).filter(|it| !it.is_empty()),
            order,
            time_ns,
            quartiles_ns: [low, high],
            cycles: (!kernel.cycles.is_empty()).then(|| quartiles(&kernel.cycles)[1] as u64),
            added: is_added && !nodes.is_empty(),
            on_cpu: kernel.is_on_cpu,
            ..Operator::default()
        };
        let Some(shapes) = shapes else { return Operator { nodes: vec![kernel.name], ..row } };
        let all = shapes.graph.nodes();
        (row.flops, row.bytes) = shapes.are_known().then_some((0, 0)).unzip();
        row.nodes = nodes.iter().map(|&it| all[it].name().into()).collect();
        let Some(main) = nodes
            .iter()
            .copied()
            .max_by_key(|&it| (shapes.flops(it) as u64, !all[it].op().ends_with("uantizeLinear")))
        else {
            return row;
        };
        row.name = all[main].name().into();
        if !is_added && (shapes.flops(main) > 0.0 || nodes.len() == 1 || row.op.is_empty()) {
            row.op = all[main].op().into();
        }
        if row.kernel.is_none() {
            if nodes.len() > MOST_OF_ONE_TYPE
                || nodes.iter().filter(|&&it| shapes.flops(it) > 0.0).count() > 1
            {
                row.op = "several".into();
            }
            row.on_cpu =
                placement.is_some_and(|it| row.nodes.iter().any(|node| it.site_of(node) == Site::Cpu));
        }
        if shapes.are_known() {
            let own = if is_added { &[] } else { &nodes[..] };
            let (flops, bytes) =
                (own.iter().map(|&it| shapes.flops(it)).sum::<f64>(), shapes.bytes(own) as f64);
            (row.flops, row.bytes) = (Some(flops as u64), Some(bytes as u64));
            let is_view = own
                .iter()
                .all(|&it| ["Reshape", "Flatten", "Squeeze", "Unsqueeze", "Shape"].contains(&all[it].op()));
            let least = |peak: Peak| 1e9 * (flops / peak.flops_per_s).max(bytes / peak.bytes_per_s);
            row.roofline_share =
                peak.filter(|_| !is_view && !row.on_cpu).map(|it| least(it) / time_ns.max(1) as f64);
        }
        row
    };
    let mut rows = Vec::from_iter(kernels.into_iter().enumerate().map(row));
    let whole = total_ns.max(rows.iter().map(|it| it.time_ns as f64).sum()).max(1.0);
    rows.iter_mut().for_each(|it| it.share = it.time_ns as f64 / whole);
    rows.sort_by_key(|it| Reverse(it.time_ns));
    rows
}

/// Largest first. A row counts under each of its `keys`.
pub fn totals<'a, K: IntoIterator<Item = &'a str>>(
    rows: &'a [Operator],
    keys: impl Fn(&'a Operator) -> K,
) -> Vec<Total> {
    let mut sums = IndexMap::<&str, (u64, f64)>::new();
    for row in rows {
        for key in keys(row) {
            let sum = sums.entry(key).or_default();
            *sum = (sum.0 + row.time_ns, sum.1 + row.share);
        }
    }
    sums.sort_by(|_, a, _, b| b.0.cmp(&a.0));
    sums.into_iter().map(|(name, (time_ns, share))| Total { name: name.into(), time_ns, share }).collect()
}
