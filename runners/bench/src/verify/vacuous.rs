//! Outputs on which any two devices agree, whatever they compute.

use accelrig_feeds::Tensor;

/// Why matching `expected` would show nothing, as the reason for leaving an output unchecked.
pub fn why_vacuous(inputs: &[Tensor], expected: &Tensor) -> Option<&'static str> {
    let mut filled = inputs.iter().filter(|input| !input.is_empty()).peekable();
    if expected.is_empty() {
        None
    } else if filled.peek().is_some() && filled.all(is_all_nan) {
        Some("computed from inputs that are all NaN")
    } else {
        let has_number = !expected.dtype().is_float() || expected.values_f64().any(f64::is_finite);
        (!has_number).then_some("all NaN or infinite in the reference")
    }
}

pub fn is_all_nan(tensor: &Tensor) -> bool {
    tensor.dtype().is_float() && !tensor.is_empty() && tensor.values_f64().all(f64::is_nan)
}
