//! `--compare_method`: the model debugger's lines for each tensor.

use std::fmt::Write;

use accelrig_accuracy::compare::Comparison;
use accelrig_feeds::text::printable;

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Mse,
    Rmse,
    Mae,
    Mape,
    R2,
}

impl Method {
    pub const ALL: [Self; 5] = [Self::Mse, Self::Rmse, Self::Mae, Self::Mape, Self::R2];

    pub fn name(self) -> &'static str {
        ["mse", "rmse", "mae", "mape", "r2"][self as usize]
    }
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
            let value = match method {
                Method::Mse => metrics.mse,
                Method::Rmse => metrics.rmse,
                Method::Mae => metrics.mae,
                Method::Mape => metrics.mape,
                Method::R2 => metrics.r2,
            };
            let _ = writeln!(lines, "    {} - diff: {value:?}", method.name());
        }
    }
    lines
}
