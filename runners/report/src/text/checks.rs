//! The outcomes of checks and gates.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use accelrig_bench::gate::{BaselineVerdict, SloVerdict};
use accelrig_bench::verify::{Check, Failure};
use accelrig_core::names::quoted_list;
use accelrig_core::units::{plural, significant, time};
use accelrig_feeds::text::printable;

use super::AsText;

const MOST_PRINTED: usize = 10;

impl Display for AsText<'_, Check> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Check { compared, failed, .. } = self.0;
        let verdict = if self.passed() { "pass" } else { "FAIL" };
        let runtime = if self.reference == Check::STORED { "" } else { " on ONNX Runtime" };
        writeln!(f, "Reference: {}{runtime}; {}", printable(&self.reference), self.rule)?;
        writeln!(f, "Check: {verdict} ({compared} outputs compared, {failed} failed{})", coverage(self.0))?;
        let printed = &self.failures[..self.failures.len().min(MOST_PRINTED)];
        for Failure { request, sample, output, reason } in printed {
            let sample = sample.as_ref().map_or(String::new(), |name| format!(" ({})", printable(name)));
            writeln!(f, "  request {request}{sample}, output '{}': {reason}", printable(output))?;
        }
        if *failed > printed.len() as u64 {
            writeln!(f, "  and {} more", failed - printed.len() as u64)?;
        }
        if !self.reference_faults.is_empty() {
            writeln!(
                f,
                "  judged by exact results, since the reference runtime is at fault in {}",
                quoted_list(&self.reference_faults)
            )?;
        }
        self.saved
            .iter()
            .try_for_each(|folder| writeln!(f, "  input and both outputs saved in {}", printable(folder)))
    }
}

/// The rest of the verdict's line: how much the verdict rests on, and what it leaves out.
fn coverage(check: &Check) -> String {
    let mut parts = Vec::from_iter(check.samples.map(|count| plural(count, "distinct sample")));
    if !check.missing.is_empty() {
        parts.push(format!("missing from the target: {}", quoted_list(&check.missing)));
    }
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for output in &check.unchecked {
        by_reason.entry(check.why_unchecked(output)).or_default().push(output);
    }
    for (reason, outputs) in by_reason {
        parts.push(format!(
            "{} unchecked, being {}: {}",
            outputs.len(),
            printable(reason),
            quoted_list(outputs)
        ));
    }
    parts.iter().flat_map(|part| ["; ", part]).collect()
}

impl Display for AsText<'_, SloVerdict> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let measured = self.measured_ns.map_or("nothing measured".into(), |it| time(it as f64));
        let is_within = self.measured_ns.is_some_and(|measured| measured <= self.slo.limit_ns);
        match self.met {
            true => write!(f, "Limit {}: met ({measured})", self.slo),
            false if is_within => write!(f, "Limit {}: MISSED ({measured} so far, but saturated)", self.slo),
            false => write!(f, "Limit {}: MISSED ({measured})", self.slo),
        }
    }
}

impl Display for AsText<'_, BaselineVerdict> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let verdict = match self.regressed {
            false => "no slow-down",
            true if self.changes.iter().any(|change| change.regressed) => "SLOWER",
            true if self.inconclusive => {
                "FAILED, since the runs are too noisy to show a slow-down of the tolerance"
            }
            true => "FAILED, since the speeds cannot be compared",
        };
        writeln!(f, "Baseline {}: {verdict} (tolerance {:.1}%)", self.path, 100.0 * self.tolerance)?;
        for change in &self.changes {
            let show =
                |value| if change.figure.contains("_ns") { time(value) } else { significant(value, 4) };
            writeln!(
                f,
                "  {:16}{:>10} -> {:<10} time {:+.1}%, noise {:.1}%{}",
                change.figure,
                show(change.before),
                show(change.after),
                100.0 * change.slowdown,
                100.0 * change.noise,
                if change.regressed { "  SLOWER" } else { "" }
            )?;
        }
        if self.inconclusive {
            writeln!(
                f,
                "  Measure both for longer or on a quieter host, or raise --tolerance above the noise."
            )?;
        }
        Ok(())
    }
}
