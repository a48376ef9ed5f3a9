//! Tensors whose values lie in another file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use accelrig_feeds::{Error, Result};

use super::proto::{AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, text};

/// The `data_location` of such a tensor.
pub const EXTERNAL: i32 = 1;

impl TensorProto {
    pub fn is_external(&self) -> bool {
        // Runtimes skip a value that they do not know, and may then act on an earlier one.
        self.data_location.is_some_and(|location| location != 0)
    }

    pub fn external_entry(&self, key: &str) -> Option<&str> {
        self.external_data.iter().rfind(|entry| text(&entry.key) == key).map(|entry| text(&entry.value))
    }
}

/// A tensor's bytes, checked to lie inside a file under the model's folder.
pub struct ExternalRange {
    pub path: PathBuf,
    pub length: u64,
    offset: u64,
    file: File,
}

impl ExternalRange {
    pub fn of(tensor: &TensorProto, folder: &Path) -> Result<Self> {
        Self::locate(tensor, folder)
            .map_err(|cause| Error::input(format!("the external data of {:?} {cause}", text(&tensor.name))))
    }

    fn locate(tensor: &TensorProto, folder: &Path) -> std::result::Result<Self, String> {
        let location = tensor.external_entry("location").filter(|name| !name.is_empty());
        let location = Path::new(location.ok_or("has no location")?);
        if tensor.external_data.iter().filter(|entry| text(&entry.key) == "location").count() > 1 {
            return Err("has several locations, of which a runtime might take any".into());
        }
        if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(format!("is at {location:?}, outside the model's folder"));
        }
        let path = folder.join(location);
        let unreadable =
            |cause| format!("cannot be read from {path:?}: {cause}; keep that file beside the model");
        // Checked before opening, because opening a pipe would wait for ever.
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(format!("is at {path:?}, which is not a regular file"));
        }
        let file = File::open(&path).map_err(unreadable)?;

        let number = |key| {
            let parse =
                |value: &str| value.parse::<u64>().map_err(|_| format!("has the bad {key} {value:?}"));
            tensor.external_entry(key).map(parse).transpose()
        };
        let offset = number("offset")?.unwrap_or(0);
        let needed = tensor.layout().ok().and_then(|(dtype, shape)| dtype.bytes_for(&shape));
        let length = match (number("length")?, needed.map(|bytes| bytes as u64)) {
            // ONNX Runtime takes a length of zero for an absent one.
            (None | Some(0), Some(needed)) => needed,
            (Some(length), Some(needed)) if length != needed => {
                return Err(format!("is {length} bytes long, but its type and shape need {needed}"));
            }
            (Some(length), _) => length,
            (None, None) => metadata.len().saturating_sub(offset),
        };
        if offset.checked_add(length).is_none_or(|end| end > metadata.len()) {
            let size = metadata.len();
            return Err(format!(
                "is {length} bytes at offset {offset}, but {path:?} has only {size}; that file may be truncated"
            ));
        }
        Ok(Self { path, length, offset, file })
    }

    /// Fills `buffer`, starting `start` bytes into the range.
    pub fn read_at(&self, start: u64, buffer: &mut [u8]) -> Result<()> {
        self.file
            .read_exact_at(buffer, self.offset + start)
            .map_err(|cause| Error::in_file(&self.path, cause))
    }
}

type Visitor<'a> = dyn FnMut(&mut TensorProto) -> Result<()> + 'a;

/// Visits every external tensor: in initializers, attributes, bodies, functions and training graphs.
pub fn for_each_external(model: &mut ModelProto, visit: &mut Visitor) -> Result<()> {
    let training = model.training.iter_mut().map(Arc::make_mut);
    let training_graphs = training.flat_map(|step| step.initialization.iter_mut().chain(&mut step.algorithm));
    for graph in model.graph.iter_mut().chain(training_graphs) {
        visit_graph(Arc::make_mut(graph), visit)?;
    }
    for function in model.functions.iter_mut().map(Arc::make_mut) {
        visit_attributes(&mut function.default_attributes, visit)?;
        visit_nodes(&mut function.nodes, visit)?;
    }
    Ok(())
}

fn visit_graph(graph: &mut GraphProto, visit: &mut Visitor) -> Result<()> {
    let sparse = graph.sparse_initializers.iter_mut().map(Arc::make_mut);
    let sparse_parts = sparse.flat_map(|sparse| sparse.values.iter_mut().chain(&mut sparse.indices));
    visit_tensors(graph.initializers.iter_mut().chain(sparse_parts), visit)?;
    visit_nodes(&mut graph.nodes, visit)
}

fn visit_nodes(nodes: &mut [Arc<NodeProto>], visit: &mut Visitor) -> Result<()> {
    nodes.iter_mut().try_for_each(|node| visit_attributes(&mut Arc::make_mut(node).attributes, visit))
}

fn visit_attributes(attributes: &mut [Arc<AttributeProto>], visit: &mut Visitor) -> Result<()> {
    for attribute in attributes.iter_mut().map(Arc::make_mut) {
        let sparse =
            attribute.sparse_tensor.iter_mut().chain(&mut attribute.sparse_tensors).map(Arc::make_mut);
        let sparse_parts = sparse.flat_map(|sparse| sparse.values.iter_mut().chain(&mut sparse.indices));
        visit_tensors(attribute.tensor.iter_mut().chain(&mut attribute.tensors).chain(sparse_parts), visit)?;
        for body in attribute.graph.iter_mut().chain(&mut attribute.graphs) {
            visit_graph(Arc::make_mut(body), visit)?;
        }
    }
    Ok(())
}

fn visit_tensors<'a>(
    tensors: impl Iterator<Item = &'a mut Arc<TensorProto>>,
    visit: &mut Visitor,
) -> Result<()> {
    tensors.filter(|tensor| tensor.is_external()).try_for_each(|tensor| visit(Arc::make_mut(tensor)))
}
