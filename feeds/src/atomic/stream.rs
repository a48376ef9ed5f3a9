//! Outputs that are written to, and never replaced: `-`, descriptors, pipes and terminals.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::folder_of;

/// The kernel's limit on the symbolic links in one path.
const MAX_LINKS: usize = 40;

/// An output that is written in place, because it is not a regular file that could be replaced.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stream {
    StandardOutput,
    StandardError,
    /// A pipe, a character device, or another of the process's descriptors.
    Other(PathBuf),
}

impl Stream {
    /// `None` for a file or a folder, whether it exists or not.
    pub fn at(path: &Path) -> Option<Self> {
        if path.as_os_str() == "-" {
            return Some(Self::StandardOutput);
        }
        let is_special = || {
            path.metadata()
                .is_ok_and(|found| found.file_type().is_fifo() || found.file_type().is_char_device())
        };
        match descriptor(path) {
            Some(1) => Some(Self::StandardOutput),
            Some(2) => Some(Self::StandardError),
            None if !is_special() => None,
            _ => Some(Self::Other(path.to_owned())),
        }
    }

    /// A reader that has gone away, as `head` does, is no failure.
    pub(super) fn send(&self, content: &Path) -> io::Result<()> {
        // Opened anew, a redirected descriptor would not share the shell's position in its file.
        let mut sink = match self {
            Self::StandardOutput => {
                io::stdout().flush()?;
                File::from(io::stdout().as_fd().try_clone_to_owned()?)
            }
            Self::StandardError => File::from(io::stderr().as_fd().try_clone_to_owned()?),
            Self::Other(path) => File::options().append(true).open(path)?,
        };
        match io::copy(&mut File::open(content)?, &mut sink) {
            Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(cause),
            _ => Ok(()),
        }
    }
}

/// The descriptor that a path such as `/dev/stdout` leads to. Resolving it whole would give the file behind that.
fn descriptor(path: &Path) -> Option<u32> {
    let follow = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS).find_map(|link| {
        // The cheap test of the name comes first, since this runs for every file of a dump tree.
        let number = link.file_name()?.to_str()?.parse().ok()?;
        (folder_of(&link).canonicalize().ok()? == Path::new("/proc/self/fd").canonicalize().ok()?)
            .then_some(number)
    })
}
