//! The result of `--check` or `--verify`.

use std::collections::BTreeMap;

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
    /// One for each output of each request, the unchecked ones aside.
    pub compared: u64,
    pub failed: u64,
    /// For `--verify`: how many distinct inputs the requests had.
    #[serde(default)]
    pub samples: Option<u64>,
    /// Outputs that could not be judged, or that say nothing of the device.
    pub unchecked: Vec<String>,
    /// Why, by output.
    #[serde(default)]
    pub unchecked_reasons: BTreeMap<String, String>,
    /// Outputs that the reference has and the target lacks. They fail the check.
    #[serde(default)]
    pub missing: Vec<String>,
    /// The nodes that the reference runtime gets wrong. The outputs were judged against their exact results.
    #[serde(default)]
    pub reference_faults: Vec<String>,
    /// The first few.
    pub failures: Vec<Failure>,
    /// Folders that hold a failed request's input and both outputs.
    pub saved: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    pub request: u64,
    /// Its name, where the feed has a file or a folder for each sample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<String>,
    pub output: String,
    pub reason: String,
}

impl Check {
    pub const MOST_LISTED: usize = 100;

    /// The `reference` of a check against the outputs that came with the samples.
    pub const STORED: &str = "the samples' expected outputs";

    pub(crate) const RANDOM: &str = "downstream of a random operator";

    pub fn concluded(self) -> Self {
        let passes = self.compared > 0 && self.failed == 0 && self.missing.is_empty();
        Self { verdict: if passes { Verdict::Pass } else { Verdict::Fail }, ..self }
    }

    pub(crate) fn leave_unchecked(&mut self, output: &str, reason: &str) {
        if !self.unchecked.iter().any(|name| name == output) {
            self.unchecked.push(output.into());
        }
        self.unchecked_reasons.insert(output.into(), reason.into());
    }

    /// A stored result may have no reasons. Randomness was then the only one.
    pub fn why_unchecked(&self, output: &str) -> &str {
        self.unchecked_reasons.get(output).map_or(Self::RANDOM, String::as_str)
    }

    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Pass
    }

    pub fn add(&mut self, other: &Self) {
        self.compared = self.compared.saturating_add(other.compared);
        self.failed = self.failed.saturating_add(other.failed);
        // Devices and ranks share one pool, and go through it in one order.
        self.samples = self.samples.max(other.samples);
        other.unchecked.iter().for_each(|output| self.leave_unchecked(output, other.why_unchecked(output)));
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
