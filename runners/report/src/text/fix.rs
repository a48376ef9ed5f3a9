//! A fix on one screen.

use std::fmt::{self, Display, Formatter};

use accelrig_accuracy::fix::{Figures, FixReport, FrontierPoint, Kept, Method, Remedy};
use accelrig_core::metrics::FAR;
use accelrig_core::names::quoted_list;
use accelrig_core::units::{plural, time};
use accelrig_feeds::text::printable;

use super::AsText;
use super::compare::figure;

const MOST_REGIONS: usize = 8;
const MOST_PREDICTIONS: usize = 4;

/// A relative L2 error.
pub fn error(value: f64) -> String {
    if value >= FAR { "unbounded".into() } else { figure(value) }
}

pub fn share(part: f64) -> String {
    format!("{:.1}%", 100.0 * part)
}

/// The error, the flips, the accuracy and the latency.
pub fn cells(figures: &Figures) -> [String; 4] {
    let Figures { rel_l2, flips, predictions, accuracy, latency_ns, .. } = *figures;
    let flips = (predictions > 0).then(|| format!("{flips} of {predictions}"));
    let accuracy = accuracy.map(|it| format!("{:.2}%", 100.0 * it[1]));
    [Some(error(rel_l2)), flips, accuracy, latency_ns.map(|it| time(it as f64))]
        .map(|it| it.unwrap_or("-".into()))
}

pub fn remedy(kept: &Kept) -> &'static str {
    match kept.remedy {
        Remedy::Unfused => "unfused",
        Remedy::Cpu => "on the CPU",
        _ => "float32",
    }
}

impl AsText<'_, FixReport> {
    pub fn verdict(&self) -> String {
        let (mending, limits) = (&self.mending, self.mending.limits);
        let samples = format!("{}, {} held out", plural(mending.samples, "sample"), mending.held_out);
        match &mending.reason {
            None => format!("MET: {limits}, on {samples}"),
            Some(reason) => {
                format!("NOT MET: {limits}; {}. The best model found was written", printable(reason))
            }
        }
    }

    /// What was done to the model, a sentence each.
    pub fn changes(&self) -> Vec<String> {
        let mending = &self.mending;
        let (nodes, work) = (plural(mending.kept.len(), "node"), share(mending.kept_work));
        let mut lines = vec![match mending.method {
            Method::Convert => format!("Converted to {}, with {nodes} kept in float32", self.precision),
            Method::Restore => format!("Took {nodes} from the reference"),
            _ => format!("Changed {nodes} for the device"),
        }];
        if !mending.unconverted.is_empty() {
            let count = plural(mending.unconverted.len(), "other node");
            lines[0] += &format!(" and {count} left so, such as masks, sizes and subgraphs");
        }
        lines[0] += &format!(": {work} of the products' work");
        lines.extend(
            (!mending.widened.is_empty())
                .then(|| format!("Widened the quantisers of {}", quoted_list(&mending.widened))),
        );
        lines.extend(mending.emulated.then(|| {
            format!(
                "Emulated: {} would compute in float32, so the errors include rounding each tensor to {}",
                self.device, self.precision
            )
        }));
        lines.extend(
            mending.before.accuracy.map(|it| format!("The reference's accuracy is {:.2}%", 100.0 * it[0])),
        );
        lines
    }

    fn write_kept(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let regions = Vec::from_iter(self.mending.kept.chunk_by(|a, b| a.region == b.region));
        if !regions.is_empty() {
            writeln!(f, "\nKept, by effect on the outputs:")?;
        }
        for region in regions.iter().take(MOST_REGIONS) {
            let (first, ops) =
                (&region[0], Vec::from_iter(region.iter().map(|it| it.op.as_str())).join(", "));
            let effect = first.effect.map_or("-".into(), error);
            let reason =
                region.iter().find_map(|it| it.reason.as_ref()).map_or(String::new(), |it| format!(": {it}"));
            writeln!(
                f,
                "  {effect:>9}  {:10}  {}",
                remedy(first),
                printable(&format!("{} ({ops}){reason}", first.node))
            )?;
        }
        match regions.len().saturating_sub(MOST_REGIONS) {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more, which --json lists"),
        }
    }

    fn write_frontier(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let frontier = &self.mending.frontier;
        if frontier.len() < 2 {
            return Ok(());
        }
        writeln!(
            f,
            "\nError against cost, from {}:\n  {:>9}  {:>10}  {:>6}",
            plural(self.mending.trials, "trial"),
            "rel L2",
            "nodes kept",
            "work"
        )?;
        let step = frontier.len().div_ceil(MOST_PREDICTIONS);
        for (_, FrontierPoint { kept, kept_work, rel_l2, measured, .. }) in
            frontier.iter().enumerate().filter(|it| it.1.measured || it.0 % step == step - 1)
        {
            let how = if *measured { "measured" } else { "predicted" };
            writeln!(f, "  {:>9}  {kept:>10}  {:>6}  {how}", error(*rel_l2), share(*kept_work))?;
        }
        Ok(())
    }
}

impl Display for AsText<'_, FixReport> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.verdict())?;
        let titles = ["rel L2", "flips", "accuracy", "latency"].map(String::from);
        let rows =
            [("", titles), ("before", cells(&self.mending.before)), ("after", cells(&self.mending.after))];
        for (title, [error, flips, accuracy, latency]) in rows {
            let accuracy = self.mending.before.accuracy.map_or(String::new(), |_| format!("  {accuracy:>8}"));
            writeln!(f, "  {title:6}  {error:>9}  {flips:>14}{accuracy}  {latency:>9}")?;
        }
        writeln!(f, "Wrote {}\nDevice: {}, {}", printable(&self.output.path), self.device, self.precision)?;
        self.execution.fmt(f)?;
        self.changes().iter().try_for_each(|line| writeln!(f, "{line}"))?;
        self.write_kept(f)?;
        self.write_frontier(f)?;
        if !self.mending.advice.is_empty() {
            writeln!(f, "\nTo lose less when quantising:")?;
        }
        self.mending.advice.iter().try_for_each(|line| writeln!(f, "  {}", printable(line)))
    }
}
