//! `--sha256`: which file each hash belongs to, and whether it holds.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use accelrig_feeds::text::Lines;
use accelrig_feeds::{Error, Result, sha256_of_files};

use super::named::Role;

const LONGEST_LIST_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Checksums {
    /// Hashes that came with a name, by the file's real path.
    listed: Vec<(PathBuf, String)>,
    verified: Vec<(PathBuf, Identity)>,
}

/// Device, inode, length and the time of the last change, which unlike the modification time cannot be set back.
type Identity = (u64, u64, u64, i64, i64);

fn identity(path: &Path) -> Result<Identity> {
    let file = path.metadata().map_err(|cause| Error::in_file(path, cause))?;
    if !file.is_file() {
        return Err(Error::in_file(path, "is not a regular file, so --sha256 cannot check it"));
    }
    Ok((file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Checksums {
    /// Checks every one of `files` that has a hash. Hashes without a name go to the models, in order.
    pub fn check(flags: &[OsString], files: &[(PathBuf, Role)]) -> Result<Self> {
        let (mut checksums, mut unnamed, mut singled_out) = (Self::default(), VecDeque::new(), Vec::new());
        for flag in flags {
            let pair = flag.as_bytes().iter().rposition(|&byte| byte == b'=').and_then(|at| {
                let (name, hash) = flag.as_bytes().split_at(at);
                Some((Path::new(OsStr::from_bytes(name)), as_hash(&hash[1..])?))
            });
            let hashes = flag.as_bytes().split(|&byte| byte == b',').map(as_hash);
            if let Some(hashes) = hashes.collect::<Option<Vec<_>>>() {
                unnamed.extend(hashes);
            } else if let Some((path, hash)) = pair {
                let real = path.canonicalize().map_err(|cause| Error::in_file(path, cause))?;
                checksums.listed.push((real, hash));
                singled_out.push(path);
            } else {
                checksums.read_list(flag.as_ref(), &mut unnamed)?;
            }
        }
        singled_out.into_iter().try_for_each(|path| checksums.require(path))?;

        let mut passed_over = None;
        for (path, role) in files.iter().filter(|(path, role)| *role == Role::Model || path.is_file()) {
            let is_known = !checksums.hashes_of(path).is_empty() || checksums.is_verified(path);
            if let Some(expected) = unnamed.front().filter(|_| *role != Role::Data) {
                match checksums.verify(path, std::slice::from_ref(expected)) {
                    Ok(()) => drop(unnamed.pop_front()),
                    Err(error) if *role == Role::Model && !is_known => return Err(error),
                    Err(error) => passed_over = Some(error),
                }
            }
            if is_known || *role == Role::Model {
                checksums.require(path)?;
            }
        }
        let folders: Vec<_> =
            files.iter().filter_map(|(path, _)| path.canonicalize().ok()).filter(|it| it.is_dir()).collect();
        let listed = checksums.listed.iter().map(|(real, _)| real.clone());
        let inside: Vec<_> =
            listed.filter(|real| folders.iter().any(|folder| real.starts_with(folder))).collect();
        inside.iter().try_for_each(|path| checksums.require(path))?;
        match unnamed.front() {
            Some(hash) => Err(passed_over.unwrap_or_else(|| {
                Error::input(format!(
                    "--sha256: no model is left for {hash}; write any other file as FILE=HASH"
                ))
            })),
            None if checksums.verified.is_empty() => {
                Err(Error::input("--sha256: the list holds none of the files that this command names"))
            }
            None => Ok(checksums),
        }
    }

    /// As `sha256sum` writes it. Names count from the list's folder, or else from the current one.
    fn read_list(&mut self, list: &Path, unnamed: &mut VecDeque<String>) -> Result<()> {
        let wrong = |cause: &dyn std::fmt::Display| {
            let expected = "64 hexadecimal digits, FILE=HASH, or a file that sha256sum wrote";
            Error::input(format!("--sha256 '{}': {cause}; expected {expected}", list.display()))
        };
        let mut bytes = Vec::new();
        let read =
            File::open(list).and_then(|file| file.take(LONGEST_LIST_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|cause| wrong(&cause))? as u64 > LONGEST_LIST_BYTES {
            return Err(wrong(&"is over 16 MiB"));
        }
        for (line, number) in Lines::new(&bytes[..]).zip(1..) {
            let line = line.map_err(|cause| wrong(&cause))?;
            let line = line.trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (hash, name) = line.split_once([' ', '\t']).unwrap_or((line, "-"));
            let hash =
                as_hash(hash.as_bytes()).ok_or_else(|| wrong(&format!("line {number} has no hash")))?;
            match name.strip_prefix([' ', '*']).unwrap_or(name) {
                "-" => unnamed.push_back(hash),
                name => {
                    let beside = list.with_file_name(name).canonicalize();
                    let real = beside.or_else(|_| Path::new(name).canonicalize());
                    self.listed.extend(real.ok().map(|real| (real, hash)));
                }
            }
        }
        Ok(())
    }

    /// Several, where links lead several names to one file.
    fn hashes_of(&self, path: &Path) -> Vec<String> {
        let real = path.canonicalize().unwrap_or_default();
        self.listed.iter().filter(|(listed, _)| *listed == real).map(|(_, hash)| hash.clone()).collect()
    }

    fn is_verified(&self, path: &Path) -> bool {
        identity(path).is_ok_and(|now| self.verified.iter().any(|(_, then)| *then == now))
    }

    /// `expected` are checked beside any hashes that were given with the file's name.
    fn verify(&mut self, path: &Path, expected: &[String]) -> Result<()> {
        let (before, actual) = (identity(path)?, sha256_of_files([path])?);
        if let Some(expected) = expected.iter().chain(&self.hashes_of(path)).find(|hash| **hash != actual) {
            let cause =
                format!("its SHA-256 is {actual}, not {expected}; get the file again from its source");
            return Err(Error::in_file(path, cause));
        }
        self.verified.push((path.into(), before));
        Ok(())
    }

    /// Fails unless the file has a hash, and that holds.
    pub fn require(&mut self, path: &Path) -> Result<()> {
        let now = identity(path)?;
        if self.verified.iter().any(|(_, then)| *then == now) {
            // This may be another name for it, which has to stay true as well.
            self.verified.push((path.into(), now));
            Ok(())
        } else if self.hashes_of(path).is_empty() {
            let advice = format!("add --sha256 {}=HASH", path.display());
            Err(Error::in_file(path, format!("would be loaded, but has no SHA-256 to check; {advice}")))
        } else {
            self.verify(path, &[])
        }
    }

    pub fn confirm(&self) -> Result<()> {
        match self.verified.iter().find(|(path, then)| !identity(path).is_ok_and(|now| now == *then)) {
            Some((path, _)) => Err(Error::in_file(path, "changed after its SHA-256 was checked; run again")),
            None => Ok(()),
        }
    }
}

fn as_hash(text: &[u8]) -> Option<String> {
    let text = str::from_utf8(text).ok()?.trim().to_ascii_lowercase();
    let digits = text.strip_prefix("sha256:").unwrap_or(&text);
    (digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| digits.into())
}
