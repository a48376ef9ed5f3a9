//! From flags and feed files to the input tensors of each request.

mod generate;
mod labels;
mod options;
mod requests;
mod runs;
mod shapes;
mod sources;
mod split;

pub use labels::{LabelOrder, Labels};
pub use options::{InputOptions, ShapeOptions};
pub use requests::{GuessedInputs, Requests};
pub use runs::Padding;

pub use shapes::apply as apply_shapes;
pub use shapes::{fits, fix_outputs, input_named, other_spelling};
pub use sources::{MissingInput, files_named, is_tensor_file, open_entries, tensor_files};
