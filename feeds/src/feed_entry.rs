//! One named entry of a feed.

use crate::StoredTensor;

/// The data of one name. Its parts are in order, and may differ in shape.
#[derive(Clone, Debug)]
pub struct FeedEntry {
    pub name: String,
    pub parts: Vec<StoredTensor>,
}
