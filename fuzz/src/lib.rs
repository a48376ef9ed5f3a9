//! Hands the fuzzer's bytes to a check that reads a file. The checks are in the test kit.

use std::path::Path;
use std::sync::LazyLock;

use tempfile::TempDir;

/// Runs `check` on a file of this name and content, in a folder that `check` may write to.
pub fn on_file(name: &str, content: &[u8], check: fn(&Path)) {
    static FOLDER: LazyLock<TempDir> =
        LazyLock::new(|| TempDir::with_prefix_in("accelrig-fuzz-", "/dev/shm").unwrap());
    let path = FOLDER.path().join(name);
    std::fs::write(&path, content).unwrap();
    check(&path);
}
