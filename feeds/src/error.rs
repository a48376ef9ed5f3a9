//! The error type of the whole suite.

use std::fmt::Display;
use std::path::Path;

/// Whose fault an error is, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// A flag or a file that the user gave.
    Input,
    /// The device, its runtime or the disk.
    System,
    /// Nobody's: the caller asked the job to stop.
    Cancelled,
}

/// A message for the user: the file or flag, the cause, and what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    fault: Fault,
    message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn input(message: impl Display) -> Self {
        Self { fault: Fault::Input, message: message.to_string() }
    }

    pub fn system(message: impl Display) -> Self {
        Self { fault: Fault::System, message: message.to_string() }
    }

    pub fn cancelled() -> Self {
        Self { fault: Fault::Cancelled, message: "interrupted".into() }
    }

    /// A file that cannot be opened, or whose content is wrong.
    pub fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::input(cause).context(path.display())
    }

    pub fn writing(path: &Path, cause: impl Display) -> Self {
        Self::system(format!("cannot write {}: {cause}", path.display()))
    }

    /// Data of a later release. `number` is what its format calls the version.
    pub fn too_new(number: &str, found: u64, known: u64) -> Self {
        Self::input(format!("has {number} {found}, and this accelrig reads up to {known}; upgrade accelrig"))
    }

    /// Puts the thing that the error is about in front of the message.
    #[must_use]
    pub fn context(self, subject: impl Display) -> Self {
        Self { fault: self.fault, message: format!("{subject}: {}", self.message) }
    }

    /// Puts what to do about the error after the message.
    #[must_use]
    pub fn advice(self, advice: impl Display) -> Self {
        Self { fault: self.fault, message: format!("{}; {advice}", self.message.trim_end_matches('.')) }
    }

    pub fn fault(&self) -> Fault {
        self.fault
    }
}
