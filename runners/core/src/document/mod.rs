//! What every result holds, and the JSON around it.

mod execution;

use std::path::{Path, PathBuf};

use accelrig_feeds::{AtomicFile, Error, Result};
use serde::{Deserialize, Deserializer, Serialize};

use crate::Context;
pub use execution::{Execution, SIMULATED};

/// The version of every kind of JSON file. Added keys do not change it.
pub const SCHEMA: u64 = 1;
/// Each needs a stored file that later releases must read.
const KINDS: [&str; 10] =
    ["bench", "capacity", "compare", "compile", "devices", "dump", "fix", "profile", "self-test", "unpacked"];

/// Where a job's result is saved. The job checks these paths before it does any work.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ResultFiles {
    pub json: Option<PathBuf>,
    /// A page that needs no network.
    pub html: Option<PathBuf>,
}

impl ResultFiles {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.json.iter().chain(&self.html)
    }
}

/// The command and the machine that made a result.
#[derive(Clone, Serialize, Deserialize)]
pub struct Provenance {
    #[serde(default)]
    pub command: Vec<String>,
    pub host: Option<Host>,
    /// When the job ended. Manifests have none, and nor have the results of earlier releases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_unix_s: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    #[serde(default)]
    pub os: String,
    #[serde(default)]
    pub architecture: String,
    pub cpu: Option<String>,
    pub cores: Option<usize>,
}

impl Host {
    fn this() -> Self {
        let system = rustix::system::uname();
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let cpu = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        Self {
            name: system.nodename().to_string_lossy().into_owned(),
            os: format!("{} {}", system.sysname().to_string_lossy(), system.release().to_string_lossy()),
            architecture: std::env::consts::ARCH.into(),
            cpu: cpu.map(|(_, name)| name.trim().to_owned()),
            cores: std::thread::available_parallelism().map(usize::from).ok(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Versions {
    pub accelrig: String,
    pub runtime: String,
}

impl Versions {
    pub fn with_runtime(runtime: impl Into<String>) -> Self {
        Self { accelrig: env!("CARGO_PKG_VERSION").into(), runtime: runtime.into() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ModelId {
    pub path: String,
    pub sha256: String,
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    schema: u64,
    kind: &'a str,
    #[serde(flatten)]
    provenance: &'a Provenance,
    #[serde(flatten)]
    content: &'a T,
}

impl Provenance {
    pub fn of(context: &Context) -> Self {
        Self { command: context.command().to_vec(), host: Some(Host::this()), created_unix_s: None }
    }

    pub fn to_json(&self, kind: &str, content: &impl Serialize) -> Result<String> {
        debug_assert!(KINDS.contains(&kind), "add '{kind}' to KINDS");
        let envelope = Envelope { schema: SCHEMA, kind, provenance: self, content };
        Ok(serde_json::to_string_pretty(&envelope).map_err(Error::system)? + "\n")
    }

    /// Leaves the commit to the caller.
    pub fn json_file(&self, path: &Path, kind: &str, content: &impl Serialize) -> Result<AtomicFile> {
        let json = self.to_json(kind, content).map_err(|cause| Error::writing(path, cause))?;
        AtomicFile::holding(path, json.as_bytes())
    }
}

/// JSON has no NaN or infinity, and holds null in their place.
pub fn nan_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::NAN))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn every_kind_has_a_stored_file() {
        for kind in super::KINDS {
            let mut search = Command::new("grep");
            search.args(["-rqx", &format!("  \"kind\": \"{kind}\","), "../tests/stored"]);
            assert!(search.status().unwrap().success(), "tests/stored has no file of kind '{kind}'");
        }
    }
}
