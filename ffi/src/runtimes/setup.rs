//! Fills the cache from a maker's wheel. pip does the download, so the user's mirror settings apply.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use accelrig_feeds::{AtomicFile, Error, Result, create_folder, sha256_of_files};

use super::folders::{install_folder, library_in};
use super::integrity::{Depth, Record, check_folder};
use super::{Package, Wheel, cache_folder, one_line, python};

pub fn install(package: &Package) -> Result<PathBuf> {
    let folder = install_folder(package)?;
    let installed = || {
        library_in(package, &folder).map(|library| check_folder(&folder, Depth::Contents).map(|()| library))
    };
    if let Some(Ok(library)) = installed() {
        return Ok(library);
    }
    let cache = cache_folder()?;
    create_folder(&cache).map_err(|error| error.advice("set ACCELRIG_CACHE to a folder you can write"))?;

    // Concurrent starts wait here, and all but the first then find the work done.
    let lock_path = cache.join(format!("{}.lock", package.name));
    let lock = File::create(&lock_path).map_err(|cause| Error::writing(&lock_path, cause))?;
    lock.lock().map_err(|cause| Error::writing(&lock_path, cause))?;
    let found = installed();
    if !matches!(found, Some(Ok(_))) {
        let (title, version) = (package.title, package.version);
        if let Some(Err(damage)) = found {
            let _ = writeln!(io::stderr(), "warning: {damage}");
        }
        let _ = writeln!(io::stderr(), "Setting up {title} {version} in {} (once)", folder.display());
        if let Some(terms) = package.terms {
            let _ = writeln!(io::stderr(), "{terms}");
        }
        // A fixed name, so that what a killed set-up left is cleared by the next.
        let staging = cache.join(format!(".{}.partial", package.name));
        let _ = fs::remove_dir_all(&staging);
        let result = stage(package, &staging).and_then(|unpacked| {
            let _ = fs::remove_dir_all(&folder);
            fs::rename(unpacked, &folder).map_err(|cause| Error::writing(&folder, cause))
        });
        let _ = fs::remove_dir_all(&staging);
        result.map_err(|error| error.context(format!("cannot set up {title}")))?;
    }
    library_in(package, &folder)
        .ok_or_else(|| Error::system(format!("the {} wheel holds no {}", package.name, package.library_name)))
}

fn stage(package: &Package, staging: &Path) -> Result<PathBuf> {
    let by_hand = format!("or set {} to your own {}", package.variable, package.library_name);
    let wheel = package.wheels.iter().find(|wheel| wheel.architecture == std::env::consts::ARCH);
    let wheel = wheel.filter(|_| cfg!(target_os = "linux")).ok_or_else(|| {
        Error::system(format!("no wheel is pinned for this platform; install the Python package, {by_hand}"))
    })?;
    create_folder(staging)?;
    let file = download(package, wheel, staging)
        .map_err(|cause| Error::system(format!("{cause}\ncheck that `python3 -m pip` works, {by_hand}")))?;
    let digest = sha256_of_files([&file]).map_err(Error::system)?;
    if digest != wheel.sha256 {
        return Err(Error::system(format!(
            "the wheel's SHA-256 is {digest}, not the pinned {}\ncheck pip's mirror settings, {by_hand}",
            wheel.sha256
        )));
    }
    let unpacked = staging.join("unpacked");
    unpack(package, &file, &unpacked).map_err(|cause| Error::writing(&unpacked, cause))?;
    Ok(unpacked)
}

fn download(package: &Package, wheel: &Wheel, folder: &Path) -> std::result::Result<PathBuf, String> {
    let output = Command::new(interpreter_with_pip(folder))
        .args(["-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-input", "--no-deps"])
        .args(["--only-binary=:all:", "--implementation=cp", "--python-version=3.11", "--abi=cp311"])
        .args(["--platform", wheel.platform, "--dest", "."])
        .arg(format!("{}=={}", package.distribution, package.version))
        // `-m` imports from the current folder, which must not be the user's.
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| format!("cannot start python3: {cause}"))?;
    let mut files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    files.find(|file| output.status.success() && file.extension().is_some_and(|end| end == "whl")).ok_or_else(
        || {
            let complaints = String::from_utf8_lossy(&output.stderr);
            let last = complaints.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no wheel arrived");
            format!("pip failed: {}", one_line(last))
        },
    )
}

/// Some tools make environments without pip. If none has it, the failure is that of the one on `PATH`.
fn interpreter_with_pip(folder: &Path) -> PathBuf {
    let has_pip = |python: &PathBuf| {
        let import = Command::new(python).args(["-c", "import pip"]).current_dir(folder).output();
        import.is_ok_and(|import| import.status.success())
    };
    python::interpreters().find(has_pip).unwrap_or_else(|| "python3".into())
}

/// Takes the C libraries, their data files and their licences, and none of the Python.
fn unpack(
    package: &Package,
    wheel: &Path,
    folder: &Path,
) -> std::result::Result<(), Box<dyn std::error::Error>> {
    let mut archive = zip::ZipArchive::new(File::open(wheel)?)?;
    // auditwheel puts the libraries that a package needs into a folder beside it. They also look in their own.
    let sources =
        [Path::new(package.module).join(package.library_folder), format!("{}.libs", package.module).into()];
    let is_in_source = |path: &PathBuf| sources.iter().any(|source| path.parent() == Some(source));
    let mut record = Record::default();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        let Some(path) = member.enclosed_name().filter(is_in_source) else {
            continue;
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if member.is_file()
            && (name.starts_with("lib") || name.ends_with(".json") || name.contains("LICENSE"))
        {
            let mut file = AtomicFile::create(&folder.join(&*name))?;
            io::copy(&mut member, &mut file)?;
            file.commit()?;
            record.add(name.into_owned(), member.size(), member.crc32());
        }
    }
    Ok(record.save(folder)?)
}
