//! The binaries, driven as a user drives them, and checked against numpy, onnx and the runtimes' Python APIs.

mod bad_files;
mod bench;
mod capacity;
mod checks;
mod devices;
mod documents;
mod feeds;
mod labels;
mod open_loop;
mod popef;
mod random_inputs;
mod ranks;
mod real_models;
mod setup;
mod shapes;
mod support;
mod tensor_files;
mod terminal;
