//! Finding the runtimes' libraries, and installing them.

mod python;
mod search;
mod setup;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, PoisonError};

use accelrig_feeds::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Runtime {
    OnnxRuntime,
    OpenVino,
    TensorFlow,
}

/// Where a runtime's library lives, and the wheel that `accelrig setup` takes it from.
struct Package {
    title: &'static str,
    /// Of the Python package, of its folder in the wheel, and in `accelrig setup`.
    name: &'static str,
    /// What pip knows it as.
    distribution: &'static str,
    version: &'static str,
    variable: &'static str,
    /// Inside the Python package.
    library_folder: &'static str,
    /// A version number may follow.
    library_name: &'static str,
    wheels: &'static [Wheel],
}

/// Always the CPython 3.11 build: only its C libraries are used, so one hash serves every Python.
struct Wheel {
    architecture: &'static str,
    platform: &'static str,
    sha256: &'static str,
}

const ONNX_RUNTIME: Package = Package {
    title: "ONNX Runtime",
    name: "onnxruntime",
    distribution: "onnxruntime",
    version: "1.32.0",
    variable: "ORT_DYLIB_PATH",
    library_folder: "capi",
    library_name: "libonnxruntime.so",
    wheels: &[
        Wheel {
            architecture: "x86_64",
            platform: "manylinux_2_28_x86_64",
            sha256: "5a34fc4dfeb5a7b4a74c95dcba1e773d722abda720b474edf1b0c419dc6d163d",
        },
        Wheel {
            architecture: "aarch64",
            platform: "manylinux_2_28_aarch64",
            sha256: "2303372a85299b6757b0e11e1cbf13e410ddf7e10c37f4b37e99d1c90e7daf7c",
        },
    ],
};

const OPENVINO: Package = Package {
    title: "OpenVINO",
    name: "openvino",
    distribution: "openvino",
    version: "2026.5.1",
    variable: "OPENVINO_DYLIB_PATH",
    library_folder: "libs",
    library_name: "libopenvino_c.so",
    wheels: &[
        Wheel {
            architecture: "x86_64",
            platform: "manylinux_2_28_x86_64",
            sha256: "edbdf0c106b3bd6c303efb890994cb3c9e5d603c0b694aa4b5e18f7205ac99e6",
        },
        Wheel {
            architecture: "aarch64",
            platform: "manylinux_2_35_aarch64",
            sha256: "089ae7a6e2a0b934056e2ac89f447b667e07a328e9ba72a7671425794bbc9b4e",
        },
    ],
};

const TENSORFLOW: Package = Package {
    title: "TensorFlow",
    name: "tensorflow",
    distribution: "tensorflow-cpu",
    version: "2.22.0",
    variable: "TENSORFLOW_DYLIB_PATH",
    library_folder: "",
    library_name: "libtensorflow_cc.so",
    wheels: &[Wheel {
        architecture: "x86_64",
        platform: "manylinux_2_27_x86_64",
        sha256: "8650f30f7d78344c8d0169dd3f3e27dc918970c27f74fe6b73c71dd54fe3d73e",
    }],
};

impl Runtime {
    pub const ALL: &[Runtime] = &[Self::OnnxRuntime, Self::OpenVino, Self::TensorFlow];
    /// What is set up when none is named. TensorFlow takes 0.9 GB.
    pub const USUAL: &[Runtime] = &[Self::OnnxRuntime, Self::OpenVino];

    fn package(self) -> &'static Package {
        match self {
            Self::OnnxRuntime => &ONNX_RUNTIME,
            Self::OpenVino => &OPENVINO,
            Self::TensorFlow => &TENSORFLOW,
        }
    }

    /// As `accelrig setup` takes it.
    pub fn name(self) -> &'static str {
        self.package().name
    }

    /// Puts the pinned version into the cache unless it is there, and returns its library.
    pub fn set_up(self) -> Result<PathBuf> {
        setup::install(self.package())
    }

    /// Opens the runtime on the first call that finds it, and keeps it in `opened` for good.
    pub(crate) fn open_once<T>(
        self,
        opened: &Mutex<Option<&'static T>>,
        on_missing: OnMissing,
        open: impl Fn(&Path) -> Result<T>,
    ) -> Result<&'static T> {
        let mut opened = opened.lock().unwrap_or_else(PoisonError::into_inner);
        match *opened {
            Some(library) => Ok(library),
            None => Ok(opened.insert(Box::leak(Box::new(self.open(on_missing, open)?)))),
        }
    }

    /// Opens the first library in the search order that `open` accepts.
    fn open<T>(self, on_missing: OnMissing, open: impl Fn(&Path) -> Result<T>) -> Result<T> {
        prepare_environment();
        let package = self.package();
        let tried = match search::find(package, &open)? {
            search::Outcome::Opened(library) => return Ok(library),
            search::Outcome::Missing(tried) => tried.join(", "),
        };
        if on_missing == OnMissing::SetUp && !is_offline() {
            return open(&self.set_up()?);
        }
        Err(Error::system(format!(
            "{} was not found; looked in: {tried}\nrun `accelrig setup {}`, or set {} to its {}",
            package.title, package.name, package.variable, package.library_name
        )))
    }
}

/// The pinned release.
impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.package().title, self.package().version)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnMissing {
    SetUp,
    Fail,
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn is_offline() -> bool {
    variable("ACCELRIG_OFFLINE").is_some_and(|value| value != Path::new("0"))
}

/// `ACCELRIG_CACHE`, else `accelrig` in the XDG cache.
pub fn cache_folder() -> Result<PathBuf> {
    let xdg = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("ACCELRIG_CACHE")
        .or_else(|| Some(xdg()?.join("accelrig")))
        .and_then(|folder| std::path::absolute(folder).ok())
        .ok_or_else(|| Error::system("there is no home folder to keep runtimes in; set ACCELRIG_CACHE"))
}

/// The settings that the runtimes take only from variables, as they start.
fn prepare_environment() {
    static ONCE: Once = Once::new();
    // SAFETY: Rust's own readers share a lock with this call. It comes before any runtime is opened,
    // so none of their threads, which read the environment without that lock, exists yet.
    ONCE.call_once(|| unsafe {
        // ONNX Runtime's wheel would upload usage data.
        std::env::set_var("ORT_DISABLE_TELEMETRY", "1");
        // TensorFlow's sessions would share one pool of threads, sized by the first.
        std::env::set_var("TF_OVERRIDE_GLOBAL_THREADPOOL", "1");
        // Its failures reach the user as our errors.
        if variable("TF_CPP_MIN_LOG_LEVEL").is_none() {
            std::env::set_var("TF_CPP_MIN_LOG_LEVEL", "3");
        }
    });
}

/// The loader's own words, which name the missing file or symbol.
pub(crate) fn loading_error(error: libloading::Error) -> Error {
    Error::system(std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))
}

/// A vendor's message on one line of readable length.
pub(crate) fn one_line(message: &str) -> String {
    const MOST_CHARACTERS: usize = 600;
    let line = message.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
