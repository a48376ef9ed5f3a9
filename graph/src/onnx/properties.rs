//! The keys and values of a model's `metadata_props`.

use std::sync::Arc;

use super::OnnxModel;
use super::proto::{EntryProto, PropertiesProto};
use super::wire::Message;

impl OnnxModel {
    pub fn property(&self, key: &str) -> Option<String> {
        let parsed =
            self.proto.undeclared.iter().filter_map(|field| PropertiesProto::decode(field.clone()).ok());
        let entry = parsed
            .flat_map(|properties| properties.entries)
            .rfind(|entry| entry.key.as_deref() == Some(key))?;
        entry.value.clone()
    }

    /// For a key that the model does not have yet.
    #[must_use]
    pub fn with_property(&self, key: &str, value: &str) -> Self {
        let entry = EntryProto { key: Some(key.into()), value: Some(value.into()), ..Default::default() };
        let field = PropertiesProto { entries: vec![Arc::new(entry)], ..Default::default() };
        let mut model = self.with_graph(|_| {});
        Arc::make_mut(&mut model.proto).undeclared.push(field.encode().into());
        model
    }
}
