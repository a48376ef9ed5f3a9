//! The model debugger: models as text, and changed copies of ONNX models.

mod extract;
mod infer;
mod outline;
mod outlining;
mod page;
mod print;
mod source;
mod update;
mod values;

pub use extract::Boundary;
pub use infer::with_typed_outputs;
pub use outline::{NodeInfo, Outline, TensorInfo};
pub use outlining::{FUSION_PASSES, KERNEL, MADE_FROM, onnx_tensor};
pub use page::{Page, Pattern};
pub use print::{print_named, print_whole};
pub use source::Source;
pub use update::Updates;
pub use values::{element_text, write_values};
