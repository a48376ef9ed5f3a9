//! A profile on one screen.

use std::fmt::{self, Display, Formatter};

use accelrig_bench::profile::{GroupChange, Operator, ProfileBaseline, ProfileMethod, ProfileReport, Total};
use accelrig_core::names::quoted_list;
use accelrig_core::units::{plural, significant, time};
use accelrig_feeds::text::printable;

use super::AsText;
use super::compare::figure;
use super::fix::share;

const MOST_ROWS: usize = 12;
const MOST_TOTALS: usize = 6;
const MOST_CHANGES: usize = 6;

/// A heading, and a row's cell.
type Column = (&'static str, fn(&Operator) -> Option<String>);

/// Such as `1.21 G`.
pub fn count(value: f64) -> String {
    match [(1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")].into_iter().find(|it| value >= it.0 * 0.9995)
    {
        Some((unit, prefix)) => significant(value / unit, 3) + prefix,
        None => format!("{value:.0} "),
    }
}

/// What stands beside a row's name.
pub fn remarks(row: &Operator) -> Vec<String> {
    let others = row.nodes.len().saturating_sub(1);
    let remarks = [
        (others > 0, format!("with {}", plural(others, "node"))),
        (row.added, "added by the runtime".into()),
        (row.nodes.is_empty(), "the runtime's own name".into()),
        (row.on_cpu, "on the CPU".into()),
        (row.culprit, "CULPRIT".into()),
    ];
    remarks.into_iter().filter(|it| it.0).map(|it| it.1).collect()
}

pub fn change(before_ns: u64, after_ns: u64) -> String {
    match (before_ns, after_ns) {
        (0, _) => "new".into(),
        (_, 0) => "gone".into(),
        _ => format!("{:+.0}%", 100.0 * (after_ns as f64 / before_ns as f64 - 1.0)),
    }
}

impl AsText<'_, ProfileReport> {
    /// The columns that this profile has.
    pub fn columns(&self) -> Vec<Column> {
        let all: [Column; 8] = [
            ("time", |it| Some(time(it.time_ns as f64))),
            ("spread", |it| {
                let spread = it.quartiles_ns[1].saturating_sub(it.quartiles_ns[0]) as f64;
                Some(format!("±{:.0}%", 50.0 * spread / it.time_ns.max(1) as f64))
            }),
            ("share", |it| Some(share(it.share))),
            ("cycles", |it| it.cycles.map(|it| it.to_string())),
            ("FLOPs", |it| it.flops.filter(|&it| it > 0).map(|it| count(it as f64))),
            ("bytes", |it| it.bytes.filter(|&it| it > 0).map(|it| count(it as f64))),
            ("roofline", |it| it.roofline_share.map(|it| format!("{:.0}%", 100.0 * it))),
            ("error", |it| it.local_error.map(figure)),
        ];
        all.into_iter().filter(|(_, cell)| self.operators.iter().any(|it| cell(it).is_some())).collect()
    }

    /// How the figures came about, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        let sum = time(self.operators.iter().map(|it| it.time_ns as f64).sum());
        let method = match (self.method, self.overhead) {
            (ProfileMethod::Profiler, Some(overhead)) => format!(
                "From the runtime's profiler, which changes a run's time by {:+.1}%; the rows add up to {sum}, and {} of the faster kind of run is unattributed",
                100.0 * overhead,
                share(self.unattributed_share)
            ),
            _ => format!(
                "ESTIMATE: {} of the graph ran alone, with the times scaled to the whole",
                plural(self.operators.len(), "part")
            ),
        };
        let removed = (self.removed_ns > 0).then(|| {
            format!("Each kernel's time is given without the profiler's {}", time(self.removed_ns as f64))
        });
        let peak = self
            .peak
            .map(|it| format!("Peak: {}FLOP/s and {}B/s", count(it.flops_per_s), count(it.bytes_per_s)));
        [method].into_iter().chain(removed).chain(peak).collect()
    }

    pub fn check_verdict(&self) -> Option<String> {
        let culprits = Vec::from_iter(self.operators.iter().filter(|it| it.culprit).map(|it| &it.name));
        let place =
            if culprits.is_empty() { String::new() } else { format!(" in {}", quoted_list(culprits)) };
        Some(match self.check_passed? {
            true => "Check: pass".into(),
            false => format!(
                "Check: FAIL{place}; for the reason, run compare MODEL MODEL with the same device flags"
            ),
        })
    }

    pub fn baseline_verdict(&self, baseline: &ProfileBaseline) -> String {
        let slower = baseline.groups.iter().filter(|it| it.regressed).count();
        let verdict = match (baseline.total_regressed, slower) {
            (false, 0) => "pass".into(),
            (true, 0) => "FAIL, slower as a whole".into(),
            (_, count) => format!("FAIL, {} slower", plural(count, "group")),
        };
        let [before, after] = [baseline.total_ns, self.total_ns];
        let differences = match &baseline.differences[..] {
            [] => String::new(),
            all => format!("; they differ in {}", all.join(", ")),
        };
        format!(
            "Baseline {}: {verdict}; {} to {} ({}){differences}",
            baseline.path,
            time(before as f64),
            time(after as f64),
            change(before, after)
        )
    }

    /// The outermost scopes of which none holds most of the time.
    fn main_scopes(&self) -> Vec<&Total> {
        let is_inside = |inner: &Total, outer: &Total| {
            inner.name.strip_prefix(&outer.name).is_some_and(|rest| rest.starts_with(['/', '.']))
        };
        let is_divided =
            |scope: &Total| scope.share > 0.6 && self.by_scope.iter().any(|it| is_inside(it, scope));
        let mut chosen = Vec::<&Total>::new();
        for scope in self.by_scope.iter().filter(|it| !is_divided(it)) {
            if chosen.len() < MOST_TOTALS && !chosen.iter().any(|it| is_inside(scope, it)) {
                chosen.push(scope);
            }
        }
        chosen
    }
}

impl Display for AsText<'_, ProfileReport> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [low, high] = self.total_quartiles_ns.map(|it| time(it as f64));
        writeln!(f, "Device: {} (runtime: {}), {}", self.device, self.versions.runtime, self.precision)?;
        self.execution.fmt(f)?;
        let runs = plural(self.runs, "run");
        writeln!(f, "Service time: {} (quartiles {low} and {high}); {runs}", time(self.total_ns as f64))?;
        self.notes().iter().chain(&self.check_verdict()).try_for_each(|line| writeln!(f, "{line}"))?;
        let columns = self.columns();
        writeln!(f, "\n{}  node", String::from_iter(columns.iter().map(|it| format!("{:>9}", it.0))))?;
        let shown = Vec::from_iter(
            self.operators
                .iter()
                .enumerate()
                .filter(|it| it.0 < MOST_ROWS || it.1.culprit)
                .take(2 * MOST_ROWS),
        );
        for (_, row) in &shown {
            let cells =
                String::from_iter(columns.iter().map(|it| format!("{:>9}", it.1(row).unwrap_or("-".into()))));
            let remarks = [vec![row.op.clone()], remarks(row)].concat().join(", ");
            writeln!(f, "{cells}  {}", printable(&format!("{} ({remarks})", row.name)))?;
        }
        if self.operators.len() > shown.len() {
            writeln!(f, "  and {} more, which --json and --csv list", self.operators.len() - shown.len())?;
        }
        writeln!(f)?;
        for (title, totals) in
            [("type", self.by_op.iter().take(MOST_TOTALS).collect()), ("scope", self.main_scopes())]
        {
            let totals = Vec::from_iter(totals.iter().map(|it| format!("{} {}", it.name, share(it.share))));
            if !totals.is_empty() {
                writeln!(f, "By {title}: {}", printable(&totals.join(", ")))?;
            }
        }
        let Some(baseline) = &self.baseline else { return Ok(()) };
        writeln!(f, "\n{}", printable(&self.baseline_verdict(baseline)))?;
        for GroupChange { name, before_ns, after_ns, regressed, .. } in
            baseline.groups.iter().take(MOST_CHANGES)
        {
            let [before, after] = [before_ns, after_ns].map(|&it| time(it as f64));
            let (change, mark) = (change(*before_ns, *after_ns), if *regressed { "SLOWER" } else { "" });
            writeln!(f, "{before:>9}{after:>9}{change:>9}{mark:>8}  {}", printable(name))?;
        }
        Ok(())
    }
}
