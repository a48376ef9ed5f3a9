//! One axis of a strided copy.

/// A length, and the strides along it in the source and the target, in elements.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub len: usize,
    pub from: usize,
    pub to: usize,
}
