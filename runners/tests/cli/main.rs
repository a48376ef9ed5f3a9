//! The binaries, driven as a user drives them, and checked against numpy, onnx and the runtimes' Python APIs.

mod bad_files;
mod bench;
mod compare;
mod culprits;
mod devices;
mod documents;
mod dump;
mod feeds;
mod graphs;
mod labels;
mod popef;
mod precisions;
mod random_inputs;
mod real_models;
mod setup;
mod shapes;
mod support;
mod tensor_files;
mod terminal;
