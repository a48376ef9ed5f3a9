//! Writes an NPU operator's dump file by hand.

use crate::protobuf::{nested, number, shape};

/// One tensor of a dump file, with the format's own numbers for the type and the layout.
#[derive(Clone, Default)]
pub struct Dumped {
    pub dtype: u64,
    pub layout: u64,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
    /// Further encoded fields.
    pub extra: Vec<u8>,
}

pub fn dump_file(op_name: &str, inputs: &[Dumped], outputs: &[Dumped]) -> Vec<u8> {
    let mut header = [nested(1, "2.0"), nested(6, op_name)].concat();
    for (field, size_field, tensors) in [(3, 6, outputs), (4, 5, inputs)] {
        for it in tensors {
            let size = number(size_field, it.bytes.len() as u64);
            let fields =
                [number(1, it.dtype), number(2, it.layout), shape(3, &it.shape), size, it.extra.clone()];
            header.extend(nested(field, fields.concat()));
        }
    }
    let mut file = [&(header.len() as u64).to_le_bytes(), &header[..]].concat();
    inputs.iter().chain(outputs).for_each(|tensor| file.extend(&tensor.bytes));
    file
}
