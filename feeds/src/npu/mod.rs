//! What an Ascend NPU dumps: its files, their folders, and the layouts of its tensors.

mod axis;
mod dump_file;
mod dump_name;
mod dump_tensor;
mod layout;
mod mapping_csv;
mod messages;
mod runs;
mod shuffles;
mod strided;
mod subgraphs;
mod tiles;
mod undo;

pub use dump_file::DumpFile;
pub use dump_name::mangle;
pub use dump_tensor::{DumpTensor, Origin};
pub use layout::Layout;
pub use mapping_csv::read_mapping;
pub use messages::dtype_from_code;
pub use runs::{DumpRun, RunFile, find_runs};
pub use subgraphs::find_whole_runs;
pub use undo::undo_layout;
