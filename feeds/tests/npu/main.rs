//! NPU dumps and layouts, checked against real weights, Google's protobuf encoder and NumPy.

mod dumps;
mod layouts;
mod mapping_csv;
mod subgraphs;
