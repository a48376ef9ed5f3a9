//! The search order: an explicit variable, our cache, an installed Python package, the system.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use accelrig_feeds::{Error, Result};

use super::folders::{install_folder, library_in};
use super::integrity::{Depth, check_folder};
use super::{Package, python, variable};

/// Prints a package's folder without importing it, and without looking in the current folder.
const LOCATE_PACKAGE: &str = "import sys; sys.path = [p for p in sys.path if p]; import importlib.util; \
    print(importlib.util.find_spec(sys.argv[1]).submodule_search_locations[0])";

pub enum Outcome<T> {
    Opened(T),
    /// The copy in the cache. One from elsewhere, of whatever version, must not take its place unnoticed.
    Damaged(Error),
    /// The places that were tried.
    Missing(Vec<String>),
}

pub fn find<T>(package: &Package, open: &impl Fn(&Path) -> Result<T>) -> Result<Outcome<T>> {
    if let Some(named) = variable(package.variable) {
        // The user chose this library, so no other may stand in for it.
        let library = if named.is_dir() { library_in(package, &named) } else { named.canonicalize().ok() };
        let absent = || Error::system(format!("no {} there", package.library_name));
        return library.ok_or_else(absent).and_then(|path| open(&path)).map(Outcome::Opened).map_err(
            |error| {
                error
                    .context(format!("{}={}", package.variable, named.display()))
                    .advice("correct or unset it")
            },
        );
    }

    let cached = install_folder(package).ok();
    let installed = cached.as_ref().filter(|folder| library_in(package, folder).is_some());
    if let Some(Err(damage)) = installed.map(|folder| check_folder(folder, Depth::Lengths)) {
        return Ok(Outcome::Damaged(damage));
    }
    let places: [(String, &dyn Fn() -> Vec<PathBuf>); 3] = [
        (cached.as_ref().map_or("the cache".into(), |folder| folder.display().to_string()), &|| {
            cached.iter().cloned().collect()
        }),
        ("python3's packages".into(), &|| {
            python::interpreters().filter_map(|python| python_folder(&python, package)).collect()
        }),
        ("the system's library folders".into(), &system_folders),
    ];
    let mut tried = vec![format!("{} (not set)", package.variable)];
    for (place, folders) in places {
        tried.push(place);
        let mut folders = folders();
        folders.dedup();
        for library in folders.iter().filter_map(|folder| library_in(package, folder)) {
            match open(&library) {
                Ok(opened) => return Ok(Outcome::Opened(opened)),
                Err(refusal) => tried.push(format!("{} ({refusal})", library.display())),
            }
        }
    }
    Ok(Outcome::Missing(tried))
}

fn python_folder(python: &Path, package: &Package) -> Option<PathBuf> {
    let mut python = Command::new(python);
    let output = python.args(["-c", LOCATE_PACKAGE, package.module]).stdin(Stdio::null()).output().ok()?;
    let folder = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
    Some(Path::new(folder.trim_end()).join(package.library_folder))
}

fn system_folders() -> Vec<PathBuf> {
    let listed = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let standard = ["/usr/local/lib", "/usr/local/lib64", &multiarch, "/usr/lib64", "/usr/lib"];
    let listed = std::env::split_paths(&listed).filter(|folder| folder.is_absolute());
    listed.chain(standard.map(PathBuf::from)).collect()
}
