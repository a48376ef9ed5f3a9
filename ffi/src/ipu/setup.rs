//! Finding the Poplar SDK, and building the shim against it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use accelrig_feeds::{AtomicFile, Error, Result, create_folder};

use crate::cache_folder;
use crate::runtimes::{check_library, one_line};

macro_rules! sources {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../shim/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] = sources![
    "ipu.h",
    "common.hpp",
    "feeding.hpp",
    "model.hpp",
    "queues.hpp",
    "trial.hpp",
    "version.hpp",
    "files.cpp",
    "session.cpp",
    "inferred/callbacks.cpp",
    "inferred/device_id.cpp",
    "inferred/feeds.cpp",
];
const CORE: [&str; 2] = ["files", "session"];
/// Each is left out if it does not compile or link.
const INFERRED: [&str; 3] = ["callbacks", "device_id", "feeds"];
/// The last is needed only by the callbacks.
const LIBRARIES: [&str; 3] = ["model_runtime", "popef", "poplar"];
const SHIM: &str = "libaccelrig_ipu.so";

pub struct Sdk {
    pub root: PathBuf,
    /// Of the shim's source and of this SDK's libraries.
    pub fingerprint: String,
    cache: PathBuf,
}

impl Sdk {
    pub fn enabled() -> Result<Self> {
        let advice = "source the SDK's enable script, then run `accelrig setup ipu`";
        let named =
            std::env::var_os("POPLAR_SDK_ENABLED").filter(|root| !root.is_empty()).ok_or_else(|| {
                Error::system("the Poplar SDK was not found: POPLAR_SDK_ENABLED is not set").advice(advice)
            })?;
        let root = Path::new(&named).canonicalize().ok().filter(|root| root.join("include").is_dir());
        let root = root.ok_or_else(|| {
            Error::system(format!("POPLAR_SDK_ENABLED={}: no Poplar SDK there", named.display()))
                .advice(advice)
        })?;
        // An SDK that is upgraded in place, as in a container's /opt/poplar, needs a new shim too.
        let stamps = LIBRARIES
            .map(|name| library(&root, name).metadata().ok().map(|file| (file.len(), file.modified().ok())));
        let hash = accelrig_feeds::sha256(format!("{:?}", (SOURCES, &root, stamps, std::env::consts::ARCH)));
        let fingerprint = hash[..16].to_owned();
        let cache = cache_folder()?.join(format!("ipu-{fingerprint}"));
        Ok(Self { root, fingerprint, cache })
    }

    pub fn shim(&self) -> PathBuf {
        self.cache.join(SHIM)
    }

    pub fn missing_parts(&self) -> Vec<&'static str> {
        INFERRED.into_iter().filter(|part| self.log(part).exists()).collect()
    }

    fn log(&self, part: &str) -> PathBuf {
        self.cache.join(format!("{part}.log"))
    }
}

fn library(root: &Path, name: &str) -> PathBuf {
    root.join(format!("lib/lib{name}.so"))
}

/// An environment variable's value, split at white space.
pub fn words(variable: &str) -> Vec<String> {
    let value = std::env::var_os(variable).unwrap_or_default();
    value.to_string_lossy().split_whitespace().map(String::from).collect()
}

/// Builds the shim against the enabled Poplar SDK, unless the cache has it from the same `CXX` and
/// `CXXFLAGS`, and returns the library. A part that failed to build is tried again.
pub fn set_up() -> Result<PathBuf> {
    let sdk = Sdk::enabled()?;
    create_folder(&sdk.cache)
        .map_err(|error| error.advice("set ACCELRIG_CACHE to a folder you can write"))?;
    let (lock_path, recipe_path) = (sdk.cache.join("lock"), sdk.cache.join("recipe"));
    let lock = File::create(&lock_path).map_err(|cause| Error::writing(&lock_path, cause))?;
    lock.lock().map_err(|cause| Error::writing(&lock_path, cause))?;

    let staging = sdk.cache.join("build");
    let folder = staging.join(std::process::id().to_string());
    let build = Build { sdk: &sdk, compiler: words("CXX"), flags: words("CXXFLAGS"), folder };
    let recipe = format!("{:?} {:?}\n", build.compiler, build.flags);
    let is_current = sdk.shim().is_file()
        && check_library(&sdk.shim()).is_ok()
        && fs::read_to_string(&recipe_path).is_ok_and(|old| old == recipe);
    if !is_current || !sdk.missing_parts().is_empty() {
        let _ = writeln!(io::stderr(), "Building the IPU shim against {}", sdk.root.display());
        let _ = fs::remove_file(&recipe_path);
        let built = build.run();
        let _ = fs::remove_dir_all(staging);
        built?;
        AtomicFile::save(&recipe_path, recipe.as_bytes())?;
    }
    for part in sdk.missing_parts() {
        let log = sdk.log(part);
        let _ = writeln!(io::stderr(), "warning: the shim is built without '{part}'; see {}", log.display());
    }
    Ok(sdk.shim())
}

struct Build<'a> {
    sdk: &'a Sdk,
    compiler: Vec<String>,
    flags: Vec<String>,
    folder: PathBuf,
}

/// The error is what the compiler printed.
type Step = std::result::Result<(), String>;

impl Build<'_> {
    fn run(&self) -> Result<()> {
        for (name, text) in SOURCES {
            AtomicFile::save(&self.folder.join(name), text.as_bytes())?;
        }
        let (core, inferred) = std::thread::scope(|scope| {
            let start = |folder, part| scope.spawn(move || self.compile(folder, part));
            let jobs = (CORE.map(|part| start(".", part)), INFERRED.map(|part| start("inferred", part)));
            let finish = |job: std::thread::ScopedJoinHandle<Step>| job.join().unwrap_or(Err(String::new()));
            (jobs.0.map(finish), jobs.1.map(finish))
        });
        let mut parts = CORE.to_vec();
        core.into_iter()
            .collect::<Step>()
            .and_then(|()| self.link(&parts))
            .map_err(|log| self.failure(&log))?;
        let _ = fs::remove_file(self.sdk.log("core"));
        for (part, compiled) in INFERRED.into_iter().zip(inferred) {
            match compiled.and_then(|()| self.link(&[&parts[..], &[part]].concat())) {
                Ok(()) => {
                    parts.push(part);
                    let _ = fs::remove_file(self.sdk.log(part));
                }
                Err(log) => AtomicFile::save(&self.sdk.log(part), log.as_bytes())?,
            }
        }
        let (built, shim) = (self.folder.join(format!("{}.so", parts.join("+"))), self.sdk.shim());
        File::open(&built)
            .and_then(|file| file.sync_all())
            .and_then(|()| fs::rename(&built, &shim))
            .map_err(|cause| Error::writing(&shim, cause))
    }

    fn compile(&self, folder: &str, part: &str) -> Step {
        self.invoke(|command| {
            command.arg("-isystem").arg(self.sdk.root.join("include"));
            command.args(["-c", &format!("{folder}/{part}.cpp"), "-o", &format!("{part}.o")]);
        })
    }

    fn link(&self, parts: &[&str]) -> Step {
        let libraries = self.sdk.root.join("lib");
        let needed = |name: &&str| *name != "poplar" || library(&self.sdk.root, name).exists();
        self.invoke(|command| {
            command.args(["-shared", "-Wl,--no-undefined", "-o", &format!("{}.so", parts.join("+"))]);
            command.args(parts.iter().map(|part| format!("{part}.o")));
            command.arg("-L").arg(&libraries).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&libraries);
            command.args(LIBRARIES.into_iter().filter(needed).map(|name| format!("-l{name}")));
        })
    }

    fn invoke(&self, add_arguments: impl FnOnce(&mut Command)) -> Step {
        let program = self.compiler.first().map_or("c++", String::as_str);
        let mut command = Command::new(program);
        command.args(self.compiler.iter().skip(1)).args(["-std=c++17", "-O2", "-fPIC", "-pthread"]);
        add_arguments(command.args(&self.flags).current_dir(&self.folder).stdin(Stdio::null()));
        let output = command.output().map_err(|cause| format!("cannot start {program}: {cause}"))?;
        if output.status.success() {
            return Ok(());
        }
        Err(format!("{}{program} failed ({})\n", String::from_utf8_lossy(&output.stderr), output.status))
    }

    fn failure(&self, log: &str) -> Error {
        if log.contains("ACCELRIG_OLD_SDK") {
            let root = self.sdk.root.display();
            return Error::system(format!("the Poplar SDK in {root} is too old, or lacks PopEF's headers"))
                .advice("enable Poplar SDK 3.2 or later");
        }
        let path = self.sdk.log("core");
        let telling = |line: &&str| ["error", "undefined", "cannot"].iter().any(|word| line.contains(word));
        let cause = one_line(log.lines().find(telling).unwrap_or(log));
        let error = Error::system(format!(
            "the IPU shim does not build against {}: {cause}\nsee {}; set CXX to a C++17 compiler, or add to CXXFLAGS",
            self.sdk.root.display(),
            path.display()
        ));
        AtomicFile::save(&path, log.as_bytes()).err().unwrap_or(error)
    }
}
