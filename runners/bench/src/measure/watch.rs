//! Watches a phase from outside: time-outs, cancelling, progress, and how the run goes over time.

use std::time::{Duration, SystemTime};

use accelrig_core::{Context, PhaseLength};
use accelrig_feeds::Error;
use accelrig_ffi::{Slot, now_ns};
use crossbeam_channel::RecvTimeoutError;
use hdrhistogram::Histogram;

use super::blocks::Blocks;
use super::phase::Phase;
use super::stability::Timeline;
use super::{Distribution, Ending, Limit, Measurement, Plan};

const TICK: Duration = Duration::from_millis(25);
/// How long the requests in flight get to finish after Ctrl-C or a time-out.
const GRACE_NS: u64 = 500_000_000;
const INTERVAL_NS: u64 = 1_000_000_000;

/// The latencies recorded in about one second.
pub struct Interval {
    /// Since the first hand-over.
    pub start: Duration,
    pub length: Duration,
    /// Pairs of a value in nanoseconds and its count.
    pub counts: Vec<(u64, u64)>,
}

/// Runs `drive` on a thread that can be left behind if the device hangs. Also returns the slots that came back.
pub fn supervise(
    phase: &Phase,
    plan: &Plan,
    title: &'static str,
    context: &Context,
    drive: impl FnOnce() -> Vec<Box<Slot>> + Send + 'static,
) -> (Measurement, Vec<Box<Slot>>) {
    let (finished, slots) = crossbeam_channel::bounded(1);
    let mut intervals = plan.keep_intervals.then(Intervals::default);
    let length = match phase.limit {
        Limit::Requests(count) => PhaseLength::Requests(count),
        Limit::Time(time) => PhaseLength::Nanoseconds(time.as_nanos() as u64),
    };
    let (mut timeline, mut show_progress) =
        (Timeline::default(), context.observer().begin_phase(title, length));
    let (mut abandon_at, mut last_tick, mut resumed_at) = (None, now_ns(), 0);
    let mut blocks = Blocks::default();
    std::thread::spawn(move || finished.send(drive()));

    let slots = loop {
        match slots.recv_timeout(TICK) {
            Err(RecvTimeoutError::Timeout) => {}
            returned => break returned.unwrap_or_default(),
        }
        let (now, progress) = (now_ns(), phase.recorder.progress());
        let began_at = phase.began_at().unwrap_or(now);
        timeline.push(progress);
        blocks.tick(&phase.recorder.latency, progress.since(began_at));
        show_progress(match phase.limit {
            Limit::Requests(_) => progress.succeeded,
            Limit::Time(_) => now.saturating_sub(began_at),
        });
        if let Some(intervals) = intervals.as_mut().filter(|it| now > began_at + it.covered_ns + INTERVAL_NS)
        {
            intervals.close(phase.recorder.latency(), now - began_at);
        }

        // Time for which the whole process was stopped, as by Ctrl-Z, is not the device's.
        if now - std::mem::replace(&mut last_tick, now) > INTERVAL_NS {
            resumed_at = now;
        }
        let owed_for =
            phase.oldest_outstanding().map_or(0, |since| now.saturating_sub(since.max(resumed_at)));
        let timed_out = owed_for > plan.timeout.as_nanos() as u64;
        if timed_out || context.is_cancelled() {
            phase.end(if timed_out { Ending::Aborted(time_out(plan.timeout)) } else { Ending::Interrupted });
            if now >= *abandon_at.get_or_insert(now + GRACE_NS) {
                break Vec::new();
            }
        }
    };
    drop(show_progress);
    if slots.len() < plan.inflight {
        phase.end(Ending::Aborted(Error::system(
            "the device lost a request: it stopped without completing it",
        )));
    }

    let began_at = phase.began_at().unwrap_or_else(now_ns);
    let figures = phase.recorder.figures(began_at);
    timeline.push(phase.recorder.progress());
    if let Some(intervals) = &mut intervals {
        intervals.close(figures.latency.clone(), figures.elapsed_ns);
    }
    let (blocks, ends) = blocks.finish(&phase.recorder.latency, phase.recorder.progress().since(began_at));
    let measurement = Measurement {
        ending: phase.ending(),
        began: SystemTime::now() - Duration::from_nanos(now_ns() - began_at),
        time_series: super::time_series::slices(&blocks, &ends, figures.latency.max),
        blocks,
        progress: timeline.items_over_time(began_at),
        pacing: phase.pacer.as_ref().map(|pacer| pacer.pacing(began_at)),
        settling: None,
        requests: phase.log.as_ref().map(|log| log.take()).unwrap_or_default(),
        first_request_ns: phase.first_service_ns(),
        stability: timeline.judge(began_at, &figures.service),
        intervals: intervals.map(|intervals| intervals.closed).unwrap_or_default(),
        figures,
    };
    (measurement, slots)
}

fn time_out(limit: Duration) -> Error {
    Error::system(format!("timed out: the device did not complete a request within {limit:?}"))
        .advice("raise --timeout if requests really take that long")
}

#[derive(Default)]
struct Intervals {
    closed: Vec<Interval>,
    covered_ns: u64,
    covered: Option<Histogram<u64>>,
}

impl Intervals {
    /// Adds an interval with what `so_far` holds beyond the earlier ones.
    fn close(&mut self, so_far: Distribution, end_ns: u64) {
        let earlier = |value| self.covered.as_ref().map_or(0, |covered| covered.count_at(value));
        let steps =
            so_far.histogram.iter_recorded().map(|step| (step.value_iterated_to(), step.count_at_value()));
        let counts =
            steps.map(|(value, count)| (value, count - earlier(value))).filter(|(_, count)| *count > 0);
        self.closed.push(Interval {
            start: Duration::from_nanos(self.covered_ns),
            length: Duration::from_nanos(end_ns.saturating_sub(self.covered_ns)),
            counts: counts.collect(),
        });
        (self.covered_ns, self.covered) = (end_ns, Some(so_far.histogram));
    }
}
