//! Whether the host or the device is to blame for the stalls.

use serde::{Deserialize, Serialize};

use super::service::Stall;
use super::trial::Run;

/// The kernel counts steal time in steps of this.
const TICK_NS: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cause {
    Host,
    Device,
}

/// The requests that took far longer than their like, and what the host did to the process over all trials.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stalls {
    pub count: usize,
    pub longest_ns: u64,
    pub total_ns: u64,
    /// The host, if its delays at those moments cover half of their time. Null without stalls.
    pub cause: Option<Cause>,
    /// The time for which the device had requests, summed over its streams.
    pub busy_ns: u64,
    pub steal_ns: u64,
    pub run_queue_ns: u64,
    pub throttled_ns: u64,
    pub paused_ns: u64,
}

impl Stalls {
    pub(super) fn of(stalls: &[Stall], runs: &[Run], streams: usize) -> Self {
        let (mut explained_ns, mut delays) = (0, [0; 4]);
        for (index, run) in runs.iter().enumerate() {
            let own = Vec::from_iter(stalls.iter().filter(|it| it.run == index));
            let (mut before_ns, mut during_ns) = (0, 0);
            for look in &run.host {
                delays = std::array::from_fn(|kind| delays[kind] + look.delays_ns[kind]);
                let coincides =
                    own.iter().any(|it| it.began_ns <= look.at_ns && before_ns <= it.ended_ns + TICK_NS);
                during_ns += if coincides { look.delays_ns.iter().sum() } else { 0 };
                before_ns = look.at_ns;
            }
            // One pause of the host stalls every stream.
            explained_ns += own.iter().map(|it| it.length_ns).sum::<u64>().min(during_ns * streams as u64);
        }
        let total_ns = stalls.iter().map(|it| it.length_ns).sum();
        let cause =
            (total_ns > 0).then_some(if 2 * explained_ns >= total_ns { Cause::Host } else { Cause::Device });
        let [steal_ns, run_queue_ns, throttled_ns, paused_ns] = delays;
        let busy_ns = runs.iter().flat_map(|run| &run.observations).map(|it| it.occupancy_ns).sum();
        let longest_ns = stalls.first().map_or(0, |it| it.length_ns);
        Self {
            count: stalls.len(),
            longest_ns,
            total_ns,
            cause,
            busy_ns,
            steal_ns,
            run_queue_ns,
            throttled_ns,
            paused_ns,
        }
    }

    /// The host's largest delay: what it was, for how long, and what to do about it.
    pub fn largest_delay(&self) -> (&'static str, u64, &'static str) {
        let delays = [
            ("the process was paused", self.paused_ns, "find what stops it"),
            ("the hypervisor took the cores (steal time)", self.steal_ns, "use dedicated cores"),
            (
                "threads waited for a core (run-queue wait)",
                self.run_queue_ns,
                "stop other work, or use fewer threads",
            ),
            // Throttled threads also count as waiting, and as paused.
            (
                "the CPU quota ran out (throttling)",
                self.throttled_ns,
                "raise the quota, or use fewer threads",
            ),
        ];
        let weight = |at: usize| delays[at].1.saturating_mul(if at == 3 { 3 } else { 1 });
        delays[(0..delays.len()).max_by_key(|&at| weight(at)).unwrap_or(0)]
    }
}
