//! The second dump that `msprobe compare` keeps in the target's tree.

use std::path::Path;

use accelrig_core::Context;
use accelrig_core::model::ModelFile;
use accelrig_feeds::{Error, Result};
use accelrig_ffi::LoadOptions;
use accelrig_graph::Network;

use super::recorded_target;
use crate::compare::{Side, Stored, StoredOptions};
use crate::dump::names;
use crate::dump::{Layers, SampleWriter, Selection};
use accelrig_core::layers::Executor;

/// The golden model's layers, on the inputs that the target's tree holds.
pub fn add_golden_dump(
    golden: &ModelFile,
    graph: &dyn Network,
    optimise: bool,
    root: &Path,
    folders: &[String],
    context: &Context,
) -> Result<()> {
    let stored = Stored::open(root, None, StoredOptions { graph: Some(graph), ..StoredOptions::default() })?;
    let (tree, mut options) = (Side::Stored(Box::new(stored)), LoadOptions::default());
    options.optimise = optimise;
    let usual = names::device_folder(&golden.default_device());
    let is_taken = folders.iter().any(|folder| root.join(folder).join("dump_data").join(&usual).exists());
    // The tree already counts as whole, so the dump gets its name only when it is whole too.
    let (partial, name) = (".accelrig-golden", if is_taken { "golden" } else { &usual });
    let layers = Layers {
        model: graph,
        selection: &Selection::new(graph, &[], &[])?,
        device_folder: partial,
        executor: &Executor::new(golden.default_device(), options, graph),
        with_inputs: false,
        context,
    };
    layers.executor.expect_samples(folders.len());
    for (index, folder) in folders.iter().enumerate() {
        let inputs = recorded_target::dumped_inputs(&tree, index, &golden.runnable.inputs)?;
        let (_, inputs) = inputs.ok_or_else(|| {
            Error::in_file(&golden.path, "has an input that the target lacks; use compare --mark_io_mapping")
        })?;
        SampleWriter::new(root, folder.clone()).write_layers(&layers, &inputs)?;
        let [from, to] = [partial, name].map(|dump| root.join(folder).join("dump_data").join(dump));
        std::fs::rename(from, &to).map_err(|cause| Error::writing(&to, cause))?;
    }
    Ok(())
}
