//! What follows `ort:` in `--device`.

use std::fmt;

/// A provider, and one of its accelerators.
#[derive(Clone)]
pub struct ProviderSpec {
    pub name: String,
    pub number: u8,
}

/// The first accelerator has one name, with or without its number, so that its results can be compared.
impl fmt::Display for ProviderSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            0 => f.write_str(&self.name),
            number => write!(f, "{}:{number}", self.name),
        }
    }
}
