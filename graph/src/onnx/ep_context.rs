//! Models that an execution provider has compiled. Each EPContext node holds a part in the device's own form.

use std::path::{Component, Path, PathBuf};

use accelrig_feeds::Result;

use super::{Node, OnnxModel};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EpContext {
    /// As ONNX Runtime names it, such as `QNNExecutionProvider`.
    pub provider: String,
    /// Of the vendor's compiler; empty if the model does not say.
    pub sdk_version: String,
    /// The binaries that are not embedded.
    pub files: Vec<PathBuf>,
}

fn text(node: &Node, attribute: &str) -> String {
    let bytes = node.proto.attribute(attribute).and_then(|found| found.string.as_deref());
    String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
}

impl OnnxModel {
    /// `None` for a model that is not compiled.
    pub fn ep_context(&self) -> Result<Option<EpContext>> {
        let nodes: Vec<_> = self.nodes().iter().filter(|node| node.op() == "EPContext").collect();
        let Some(first) = nodes.first() else { return Ok(None) };
        let external = nodes.iter().filter(|node| node.int_attribute("embed_mode") == Some(0));
        let mut files = Vec::new();
        for name in external.map(|node| text(node, "ep_cache_context")).filter(|name| !name.is_empty()) {
            let file = self.folder().join(&name);
            if !Path::new(&name)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            {
                return Err(self.error(format!("its compiled part {name:?} lies outside its folder")));
            } else if !file.is_file() {
                return Err(
                    self.error(format!("its compiled part {name:?} is missing; copy it beside the model"))
                );
            } else if !files.contains(&file) {
                files.push(file);
            }
        }
        Ok(Some(EpContext {
            provider: text(first, "source"),
            sdk_version: text(first, "ep_sdk_version"),
            files,
        }))
    }
}
