//! A culprit as a test case of its own, in ONNX's test-data layout.

use std::path::{Path, PathBuf};

use accelrig_feeds::{AtomicFile, FileNames, FileSet, Result};
use accelrig_graph::{Network, NetworkFormat};

use super::Replay;
use accelrig_core::layers::{Executor, specs};
use accelrig_core::metrics::distance;

impl Replay {
    /// Whether `device`, given these nodes alone, is as wrong as it was in the model. `None` if it cannot run them.
    pub fn reproduces(&self, graph: &dyn Network, nodes: &[usize], device: &Executor) -> Option<bool> {
        let outputs = Vec::from_iter(self.expected.iter().map(|(name, _)| name.clone()));
        let alone = device.fresh(graph).run(graph, nodes, &self.inputs, &outputs).ok()?;
        let mut all = self.expected.iter().zip(&self.actual).zip(&alone);
        Some(all.any(|(((_, expected), (_, actual)), (_, alone))| {
            2.0 * distance(expected, alone) > distance(expected, actual)
        }))
    }

    /// Makes `<position in the graph>_<node>` in `parent`, and returns it.
    pub fn write_repro(
        &self,
        graph: &dyn Network,
        node: usize,
        nodes: &[usize],
        parent: &Path,
    ) -> Result<PathBuf> {
        let folder =
            parent.join(FileNames::default().stem_for(&format!("{node}_{}", graph.nodes()[node].name())));
        let mut files = FileSet::default();
        let outputs: Vec<_> = self.expected.iter().map(|(name, _)| name.clone()).collect();
        let actual = Vec::from_iter(outputs.iter().cloned().zip(self.actual.iter().map(|it| it.1.clone())));
        let groups = [
            ("test_data_set_0/input", &self.inputs),
            ("test_data_set_0/output", &self.expected),
            ("target_output", &actual),
        ];
        for (prefix, tensors) in groups {
            let path = |index: usize| folder.join(format!("{prefix}_{index}.pb"));
            for (index, (name, tensor)) in tensors.iter().enumerate() {
                files.add_tensor(&path(index), name, tensor)?;
            }
            // An earlier case of this node may have replayed a larger group.
            (tensors.len()..).map(path).take_while(|it| it.exists()).for_each(|it| files.retire(it));
        }
        let inputs = specs(&self.inputs);
        match graph.format() {
            NetworkFormat::Onnx(model) => {
                let part = model.cut(nodes, &inputs, &outputs)?.with_output_specs(&specs(&self.expected));
                part.save_among(&mut files, &folder.join("model.onnx"))?;
            }
            NetworkFormat::TensorFlow(frozen) => {
                let part = frozen.cut(&inputs, &outputs)?.graph;
                files.add(AtomicFile::holding(&folder.join("model.pb"), part.bytes())?)?;
            }
        }
        files.commit().map(|()| folder)
    }
}
