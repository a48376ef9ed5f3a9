//! A stand-in Poplar SDK for tests, built from `doubles/ipu`. It needs g++, and a Python
//! (`ACCELRIG_TEST_PYTHON`) with onnx and onnxruntime.
//!
//! | Variable | Effect |
//! |---|---|
//! | `DOUBLE_IPU_FAIL=POINT[:N]` | throws at POINT, after N calls that succeed |
//! | `DOUBLE_IPU_THROW_INT=POINT[:N]` | the same, with what is not a `std::exception` |
//! | `DOUBLE_IPU_HANG=POINT[:N]` | never returns; also at `release` |
//! | `DOUBLE_IPU_STALL=main[:N]` | hangs until the session is stopped |
//! | `DOUBLE_IPU_BUSY=1` | no device is free |
//! | `DOUBLE_IPU_REPLICAS=N` | poprt compiles for N replicas |
//! | `DOUBLE_IPU_RETURN_PERIOD=N` | poprt's program returns its last output every Nth device iteration |
//! | `DOUBLE_IPU_EXPORTER=NAME` | poprt writes anchors as `poptorch` or `tensorflow` does |
//! | `DOUBLE_IPU_WEIGHTLESS=1` | poprt omits a weight's data |
//! | `DOUBLE_IPU_FRAMING=foreign` | files are written so that only this SDK reads them |
//!
//! POINT is `acquire`, `session`, `connect`, `load` or `main` (each device iteration); failures also take
//! `compile`, `parse`, `enqueue` and `write`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../ipu/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "include/model_runtime/DeviceManager.hpp",
    "include/model_runtime/ModelRunner.hpp",
    "include/model_runtime/SessionUtils.hpp",
    "include/model_runtime/Tensor.hpp",
    "include/popef/Model.hpp",
    "include/popef/Reader.hpp",
    "include/popef/Types.hpp",
    "include/popef/Writer.hpp",
    "include/poplar/StreamCallback.hpp",
    "model_runtime.cpp",
    "popef.cpp",
    "poprt.py",
    "queues.hpp",
    "rules.hpp",
    "tiles.hpp",
    "tiles.py",
];

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub enum Edition {
    Full,
    /// Declares only the calls that public sources confirm.
    ConfirmedOnly,
    /// Built with AddressSanitizer, as is a shim that is set up against it.
    Sanitized,
    /// Has the headers of an earlier release, such as 32 for SDK 3.2. The others are 3.4.
    Release(u8),
}

/// One test's use of the double. The installation is shared; the logs are its own.
pub struct Sdk {
    pub root: PathBuf,
    /// An empty folder, removed on drop.
    pub scratch: PathBuf,
    edition: Edition,
}

impl Sdk {
    pub fn install() -> Self {
        Self::install_edition(Edition::Full)
    }

    pub fn install_edition(edition: Edition) -> Self {
        static USES: AtomicUsize = AtomicUsize::new(0);
        let root = installed(edition);
        let name = format!("ipu-{}-{}", std::process::id(), USES.fetch_add(1, Ordering::Relaxed));
        let scratch = root.with_file_name(name);
        let _ = fs::remove_dir_all(&scratch);
        fs::create_dir(&scratch).unwrap();
        Self { root, scratch, edition }
    }

    /// What the SDK's enable script would set, and the double's own variables.
    pub fn env(&self) -> Vec<(&'static str, OsString)> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::iter::once(self.root.join("bin")).chain(std::env::split_paths(&path));
        vec![
            ("POPLAR_SDK_ENABLED", self.root.clone().into()),
            ("PATH", std::env::join_paths(path).unwrap()),
            ("CXXFLAGS", flags(self.edition).join(" ").into()),
            ("DOUBLE_IPU_LOG", self.scratch.join("violations").into()),
            ("DOUBLE_IPU_COMPILATIONS", self.scratch.join("compilations").into()),
        ]
    }

    /// The rules broken by processes that had [`env`](Self::env). A leak shows once the process has exited.
    pub fn violations(&self) -> Vec<String> {
        self.log("violations")
    }

    /// The arguments of each run of poprt, as JSON.
    pub fn compilations(&self) -> Vec<String> {
        self.log("compilations")
    }

    /// Runs poprt, with `flags` such as `--input_shape`, and returns the file `name` in the scratch folder.
    pub fn compile(&self, onnx: &Path, name: &str, flags: &[&str], variables: &[(&str, &str)]) -> PathBuf {
        let mut poprt = Command::new(self.root.join("bin/poprt"));
        poprt.arg("-i").arg(onnx).args(flags).args(["--export_popef", "--output_dir"]).arg(&self.scratch);
        succeed(poprt.envs(variables.iter().copied()));
        fs::rename(self.scratch.join("executable.popef"), self.scratch.join(name)).unwrap();
        self.scratch.join(name)
    }

    fn log(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.scratch.join(name)).unwrap_or_default().lines().map(String::from).collect()
    }
}

impl Drop for Sdk {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

fn flags(edition: Edition) -> Vec<&'static str> {
    let sanitizer = (edition == Edition::Sanitized).then_some("-fsanitize=address");
    ["-O0", "-Wall", "-Wextra", "-Werror"].into_iter().chain(sanitizer).collect()
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

fn installed(edition: Edition) -> PathBuf {
    let python = crate::python::interpreter();
    let mut hasher = DefaultHasher::new();
    (FILES, edition, flags(edition), &python).hash(&mut hasher);
    // Cargo tells a library of no temporary folder, but a test program is in `target/debug/deps`.
    let program = std::env::current_exe().unwrap();
    let root =
        program.ancestors().nth(3).unwrap().join(format!("tmp/poplar-double-{:016x}", hasher.finish()));
    fs::create_dir_all(&root).unwrap();
    let lock = File::create(root.join("lock")).unwrap();
    lock.lock().unwrap();
    if !root.join("complete").exists() {
        build(&root, edition, &python);
        File::create(root.join("complete")).unwrap();
    }
    root
}

fn build(root: &Path, edition: Edition, python: &str) {
    let write = |name: &str, content: &str| {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), content).unwrap();
    };
    FILES.iter().for_each(|(name, content)| write(name, content));
    let inferred = u8::from(edition != Edition::ConfirmedOnly);
    let version = if let Edition::Release(version) = edition { version } else { 34 };
    let config = format!("#define DOUBLE_INFERRED {inferred}\n#define DOUBLE_VERSION {version}\n");
    write("include/double_config.hpp", &config);
    for tool in ["poprt", "tiles"] {
        let (script, python) = (format!("bin/{tool}"), python.replace('\'', r"'\''"));
        write(&script, &format!("#!/bin/sh\nexec '{python}' \"${{0%/*}}/../{tool}.py\" \"$@\"\n"));
        fs::set_permissions(root.join(script), fs::Permissions::from_mode(0o755)).unwrap();
    }
    fs::create_dir_all(root.join("lib")).unwrap();
    std::thread::scope(|scope| {
        for name in ["popef", "model_runtime"] {
            let library = format!("lib/lib{name}.so");
            scope.spawn(move || {
                if matches!(edition, Edition::ConfirmedOnly | Edition::Release(_)) {
                    fs::copy(installed(Edition::Full).join(&library), root.join(&library)).unwrap();
                    return;
                }
                let mut compiler = Command::new("g++");
                compiler.current_dir(root).args(["-std=c++17", "-fPIC", "-shared", "-pthread", "-Iinclude"]);
                succeed(compiler.args(flags(edition)).args([&format!("{name}.cpp"), "-o", &library]));
            });
        }
    });
}
