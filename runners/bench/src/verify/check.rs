//! The result of `--check` or `--verify`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    #[default]
    Fail,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    pub verdict: Verdict,
    pub reference: String,
    pub rule: String,
    /// One for each output of each request.
    pub compared: u64,
    pub failed: u64,
    /// Outputs that depend on a random operator.
    pub unchecked: Vec<String>,
    /// The first few.
    pub failures: Vec<Failure>,
    /// Folders that hold a failed request's input and both outputs.
    pub saved: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    pub request: u64,
    pub output: String,
    pub reason: String,
}

impl Check {
    pub const MOST_LISTED: usize = 100;

    pub fn concluded(self) -> Self {
        Self {
            verdict: if self.compared > 0 && self.failed == 0 { Verdict::Pass } else { Verdict::Fail },
            ..self
        }
    }

    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Pass
    }

    pub fn add(&mut self, other: &Self) {
        self.compared = self.compared.saturating_add(other.compared);
        self.failed = self.failed.saturating_add(other.failed);
        self.failures.extend_from_slice(&other.failures);
        self.failures.truncate(Self::MOST_LISTED);
        self.saved.extend_from_slice(&other.saved);
        if !self.rule.contains(&other.rule) {
            self.rule += &format!("; elsewhere {}", other.rule);
        }
        if !other.passed() {
            self.verdict = Verdict::Fail;
        }
    }
}
