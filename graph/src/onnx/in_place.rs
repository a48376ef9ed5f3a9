//! Letting a runtime map weights from the model's own file. Inline weights are copied three times on their way into
//! ONNX Runtime, which is most of the time that loading takes.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use accelrig_feeds::DType;

use super::OnnxModel;
use super::external::EXTERNAL;
use super::proto::{ModelProto, TensorProto, text};
use super::stamp::FileStamp;
use super::write::relocate;

/// Below this, copying is quicker than mapping.
const FEWEST_BYTES: usize = 64 << 10;
/// Protobuf aligns nothing. The float32 kernels of these operators copy or pack their weights with unaligned loads.
const TAKE_UNALIGNED: &[&str] = &["MatMul", "Gemm", "Conv", "Gather"];

impl OnnxModel {
    /// Whether this is the unedited model of the file at `path`, which has not changed since.
    pub fn is_file(&self, path: &Path) -> bool {
        self.source.is_some() && self.file.is_some() && self.file == FileStamp::of(path)
    }

    /// `part`, which is this model or a cut of it, with its large weights as external data that lie in this model's
    /// file. `None` if there are none, or if there is no such file any more.
    pub fn with_weights_in_place(&self, part: &Self) -> Option<Self> {
        let (source, file) = (self.source.as_ref()?, &self.file.as_ref()?.path);
        let is_large =
            |tensor: &TensorProto| tensor.raw_data.as_ref().is_some_and(|raw| raw.len() >= FEWEST_BYTES);
        if part.has_external_data()
            || !part.graph().initializers.iter().any(|it| is_large(it))
            || !self.is_file(file)
        {
            return None;
        }
        let others = part
            .nodes()
            .iter()
            .filter(|node| !node.domain().is_empty() || !TAKE_UNALIGNED.contains(&node.op()));
        let mut need_alignment: HashSet<_> =
            others.flat_map(|node| node.reads()).map(String::as_str).collect();
        need_alignment.extend(part.output_names());
        let place = |tensor: &TensorProto| {
            let (raw, (dtype, _)) = (tensor.raw_data.as_ref()?, tensor.layout().ok()?);
            let offset = raw.as_ptr().addr().checked_sub(source.as_ptr().addr())?;
            let is_readable = offset % dtype.size() == 0
                || dtype == DType::F32 && !need_alignment.contains(text(&tensor.name));
            (is_large(tensor) && is_readable && offset + raw.len() <= source.len())
                .then_some((offset, raw.len()))
        };

        let (mut graph, location) = (part.graph().clone(), file.file_name()?.to_str()?);
        for tensor in &mut graph.initializers {
            if let Some((offset, length)) = place(tensor) {
                let tensor = Arc::make_mut(tensor);
                (tensor.raw_data, tensor.data_location) = (None, Some(EXTERNAL));
                relocate(tensor, location, offset as u64, length as u64);
            }
        }
        let proto = ModelProto { graph: Some(Arc::new(graph)), ..ModelProto::clone(&part.proto) };
        Self::from_proto(proto, file).ok().filter(Self::has_external_data)
    }
}
