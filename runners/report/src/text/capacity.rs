//! A capacity search on the terminal.

use std::fmt::{self, Display, Formatter};

use accelrig_bench::capacity::{CONFIDENCE, Fleet, Probe};
use accelrig_bench::jobs::{Answer, Candidate, CapacityReport, ProbeRow};
use accelrig_core::units::{plural, significant, time};

use super::AsText;
use super::bench::padding;

/// How much of a trace the answer rests on.
pub fn trace_use(replayed: f64, is_capped: bool) -> String {
    // Rounding must not make it the whole.
    let percent = (1e4 * replayed).floor() / 100.0;
    let cap = if is_capped { ", and its bursts cap the rate" } else { "" };
    format!("{percent}% of its arrivals were replayed on the device; all of it was simulated{cap}")
}

/// The simulation's rate, and how far the trials bear it out.
pub fn prediction(answer: &Answer) -> Option<String> {
    let caveat = if answer.prediction_omits_stalls { ", and only if the stalls stop" } else { "" };
    let mut text = format!(
        "{} items / sec by simulation, with no margin{caveat}",
        significant(answer.predicted_rate?, 4)
    );
    if let Some(it) = answer.agreement {
        text += &it
            .confirmed_share
            .map_or(String::new(), |share| format!("; {:.0}% of that is confirmed", 100.0 * share));
        let [measured, simulated] = [it.late_measured, it.late_simulated].map(|share| 100.0 * share);
        text += &format!(
            ". Of {} tried, {measured:.2}% were late, and {simulated:.2}% in simulation",
            plural(it.arrivals, "arrival")
        );
    }
    Some(text)
}

pub fn fleet(fleet: Fleet) -> String {
    let [shared, spread] = [fleet.shared_queue, fleet.random_spread]
        .map(|it| it.map_or("no number is enough".into(), |count| count.to_string()));
    format!("{shared} behind one queue, {spread} with requests spread at random")
}

impl Display for AsText<'_, CapacityReport> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Device: {} (runtime: {}), {}", self.device, self.versions.runtime, self.precision)?;
        self.execution.fmt(f)?;
        write!(f, "Limit: {} under {} arrivals", self.slo, self.arrivals)?;
        match self.max_batch_delay_ns {
            Some(delay) => writeln!(f, " of single items, batched for up to {}", time(delay as f64))?,
            None => writeln!(f, " of whole batches")?,
        }
        writeln!(f, "\nSettings, in items a second\n{:>12}{:>12}{:>10}", "peak", "predicted", "service")?;
        for Candidate { tuning, peak_rate, service_ns, estimated_rate, .. } in &self.settings {
            let estimate = estimated_rate.map_or("none".into(), |rate| significant(rate, 4));
            writeln!(
                f,
                "{:>12}{estimate:>12}{:>10}  {tuning}",
                significant(*peak_rate, 4),
                time(*service_ns as f64)
            )?;
        }
        if !self.frontier.is_empty() {
            let probes = plural(self.probes.len(), "probe");
            writeln!(f, "\nFrontier, from {probes}\n{:>12}{:>12}", "items / sec", self.slo.name())?;
        }
        for ProbeRow { tuning, probe: Probe { rate, latency_ns, held, .. }, .. } in &self.frontier {
            let mark = if *held { "" } else { "over" };
            writeln!(f, "{:>12}{:>12}{mark:>10}  {tuning}", significant(*rate, 4), time(*latency_ns as f64))?;
        }
        writeln!(f)?;
        self.verify.iter().try_for_each(|check| AsText(check).fmt(f))?;
        if let Some(share) = self.trace_replayed {
            writeln!(f, "Trace: {}", trace_use(share, self.capped_by_trace))?;
        }
        if !self.workloads.is_empty() {
            writeln!(
                f,
                "Workloads, in items a second\n{:>12}{:>12}{:>10}",
                "confirmed", "predicted", "devices"
            )?;
            for workload in &self.workloads {
                let Answer { max_rate, predicted_rate, devices_needed, best, reason, .. } = &workload.answer;
                let [confirmed, predicted] = [max_rate, predicted_rate]
                    .map(|it| it.map_or("none".into(), |rate| significant(rate, 4)));
                let devices = devices_needed.map_or("-".into(), |count| count.to_string());
                let outcome = best
                    .as_ref()
                    .map(ToString::to_string)
                    .or(reason.clone())
                    .unwrap_or(workload.dims.join(", "));
                writeln!(f, "{confirmed:>12}{predicted:>12}{devices:>10}  {outcome}")?;
            }
            writeln!(f, "\nFor the most demanding of them:")?;
        }
        prediction(self).iter().try_for_each(|text| writeln!(f, "Predicted: {text}"))?;
        if let Some(share) = self.padding_share.filter(|&share| share > 0.0) {
            writeln!(f, "{}", padding(share))?;
        }
        self.write_answer(f)
    }
}

impl AsText<'_, CapacityReport> {
    fn write_answer(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some((rate, best)) = self.max_rate.zip(self.best.as_ref()) else {
            return writeln!(f, "No rate: {}", self.reason.as_deref().unwrap_or_default());
        };
        let [latency, bound] = [self.latency_ns, self.upper_bound_ns].map(|it| time(it.unwrap_or(0) as f64));
        writeln!(f, "Best setting: {best}")?;
        writeln!(f, "Capacity: {} items / sec a device", significant(rate, 4))?;
        writeln!(
            f,
            "At that rate: {} {latency}, and at most {bound} with {CONFIDENCE}% confidence",
            self.slo.name()
        )?;
        let headroom = format!("{:.0}% headroom", 100.0 * self.headroom);
        if let Some((demand, devices)) = self.demand.zip(self.devices_needed) {
            writeln!(f, "Devices needed: {devices} for {demand} items / sec, with {headroom}")?;
        }
        self.fleet.iter().try_for_each(|it| writeln!(f, "Fleet, simulated: {}", fleet(*it)))?;
        if let Some(cost) = self.cost_per_million_items {
            writeln!(f, "Cost: {} per million items, with {headroom}", significant(cost, 3))?;
        }
        Ok(())
    }
}
