//! Encodes protobuf fields by hand, so that a test's file owes nothing to our own messages.

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value > 127 {
        bytes.push(value as u8 | 128);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

pub fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

pub fn nested(field: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&varint(field << 3 | 2), &varint(content.len() as u64), content].concat()
}

/// A message whose first field holds the packed sizes, as Ascend's files have it.
pub fn shape(field: u64, dims: &[usize]) -> Vec<u8> {
    nested(field, nested(1, dims.iter().flat_map(|&size| varint(size as u64)).collect::<Vec<_>>()))
}
