//! Where a runtime's files lie.

use std::path::{Path, PathBuf};

use accelrig_feeds::Result;

use super::{Package, cache_folder};

pub fn install_folder(package: &Package) -> Result<PathBuf> {
    let name = format!("{}-{}-{}", package.name, package.version, std::env::consts::ARCH);
    Ok(cache_folder()?.join(name))
}

/// The shortest name wins, which is the link to the current version where there are several.
pub fn library_in(package: &Package, folder: &Path) -> Option<PathBuf> {
    let entries = folder.read_dir().ok()?.flatten();
    let is_library = |name: &str| {
        let version = name.strip_prefix(package.library_name);
        version.is_some_and(|version| version.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit()))
    };
    let matches = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_library));
    std::path::absolute(matches.map(|entry| entry.path()).min_by_key(|path| path.as_os_str().len())?).ok()
}
