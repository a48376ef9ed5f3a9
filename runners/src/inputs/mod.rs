//! From flags and feed files to the input tensors of each request.

mod generate;
mod labels;
mod requests;
mod runs;
mod shapes;
mod sources;
mod split;
pub mod table;

pub use labels::Labels;
pub use requests::{Guesses, Requests};
pub use runs::Padding;
pub use shapes::{fix_outputs, input_named};
pub use sources::{Unfed, files_named, is_tensor_file, open_entries, tensor_files};
