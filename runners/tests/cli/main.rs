//! The binaries, driven as a user drives them, and checked against numpy, onnx and the runtimes' Python APIs.

mod ascend;
mod bad_files;
mod bench;
mod capacity;
mod checks;
mod compare;
mod culprits;
mod devices;
mod documents;
mod dump;
mod feeds;
mod graphs;
mod ipu;
mod labels;
mod open_loop;
mod popef;
mod precisions;
mod random_inputs;
mod ranks;
mod real_models;
mod setup;
mod shapes;
mod support;
mod tensor_files;
mod tensorflow;
mod terminal;
