//! What a runtime's profiler tells of the kernels that it ran.

/// One step of the runtime's own graph, under the runtime's own name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Kernel {
    pub name: String,
    /// Empty if the runtime does not tell.
    pub op: String,
    /// The tensors that it writes, where the runtime tells. Some may be the runtime's own.
    pub writes: Vec<String>,
    /// The name of a kernel that reads its result, where the runtime tells.
    pub reader: Option<String>,
    /// One for each run, or for each stretch of runs.
    pub times_ns: Vec<f64>,
    /// For each run, on a device that counts them.
    pub cycles: Vec<f64>,
    /// Whether the CPU runs it in the device's place.
    pub is_on_cpu: bool,
    /// For a step that is listed, but that another kernel computes.
    pub fused: Option<Fused>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fused {
    IntoProducer,
    IntoNext,
}

impl Kernel {
    pub fn new(name: impl Into<String>, op: impl Into<String>) -> Self {
        Self { name: name.into(), op: op.into(), ..Self::default() }
    }
}
