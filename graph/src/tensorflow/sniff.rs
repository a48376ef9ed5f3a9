//! Telling a graph from the other things that are called `.pb`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use prost::encoding::decode_varint;

const HEAD_BYTES: u64 = 8192;
/// The keys of fields 1 and 2 when they hold text or a message.
const FIRST_FIELD: u8 = 0x0a;
const SECOND_FIELD: u8 = 0x12;

/// Whether the file starts as a binary `GraphDef` does: with a node, which starts with its name and operation.
/// An ONNX model or tensor and a SavedModel do not.
pub fn is_graph_def(path: impl AsRef<Path>) -> bool {
    let (path, mut head) = (path.as_ref(), Vec::new());
    path.is_file()
        && File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok()
        && starts_with_node(&head).is_some()
}

fn starts_with_node(mut bytes: &[u8]) -> Option<()> {
    let node_len = field_len(&mut bytes, FIRST_FIELD)?;
    bytes = &bytes[..node_len.min(bytes.len())];
    for key in [FIRST_FIELD, SECOND_FIELD] {
        let len = field_len(&mut bytes, key)?;
        let text;
        (text, bytes) = bytes.split_at_checked(len)?;
        str::from_utf8(text).ok().filter(|text| !text.is_empty() && !text.contains(char::is_control))?;
    }
    Some(())
}

fn field_len(bytes: &mut &[u8], key: u8) -> Option<usize> {
    *bytes = bytes.strip_prefix(&[key])?;
    decode_varint(bytes).ok()?.try_into().ok()
}
