//! A benchmark's result on the terminal.

use std::fmt::{self, Display, Formatter};

use accelrig_bench::confidence::{Bounds, PERCENTILES};
use accelrig_bench::measure::Distribution;
use accelrig_bench::result::{BenchReport, OpenLoop, StageMeans, Times};
use accelrig_core::units::{mebibytes, plural, significant, time};

use super::AsText;

const HISTOGRAM_ROWS: u32 = 8;
const BAR_WIDTH: u64 = 40;

pub fn padding(share: f64) -> String {
    format!("Padding: {:.1}% of the elements that were run", 100.0 * share)
}

impl Display for AsText<'_, BenchReport> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_setting(f)?;
        if self.throughput.requests == 0 {
            writeln!(f, "INCOMPLETE: no request was measured")?;
            return self.write_verdicts(f);
        }
        writeln!(f)?;
        self.write_times(f)?;
        writeln!(f)?;
        write_histogram(f, &self.histograms.latency)?;
        writeln!(f)?;
        self.write_parts(f)?;
        self.write_verdicts(f)?;
        self.write_totals(f)
    }
}

impl AsText<'_, BenchReport> {
    fn write_setting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(rank) = &self.sharing.rank {
            writeln!(f, "Rank: {} of {}", rank.index, rank.size)?;
        }
        let hardware = self.setup.hardware.as_ref().map_or(String::new(), |name| format!(" on {name}"));
        writeln!(f, "Device: {} (runtime: {}{hardware})", self.setup.device, self.setup.versions.runtime)?;
        self.setup.execution.fmt(f)?;
        writeln!(
            f,
            "Precision: {}{}",
            self.setup.precision,
            if self.setup.quantised { ", with quantised operators" } else { "" }
        )?;
        writeln!(
            f,
            "Feeding: {}, by {}; {} of {}, {} in flight",
            self.setup.feeding.name(),
            if self.setup.fed_by == "runtime" { "the runtime" } else { "the worker adapter" },
            plural(self.setup.streams, "stream"),
            self.setup.threads.map_or("default threads".into(), |threads| plural(threads, "thread")),
            self.setup.inflight,
        )?;
        let temperature = match (self.startup.cold_load_s, self.startup.cached_load_s) {
            (Some(cold), Some(_)) => format!(" from the cache ({} cold)", time(cold * 1e9)),
            (Some(_), None) => " cold, with compiling".into(),
            (None, _) => String::new(),
        };
        writeln!(f, "Load time: {}{temperature}", time(self.startup.load_s * 1e9))?;
        if let Some(first) = self.startup.first_request_ns {
            let counted = match self.setup.warmup {
                0 => "counted, with no warm-up".into(),
                count => format!("warm-up of {}, not counted", plural(count, "request")),
            };
            writeln!(f, "First request: {} ({counted})", time(first as f64))?;
        }
        self.startup
            .peak_memory_bytes
            .map_or(Ok(()), |bytes| writeln!(f, "Peak memory: {}", mebibytes(bytes)))
    }

    fn write_times(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mark = |name| if self.is_unsupported(name) { "*" } else { "" };
        let percentiles = PERCENTILES.map(|(name, quantile)| format!("p{}{}", quantile * 100.0, mark(name)));
        let mut row = |title: &str, cells: &[String]| {
            writeln!(f, "{title:8}{}", cells.iter().map(|cell| format!("{cell:>10}")).collect::<String>())
        };
        row("", &[&["min".into(), "mean".into()], &percentiles[..], &["max".into()]].concat())?;
        for (title, times) in [
            ("latency", &self.latency.latency_ns),
            ("waiting", &self.latency.waiting_ns),
            ("service", &self.latency.service_ns),
        ] {
            let Times { min, mean, p50, p90, p99, p999, max, .. } = *times;
            let cells = [min, Some(mean.round() as u64), p50, p90, p99, p999, max];
            row(title, &cells.map(|cell| time(cell.unwrap_or_default() as f64)))?;
        }
        let bounds = PERCENTILES.map(|(name, _)| self.latency.latency_bounds_ns.get(name).copied().flatten());
        if bounds.iter().any(Option::is_some) {
            for (title, is_high) in [("latency at least", false), ("latency at most", true)] {
                let cell = |it: Bounds| time(if is_high { it.high } else { it.low } as f64);
                let cells = bounds.map(|it| format!("{:>10}", it.map_or("-".into(), cell))).concat();
                writeln!(f, "{title:28}{cells}  (99% sure)")?;
            }
        }
        if !self.latency.unsupported_percentiles.is_empty() {
            writeln!(f, "* unsupported by only {}", plural(self.throughput.requests, "request"))?;
        }
        self.latency.stages_ns.map_or(Ok(()), |stages| writeln!(f, "{}", AsText(&stages)))
    }

    fn write_parts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, part) in self.sharing.parts.iter().enumerate() {
            let [p50, p99] = [part.latency.latency_ns.p50, part.latency.latency_ns.p99]
                .map(|it| time(it.unwrap_or(0) as f64));
            let (requests, rate) =
                (plural(part.throughput.requests, "request"), significant(part.throughput.items_per_sec, 4));
            let verdict = if part.passed() { "" } else { "; FAILED a check" };
            writeln!(
                f,
                "{}: {requests}, {rate} items a second, p50 {p50}, p99 {p99}{verdict}",
                part.title(index)
            )?;
        }
        self.sharing.overlap_s.map_or(Ok(()), |overlap| {
            writeln!(f, "Throughput covers the {} in which all of them ran", time(overlap * 1e9))
        })
    }

    fn write_verdicts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.checks.check.iter().chain(&self.checks.verify).try_for_each(|check| AsText(check).fmt(f))?;
        self.checks.slo.iter().try_for_each(|slo| writeln!(f, "{}", AsText(slo)))?;
        self.checks.baseline.iter().try_for_each(|baseline| AsText(baseline).fmt(f))
    }

    fn write_totals(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.open_loop.iter().try_for_each(|load| AsText(load).fmt(f))?;
        if let Some(batching) = &self.throughput.batching {
            let (count, mean) = (batching.batches, significant(batching.mean_items, 3));
            writeln!(f, "Batches: {count}, with {mean} of {} items on average", self.setup.batch)?;
        }
        if self.throughput.batching.is_some() || self.throughput.padding_share > 0.0 {
            writeln!(f, "{}", padding(self.throughput.padding_share))?;
        }
        if !self.latency.overhead_ns.is_nan() {
            let share =
                100.0 * self.latency.overhead_ns / (self.latency.overhead_ns + self.latency.service_ns.mean);
            let overhead = time(self.latency.overhead_ns);
            writeln!(f, "Harness overhead: {overhead} a request ({share:.1}% of the device's time)")?;
        }
        if let Some(settling) = &self.steadiness.until_stable {
            let (verdict, covered) =
                if settling.stable { ("stable", "the last 3") } else { ("unstable", "all") };
            writeln!(f, "Windows: {verdict} after {}; the figures cover {covered}", settling.windows.len())?;
        }
        let rates = self.steadiness.window_requests_per_sec.iter().copied();
        let verdict = if self.steadiness.unstable { " (unstable)" } else { "" };
        if let Some((slowest, fastest)) = rates.clone().reduce(f64::min).zip(rates.clone().reduce(f64::max)) {
            let (slowest, fastest) = (significant(slowest, 3), significant(fastest, 3));
            writeln!(
                f,
                "Spread: {slowest} to {fastest} requests a second over {} windows{verdict}",
                rates.len()
            )?;
        } else if self.steadiness.unstable {
            writeln!(f, "Spread: see the service times{verdict}")?;
        }
        if let Some(accuracy) = &self.checks.accuracy {
            let top5 = accuracy.top5_correct.filter(|_| accuracy.has_over_five_classes());
            for (rank, correct) in [(1, Some(accuracy.top1_correct)), (5, top5)] {
                let Some(correct) = correct else { continue };
                let percent = 100.0 * correct as f64 / accuracy.items as f64;
                writeln!(f, "Top-{rank} accuracy: {percent:.2}% ({correct} of {})", accuracy.items)?;
            }
        }
        if !self.throughput.complete {
            writeln!(
                f,
                "INCOMPLETE: the run ended early ({} failed); these are the figures so far",
                self.throughput.failed
            )?;
        }
        if self.setup.execution.simulated {
            writeln!(f, "SIMULATED: these are the simulator's times, not the device's")?;
        }
        // Where batches differ in size, the mean keeps the equation true.
        let batch = match self.throughput.items.is_multiple_of(self.throughput.requests) {
            true => (self.throughput.items / self.throughput.requests).to_string(),
            false => significant(self.throughput.items as f64 / self.throughput.requests as f64, 6),
        };
        writeln!(f, "Total elapsed time in seconds: {} sec", significant(self.throughput.elapsed_s, 6))?;
        writeln!(
            f,
            "Processed batch({batch}) * iterations({}) = {}",
            self.throughput.requests, self.throughput.items
        )?;
        writeln!(f, "{} items / sec", significant(self.throughput.items_per_sec, 6))
    }
}

/// Rows grow by a constant factor from the minimum to p99, and a last row holds the tail.
fn write_histogram(f: &mut Formatter<'_>, latency: &Distribution) -> fmt::Result {
    let (low, high) = (latency.min.max(1) as f64, latency.quantile(0.99).max(1) as f64);
    let edge = |row| (low * (high / low).powf(f64::from(row) / f64::from(HISTOGRAM_ROWS - 1))).round() as u64;
    let mut edges: Vec<_> = (1..HISTOGRAM_ROWS).map(edge).chain([latency.max]).collect();
    edges.reverse();
    edges.dedup_by_key(|edge| time(*edge as f64));
    edges.reverse();
    let totals: Vec<_> = edges.iter().map(|&edge| latency.histogram.count_between(0, edge)).collect();
    let counts: Vec<_> =
        totals.iter().zip([0].iter().chain(&totals)).map(|(total, earlier)| total - earlier).collect();
    let tallest = counts.iter().copied().max().unwrap_or(1).max(1);
    for (edge, count) in edges.iter().zip(counts) {
        let bar = "#".repeat((count * BAR_WIDTH).div_ceil(tallest) as usize);
        writeln!(f, "  <= {:>8} |{bar:width$}| {count}", time(*edge as f64), width = BAR_WIDTH as usize)?;
    }
    Ok(())
}

impl Display for AsText<'_, OpenLoop> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [offered, achieved] = [self.offered_rate, self.achieved_rate].map(|rate| significant(rate, 4));
        let verdict = if self.saturated { " (saturated)" } else { "" };
        writeln!(
            f,
            "Load: {} arrivals, {offered} requests a second offered, {achieved} achieved",
            self.arrivals
        )?;
        writeln!(f, "Utilisation: {:.0}%{verdict}", 100.0 * self.utilisation)?;
        let late = &self.generator_late_ns;
        let [p99, max] = [late.p99, late.max].map(|it| time(it.unwrap_or_default() as f64));
        writeln!(f, "Generator lateness: p99 {p99}, max {max}")
    }
}

impl Display for AsText<'_, StageMeans> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [copy_in, compute, copy_out] = [self.copy_in, self.compute, self.copy_out].map(time);
        write!(f, "Mean stages: copy in {copy_in}, compute {compute}, copy out {copy_out}")
    }
}
