//! Models at rest.
