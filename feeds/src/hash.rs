//! SHA-256, in the hexadecimal form that `sha256sum` prints.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::{Error, Result};

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hexadecimal(&Sha256::digest(bytes))
}

/// The hash of the files' content, one after the other.
pub fn sha256_of_files(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    for path in paths {
        let failed = |cause| Error::in_file(path.as_ref(), cause);
        let mut file = File::open(&path).map_err(failed)?;
        while let length @ 1.. = file.read(&mut buffer).map_err(failed)? {
            hasher.update(&buffer[..length]);
        }
    }
    Ok(hexadecimal(&hasher.finalize()))
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
