//! The files that a job is given to read.

use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Model,
    /// Only its content tells, and that may not be parsed yet.
    ModelOrData,
    Data,
}

/// The models are in the order in which `--sha256` takes their hashes.
#[derive(Default)]
pub struct NamedFiles(pub(super) Vec<(PathBuf, Role)>);

impl NamedFiles {
    #[must_use]
    pub fn with<P: Into<PathBuf>>(mut self, role: Role, paths: impl IntoIterator<Item = P>) -> Self {
        self.0.extend(paths.into_iter().map(|path| (path.into(), role)));
        self
    }

    #[must_use]
    pub fn models<P: Into<PathBuf>>(self, paths: impl IntoIterator<Item = P>) -> Self {
        self.with(Role::Model, paths)
    }

    #[must_use]
    pub fn data<P: Into<PathBuf>>(self, paths: impl IntoIterator<Item = P>) -> Self {
        self.with(Role::Data, paths)
    }
}
