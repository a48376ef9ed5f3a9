//! Finding the runtimes' libraries, and installing them.

mod folders;
mod integrity;
mod packages;
mod python;
mod search;
mod setup;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, PoisonError};

use accelrig_feeds::{Error, Result};

pub(crate) use integrity::check_library;
use packages::{Package, Wheel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Runtime {
    OnnxRuntime,
    OpenVino,
    TensorFlow,
    /// This and the next are plugin providers for ONNX Runtime.
    Qnn,
    OrtOpenVino,
    WebGpu,
}

impl Runtime {
    /// Those that stand alone.
    pub const ALL: &[Runtime] = &[Self::OnnxRuntime, Self::OpenVino, Self::TensorFlow];
    /// Each is set up only when it is named.
    pub const PLUGINS: &[Runtime] = &[Self::Qnn, Self::OrtOpenVino, Self::WebGpu];
    /// What is set up when none is named. TensorFlow takes 0.9 GB.
    pub const USUAL: &[Runtime] = &[Self::OnnxRuntime, Self::OpenVino];

    fn package(self) -> &'static Package {
        match self {
            Self::OnnxRuntime => &packages::ONNX_RUNTIME,
            Self::OpenVino => &packages::OPENVINO,
            Self::TensorFlow => &packages::TENSORFLOW,
            Self::Qnn => &packages::QNN,
            Self::OrtOpenVino => &packages::ORT_OPENVINO,
            Self::WebGpu => &packages::WEBGPU,
        }
    }

    /// As `accelrig setup` takes it.
    pub fn name(self) -> &'static str {
        self.package().name
    }

    pub(crate) fn library_name(self) -> &'static str {
        self.package().library_name
    }

    /// Puts the pinned version into the cache unless it is there and whole, and returns its library.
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
    pub(crate) fn open<T>(self, on_missing: OnMissing, open: impl Fn(&Path) -> Result<T>) -> Result<T> {
        prepare_environment();
        let package = self.package();
        let open = |path: &Path| check_library(path).and_then(|()| open(path));
        let tried = match search::find(package, &open)? {
            search::Outcome::Opened(library) => return Ok(library),
            _ if on_missing == OnMissing::SetUp && !is_offline() => return open(&self.set_up()?),
            search::Outcome::Damaged(damage) => {
                return Err(damage.advice(format!("run `accelrig setup {}` to mend it", package.name)));
            }
            search::Outcome::Missing(tried) => tried.join(", "),
        };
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

pub(crate) const TF32_OVERRIDE: &str = "NVIDIA_TF32_OVERRIDE";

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
        // TensorRT would compute float32 products in TF32, and its provider has no option against that.
        if variable(TF32_OVERRIDE).is_none() {
            std::env::set_var(TF32_OVERRIDE, "0");
        }
        // TensorFlow's failures reach the user as our errors.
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
    const MAX_CHARACTERS: usize = 600;
    let line = message.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
