//! What the graph tells of a folder whose files do not describe themselves.

use std::collections::HashSet;

use accelrig_feeds::{Result, StoredTensor};
use accelrig_graph::Network;

use super::{Item, Kind, Stored, StoredData, Value};

impl Stored {
    /// Call once the tensors have the graph's names. `respelt` are those whose files are named otherwise.
    ///
    /// A vendor's folder that holds more than outputs is a dump, and so is a plain one that names a layer as
    /// vendors do. In any other plain folder, every file is a result that the user expects.
    pub fn recognise_layers(&mut self, graph: &dyn Network, respelt: &HashSet<String>) -> Result<()> {
        if self.kind != Kind::Folder || self.outputs.is_some() {
            return Ok(());
        }
        let (inputs, outputs) = (graph.inputs().unwrap_or_default(), graph.output_names());
        // A tree's model lists every tensor as an output, with no type.
        let is_exposed = graph.as_onnx().is_some_and(|model| model.outputs().is_err());
        let is_layer =
            |name: &str| graph.producer(name).is_some() && (is_exposed || !outputs.contains(&name));
        match &mut self.content {
            StoredData::Columns(columns) if respelt.iter().any(|name| is_layer(name)) => {
                let is_known =
                    |name: &str| graph.producer(name).is_some() || inputs.iter().any(|it| it.name == name);
                // Such as the compiled model.
                columns.0.retain(|column| is_known(&column.name) || !column.is_raw());
                self.kind = Kind::Layers;
            }
            StoredData::Columns(_) => {}
            StoredData::Samples(samples) => {
                for item in samples.iter_mut().flat_map(|sample| &mut sample.items) {
                    if is_layer(&item.name) {
                        self.kind = Kind::Layers;
                    }
                    if let Some(spec) = inputs.iter().find(|spec| spec.name == item.name)
                        && let Value::Flat(file) = &item.value
                    {
                        item.value = Value::Stored(StoredTensor::in_memory(file.read_input(spec)?));
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether no layer's shape is known without the other side.
    pub fn lacks_shapes(&self) -> bool {
        self.layers().next().is_some() && self.layers().all(|item| matches!(item.value, Value::Flat(_)))
    }

    /// The tensors so far that were read with their channels last.
    pub fn channels_last(&self) -> Vec<&String> {
        let was_moved = |item: &&Item| matches!(&item.value, Value::Flat(file) if file.was_channels_last());
        let mut seen = HashSet::new();
        self.layers().filter(was_moved).map(|item| &item.name).filter(|name| seen.insert(*name)).collect()
    }

    fn layers(&self) -> impl Iterator<Item = &Item> {
        let samples = if let StoredData::Samples(samples) = &self.content { &samples[..] } else { &[] };
        samples.iter().flat_map(|sample| &sample.items).filter(|item| !item.is_input)
    }
}
