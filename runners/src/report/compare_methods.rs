//! `--compare_method`: the model debugger's lines for each tensor.

use std::fmt::Write;

use crate::compare::Comparison;
use crate::console::printable;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Method {
    Mse,
    Rmse,
    Mae,
    Mape,
    R2,
}

pub fn method_lines(comparison: &Comparison, methods: &[Method]) -> String {
    let mut lines = String::new();
    for row in comparison.tensors.iter().filter(|_| !methods.is_empty()) {
        let (Some(metrics), Some(shape)) = (&row.metrics, &row.shapes[0]) else { continue };
        let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
        // As Python writes a tuple.
        let comma = if sizes.len() == 1 { "," } else { "" };
        let _ = writeln!(lines, "{} - shape: ({}{comma})", printable(&row.name), sizes.join(", "));
        for method in methods {
            let (name, value) = match method {
                Method::Mse => ("mse", metrics.mse),
                Method::Rmse => ("rmse", metrics.rmse),
                Method::Mae => ("mae", metrics.mae),
                Method::Mape => ("mape", metrics.mape),
                Method::R2 => ("r2", metrics.r2),
            };
            let _ = writeln!(lines, "    {name} - diff: {value:?}");
        }
    }
    lines
}
