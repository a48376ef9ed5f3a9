//! The binaries, driven as a user drives them, and checked against numpy, onnx and the runtimes' Python APIs.

mod bad_files;
mod bench;
mod devices;
mod documents;
mod feeds;
mod labels;
mod model_modify;
mod model_print;
mod popef;
mod random_inputs;
mod real_models;
mod setup;
mod shapes;
mod shell;
mod shell_results;
mod support;
mod tensor_files;
mod terminal;
