//! Whether a run is slower than an earlier one, beyond both the noise and the tolerance.

use std::path::Path;

use accelrig_core::document::SCHEMA;
use accelrig_feeds::{Error, Result, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::confidence::student_t;

/// Where these differ, a change of speed may not be the code's or the device's doing.
const SETTINGS: [(&str, &str); 12] = [
    ("model", "/model/sha256"),
    ("device", "/device"),
    ("hardware", "/hardware"),
    ("runtime", "/versions/runtime"),
    ("precision", "/precision"),
    ("feeding", "/feeding"),
    ("streams", "/streams"),
    ("threads", "/threads"),
    ("inflight", "/inflight"),
    ("inputs", "/inputs"),
    ("arrivals", "/open_loop/arrivals"),
    ("rate", "/open_loop/offered_rate"),
];

/// Twice the time. No noise excuses more than this.
const GROSS_SLOWDOWN: f64 = 1.0;

/// Kept as JSON, so that a result with only the contract's keys will do.
pub struct Baseline {
    path: String,
    result: Value,
    tolerance: f64,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BaselineVerdict {
    pub path: String,
    pub tolerance: f64,
    /// Whether the gate fails.
    pub regressed: bool,
    /// It fails only because the runs are too noisy to rule out a slow-down of the tolerance.
    #[serde(default)]
    pub inconclusive: bool,
    pub changes: Vec<Change>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub figure: String,
    pub before: f64,
    pub after: f64,
    /// How much more time it takes now, as a fraction. Negative if it is faster.
    pub slowdown: f64,
    /// The slow-down that chance alone can explain.
    pub noise: f64,
    pub regressed: bool,
}

/// The JSON of a benchmark's result.
pub fn read_result(path: &Path) -> Result<Value> {
    let refusal =
        |cause: String| Error::in_file(path, cause).advice("name a file that a benchmark's --json wrote");
    let result: Value =
        serde_json::from_str(&text::read(path)?).map_err(|cause| refusal(format!("is not JSON: {cause}")))?;
    let (kind, schema) = (&result["kind"], &result["schema"]);
    // Some tools write every number with a point.
    match schema.as_f64().map(|number| number.ceil() as u64) {
        Some(newer) if newer > SCHEMA => Err(Error::too_new("schema", newer, SCHEMA).context(path.display())),
        Some(1..) if kind == "bench" => Ok(result),
        _ => Err(refusal(format!("its kind is {kind} and its schema {schema}, not \"bench\" and {SCHEMA}"))),
    }
}

fn positive(result: &Value, pointer: &str) -> Option<f64> {
    result.pointer(pointer)?.as_f64().filter(|value| *value > 0.0)
}

/// The margin of error of a result's speed, as a fraction.
pub fn speed_noise(result: &Value) -> f64 {
    if let Some(parts) = result["parts"].as_array() {
        return parts.iter().map(speed_noise).fold(0.0, f64::max);
    }
    let windows = result["window_requests_per_sec"].as_array().filter(|_| result["open_loop"].is_null());
    let rates: Vec<_> = windows.into_iter().flatten().filter_map(Value::as_f64).collect();
    let (count, mean) = (rates.len() as f64, rates.iter().sum::<f64>() / rates.len() as f64);
    if rates.len() >= 3 && mean > 0.0 {
        let variance = rates.iter().map(|rate| (rate - mean).powi(2)).sum::<f64>() / (count - 1.0);
        return student_t(rates.len() - 1) * (variance / count).sqrt() / mean;
    }
    // Without windows, the spread of single requests stands in, and counts as at most ten samples' worth.
    let service = |key| positive(result, &format!("/service_ns/{key}"));
    let spread = || Some((service("p90")? - service("min")?).max(0.0) / service("mean")?);
    let requests = positive(result, "/requests").unwrap_or(1.0);
    // One stall is in no percentile, but may be most of the time.
    let stall = || {
        let excess = (service("max")? - service("p50")?).max(0.0) / requests;
        Some(excess / (service("mean")? - excess).max(service("min")?))
    };
    (spread().unwrap_or(0.0) * (10.0 / requests.min(10.0)).sqrt() / 3.0).max(stall().unwrap_or(0.0))
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    NoSlower,
    Slower,
    TooNoisy,
}

/// `typical` is the slow-down of the median service time, which a baseline's stalls do not flatter.
fn judge_speed(slowdown: f64, typical: f64, noise: f64, tolerance: f64) -> Verdict {
    let at_worst = typical.max((1.0 + slowdown) * (1.0 + noise) - 1.0);
    if slowdown > noise.min(GROSS_SLOWDOWN).max(tolerance) {
        Verdict::Slower
    } else if noise > tolerance && at_worst > tolerance {
        Verdict::TooNoisy
    } else {
        Verdict::NoSlower
    }
}

impl Baseline {
    pub fn read(path: &Path, tolerance: f64) -> Result<Self> {
        let result = read_result(path).map_err(|error| error.context("--baseline"))?;
        if result["complete"] == false || positive(&result, "/items_per_sec").is_none() {
            let cause = "holds no throughput of a finished run; measure the baseline again";
            return Err(Error::in_file(path, cause).context("--baseline"));
        }
        Ok(Self { path: path.display().to_string(), result, tolerance })
    }

    /// `after` is the new result. Adds a warning for each setting that differs.
    pub fn compare(&self, after: &Value, warnings: &mut Vec<String>) -> BaselineVerdict {
        let (before, tolerance) = (&self.result, self.tolerance);
        for (name, pointer) in SETTINGS {
            let [then, now] = [before, after].map(|result| result.pointer(pointer).unwrap_or(&Value::Null));
            // A stored result may not know how many threads its runtime chose.
            let is_unknown = name == "threads" && then.is_null();
            if then != now && !is_unknown && then.as_f64().is_none_or(|number| now.as_f64() != Some(number)) {
                warnings.push(format!("the baseline differs in {name}: {then} then, {now} now"));
            }
        }
        // A result that was stored without these keys cannot differ in them.
        for key in ["simulated", "nodes_on_cpu", "provider_options"] {
            if let Some(then) = before.get(key).filter(|then| **then != after[key]) {
                warnings.push(format!("the baseline differs in {key}: {then} then, {} now", after[key]));
            }
        }
        let [then, now] = [before, after].map(|result| result["parts"].as_array().map_or(1, Vec::len).max(1));
        if then != now {
            warnings.push(format!("the baseline differs in devices or ranks: {then} then, {now} now"));
        }
        let change = |pointer: &str, noise: f64| {
            let (then, now) = (positive(before, pointer)?, positive(after, pointer)?);
            let slowdown = if pointer == "/items_per_sec" { then / now } else { now / then } - 1.0;
            let (figure, regressed) = (pointer[1..].replace('/', "."), slowdown > noise.max(tolerance));
            Some(Change { figure, before: then, after: now, slowdown, noise, regressed })
        };
        // In an open loop the schedule sets the throughput.
        let is_open = [before, after].map(|result| !result["open_loop"].is_null());
        let speed = if is_open.contains(&true) { "/service_ns/mean" } else { "/items_per_sec" };
        let mut speed = change(speed, speed_noise(before).hypot(speed_noise(after)));
        let typical = change("/service_ns/p50", 0.0).map_or(0.0, |it| it.slowdown);
        let verdict = speed.as_ref().map(|it| judge_speed(it.slowdown, typical, it.noise, tolerance));
        speed.iter_mut().for_each(|it| it.regressed = verdict == Some(Verdict::Slower));
        let percentiles =
            ["p50", "p90", "p99"].into_iter().filter(|_| is_open[0] == is_open[1]).filter_map(|name| {
                let bound = |result, side| positive(result, &format!("/latency_bounds_ns/{name}/{side}"));
                let pointer = format!("/latency_ns/{name}");
                // A slow-down this large is where the two intervals stop overlapping.
                let upward = bound(before, "high")? / positive(before, &pointer)?;
                change(&pointer, upward * positive(after, &pointer)? / bound(after, "low")? - 1.0)
            });
        let changes: Vec<_> = speed.into_iter().chain(percentiles).collect();
        let is_slower = changes.iter().any(|change| change.regressed);
        // Nothing compared is no pass.
        let regressed = is_slower || verdict != Some(Verdict::NoSlower);
        let inconclusive = !is_slower && verdict == Some(Verdict::TooNoisy);
        BaselineVerdict { path: self.path.clone(), tolerance, regressed, inconclusive, changes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_that_is_known_to_be_no_slower_passes() {
        use Verdict::*;
        for (slowdown, noise, verdict) in [
            (0.04, 0.03, NoSlower),
            (0.06, 0.03, Slower),
            (0.0, 0.06, TooNoisy),
            (0.3, 0.4, TooNoisy),
            (0.5, 0.4, Slower),
            (-0.3, 0.4, NoSlower),
            (5.0, 8.0, Slower),
        ] {
            assert!(judge_speed(slowdown, 0.0, noise, 0.05) == verdict, "{slowdown} with noise {noise}");
        }
        assert!(judge_speed(5.0, 0.0, 0.1, 6.0) == NoSlower);
        assert!(judge_speed(-0.7, 0.5, 0.9, 0.05) == TooNoisy);
    }

    #[test]
    fn one_stall_counts_as_noise() {
        let service = serde_json::json!({"min": 2, "p50": 2, "p90": 2, "mean": 12, "max": 1002});
        assert_eq!(speed_noise(&serde_json::json!({"requests": 100, "service_ns": service})), 5.0);
    }
}
