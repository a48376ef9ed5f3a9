//! From flags and feed files to the input tensors of each request.

mod expression;
mod files;
mod generate;
mod images;
mod labels;
mod lengths;
mod options;
mod requests;
mod runs;
mod samples;
mod shapes;
mod sources;
mod split;

pub use files::{
    entry_in, files_named, files_read_for, is_read_for, is_sample_file, open_entries, tensor_files,
};
pub use labels::{LabelOrder, Labels};
pub use lengths::Lengths;
pub use options::{ImageOptions, InputOptions, ShapeOptions};
pub use requests::{GuessedInputs, Requests};
pub use runs::Padding;
pub use samples::{Sample, SampleMap};
pub use shapes::{
    apply as apply_shapes, fits, fix_outputs, input_named, is_named_as_length, named_batch_axes,
    other_spelling,
};
pub use sources::MissingInput;
