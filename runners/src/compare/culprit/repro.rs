//! A culprit as a test case of its own, in ONNX's test-data layout.

use std::path::{Path, PathBuf};

use accelrig_feeds::{AtomicFile, FileNames, FileSet, Result};
use accelrig_graph::OnnxModel;

use super::Replay;
use crate::layers::specs;

impl Replay {
    /// Makes `<position in the graph>_<node>` in `parent`, and returns it.
    pub fn write_repro(
        &self,
        graph: &OnnxModel,
        node: usize,
        nodes: &[usize],
        parent: &Path,
    ) -> Result<PathBuf> {
        let folder =
            parent.join(FileNames::default().stem_for(&format!("{node}_{}", graph.nodes()[node].name())));
        let mut files = FileSet::default();
        let outputs: Vec<_> = self.expected.iter().map(|(name, _)| name.clone()).collect();
        for (prefix, tensors) in [("input", &self.inputs), ("output", &self.expected)] {
            for (index, (name, tensor)) in tensors.iter().enumerate() {
                files.add_tensor(
                    &folder.join(format!("test_data_set_0/{prefix}_{index}.pb")),
                    name,
                    tensor,
                )?;
            }
        }
        for (index, (name, (_, actual))) in outputs.iter().zip(&self.actual).enumerate() {
            files.add_tensor(&folder.join(format!("target_output_{index}.pb")), name, actual)?;
        }
        let inputs = specs(&self.inputs);
        if let Some(frozen) = graph.frozen() {
            files.add(AtomicFile::holding(
                &folder.join("model.pb"),
                frozen.cut(&inputs, &outputs)?.graph.bytes(),
            )?)?;
        } else {
            let model = graph.cut(nodes, &inputs, &outputs)?.with_output_specs(&specs(&self.expected));
            model.save_among(&mut files, &folder.join("model.onnx"))?;
        }
        files.commit().map(|()| folder)
    }
}
