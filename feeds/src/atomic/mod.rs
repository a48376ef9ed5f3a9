//! Output files that appear whole or not at all.

mod marker;
mod set;
mod staged;
mod stream;
mod temporary;

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::{Error, Result};
use marker::Marker;
pub use set::FileSet;
pub use staged::StagedFolder;
pub use stream::Stream;
pub use temporary::TemporaryFolder;
use temporary::{Temporaries, Temporary};

/// A file written under a temporary name. Dropping it without [`commit`](Self::commit) removes it,
/// and leaves any earlier file of the real name as it was. A [`Stream`] is sent the content on commit.
pub struct AtomicFile {
    path: PathBuf,
    stream: Option<Stream>,
    content: BufWriter<File>,
    temporary: Temporary,
}

/// A whole and closed file that has yet to take its real name.
struct Finished {
    path: PathBuf,
    /// Already sent to a stream, so there is nothing to rename.
    is_sent: bool,
    temporary: Temporary,
}

impl AtomicFile {
    pub fn create(path: &Path) -> Result<Self> {
        let stream = Stream::at(path);
        let (path, folder) = match stream {
            Some(Stream::Other(_)) if !path.exists() => return Err(Error::in_file(path, "is not open")),
            Some(_) => (path.to_owned(), std::env::temp_dir()),
            None => {
                // Renaming over a link would replace the link. Resolving takes a call for each folder, and a
                // dump makes thousands of new files, so only a file that exists is resolved.
                let existing = path.metadata().ok();
                let real = existing.as_ref().and_then(|_| path.canonicalize().ok());
                let path = real.unwrap_or_else(|| path.to_owned());
                if existing.is_some_and(|existing| !existing.is_file()) {
                    return Err(Error::in_file(&path, "is not a regular file; name a file to write"));
                }
                let folder = folder_of(&path).to_owned();
                create_folder(&folder).map(|()| (path, folder))?
            }
        };
        // The system's temporary folder is shared with other users.
        let mode = if stream.is_some() { 0o600 } else { 0o640 };
        let open =
            |name: &Path| File::options().read(true).write(true).create_new(true).mode(mode).open(name);
        let (file, temporary) = Temporary::make(&folder, [".accelrig-", ".partial"], open)
            .map_err(|cause| Error::writing(if stream.is_some() { &folder } else { &path }, cause))?;
        Ok(Self { path, stream, content: BufWriter::with_capacity(1 << 16, file), temporary })
    }

    /// Where the content waits for the commit.
    pub(crate) fn waiting_folder(&self) -> &Path {
        folder_of(self.temporary.path())
    }

    /// Removes every uncommitted file, for a process that is about to exit without unwinding.
    /// Any thread that then creates or commits a file waits for that exit.
    pub fn discard_all() {
        Temporaries::lock().discard_for_good();
    }

    /// Writes a whole file at once.
    pub fn save(path: &Path, content: &[u8]) -> Result<()> {
        Self::holding(path, content)?.commit()
    }

    /// Like [`save`](Self::save), but leaves the commit to the caller.
    pub fn holding(path: &Path, content: &[u8]) -> Result<Self> {
        let mut file = Self::create(path)?;
        file.write_all(content).map_err(|cause| Error::writing(path, cause))?;
        Ok(file)
    }

    /// The real name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn commit(self) -> Result<()> {
        let finished = self.finish()?;
        let mut temporaries = Temporaries::lock();
        finished.rename(&mut temporaries)
    }

    /// Commits under the first of `names`, in this file's folder, that no file has. Returns that path.
    pub fn commit_as_new(self, names: impl Iterator<Item = String>) -> Result<PathBuf> {
        let mut file = self.finish()?;
        let mut temporaries = Temporaries::lock();
        let mut turn = Marker::hold(file.path.with_file_name(".accelrig-names.lock"))?;
        turn.stays = false;
        let mut paths = names.map(|name| file.path.with_file_name(name));
        let free = paths.find(|path| path.symlink_metadata().is_err());
        file.path = free.ok_or_else(|| Error::writing(&file.path, "every name is taken"))?;
        file.rename(&mut temporaries).map(|()| file.path.clone())
    }

    /// Commits this file and the `data` file that it refers to. A reader never sees one new and the other old.
    ///
    /// Two renames are not one step. In between, this file names a second link to the new data;
    /// `naming` gives its content for that link's name.
    pub fn commit_with_data(self, data: Self, naming: impl FnOnce(&str) -> Result<Vec<u8>>) -> Result<()> {
        let (file, data) = (self.finish()?, data.finish()?);
        let (folder, prefix) = (folder_of(&file.path), format!("{}.", name_of(&data.path)));
        let link = Temporary::make(folder, [&prefix, ""], |name| fs::hard_link(data.temporary.path(), name));
        let interim = match link {
            Ok(((), link)) => {
                Some((Self::holding(&file.path, &naming(&name_of(link.path()))?)?.finish()?, link))
            }
            // The file system has no hard links.
            Err(cause) if matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) => {
                None
            }
            Err(cause) if matches!(cause.kind(), ErrorKind::CrossesDevices | ErrorKind::InvalidFilename) => {
                None
            }
            Err(cause) => return Err(Error::writing(&data.path, cause)),
        };
        let mut temporaries = Temporaries::lock();
        let mut turn = Marker::hold(folder.join(format!(".{}.lock", name_of(&file.path))))?;
        turn.stays = false;
        match &interim {
            Some((interim, link)) => interim.rename(&mut temporaries).map(|()| temporaries.keep(link))?,
            // A missing file is better than one that is silently wrong.
            None => drop(fs::remove_file(&file.path)),
        }
        data.rename(&mut temporaries)?;
        file.rename(&mut temporaries)?;
        interim.iter().for_each(|(_, link)| drop(fs::remove_file(link.path())));
        Ok(())
    }

    fn finish(self) -> Result<Finished> {
        let Self { path, stream, content, temporary } = self;
        let close = || {
            let file = content.into_inner().map_err(|unflushed| unflushed.into_error())?;
            // Waiting for the disk is slow, and only worth it where a power cut could cost an earlier file.
            if stream.is_none() && path.exists() {
                file.sync_data()?;
            }
            // NFS reports a full disk or quota only now, and dropping the file would hide that.
            nix::unistd::close(file)?;
            // A pipe may block, so this is not left to the rename, which an interruption waits for.
            stream.as_ref().map_or(Ok(()), |stream| stream.send(temporary.path()))
        };
        close().map_err(|cause| Error::writing(&path, cause))?;
        Ok(Finished { path, is_sent: stream.is_some(), temporary })
    }
}

impl Finished {
    fn rename(&self, temporaries: &mut Temporaries) -> Result<()> {
        if self.is_sent {
            return Ok(());
        }
        fs::rename(self.temporary.path(), &self.path).map_err(|cause| Error::writing(&self.path, cause))?;
        temporaries.keep(&self.temporary);
        Ok(())
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.content.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.content.flush()
    }
}

impl Seek for AtomicFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.content.seek(position)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Creates a folder and its parents, closed to other users.
pub fn create_folder(path: &Path) -> Result<()> {
    refuse_standard_output(path)?;
    DirBuilder::new().recursive(true).mode(0o750).create(path).map_err(|cause| Error::writing(path, cause))
}

/// Like [`create_folder`], but says whether this call made the folder. Of several processes, only one does.
pub fn claim_folder(path: &Path) -> Result<bool> {
    refuse_standard_output(path)?;
    create_folder(folder_of(path))?;
    match DirBuilder::new().mode(0o750).create(path) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
        created => created.map(|()| true).map_err(|cause| Error::writing(path, cause)),
    }
}

fn refuse_standard_output(folder: &Path) -> Result<()> {
    match folder.starts_with("-") {
        true => Err(Error::input("'-' is standard output, which cannot hold a folder; name a folder")),
        false => Ok(()),
    }
}
