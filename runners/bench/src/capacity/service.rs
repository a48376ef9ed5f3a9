//! A device's service times: the usual one for each size and state, and the record of how requests strayed from it.

use super::queue::{State, quantile_of};
use super::sizes::SizeCurve;
use super::trial::Run;
use crate::confidence::mean_and_error;
use crate::load::{Size, scrambled};

/// A request has stalled if it is this much slower than usual: as a ratio, beside the slowest tenth's, and in time.
const STALL: (f64, f64, f64) = (2.0, 1.5, 1e6);
const FEWEST_IN_A_STATE: usize = 8;
pub const BLOCKS: usize = 16;

pub struct Service {
    curve: SizeCurve,
    /// By [`State`].
    factors: [f64; 3],
    /// In the order in which they happened, which keeps slow spells together.
    strays: Vec<Stray>,
    length_ns: f64,
    /// Longest first.
    pub stalls: Vec<Stall>,
    /// The standard error of the mean speed, as a fraction.
    pub speed_error: f64,
}

/// A stall adds its length to a request of any size; other slowness is in proportion.
#[derive(Clone, Copy)]
struct Stray {
    ratio: f32,
    stall_ns: f32,
    /// The time between requests in its run.
    span_ns: f32,
    /// What is left by then of its own stall or an earlier one.
    stalled_for_ns: f32,
    /// Itself included.
    left_in_run: u32,
}

#[derive(Clone, Copy)]
pub struct Stall {
    pub run: usize,
    pub began_ns: u64,
    pub ended_ns: u64,
    pub length_ns: u64,
    stray: usize,
}

impl Service {
    /// From all of `runs` but the one at `left_out`.
    pub fn fit(runs: &[Run], left_out: Option<usize>) -> Self {
        let kept = || runs.iter().enumerate().filter(|it| Some(it.0) != left_out);
        let all = || kept().flat_map(|(_, run)| &run.observations);
        let fit = |factors: [f64; 3]| {
            SizeCurve::fit(all().map(|it| (it.size, it.occupancy_ns as f64 / factors[it.state as usize])))
        };
        let (rough, mut by_state) = (fit([1.0; 3]), [const { Vec::new() }; 3]);
        all()
            .for_each(|it| by_state[it.state as usize].push(it.occupancy_ns as f64 / rough.time_of(it.size)));
        let [idle, shared, queued] = by_state
            .map(|mut ratios| (ratios.len() >= FEWEST_IN_A_STATE).then(|| quantile_of(&mut ratios, 0.5)));
        let factors = [idle.or(queued), shared.or(idle).or(queued), queued].map(|it| it.unwrap_or(1.0));
        let mut service = Self {
            curve: fit(factors),
            factors,
            strays: Vec::new(),
            stalls: Vec::new(),
            speed_error: 0.0,
            length_ns: 0.0,
        };

        let mut ratios =
            Vec::from_iter(all().map(|it| it.occupancy_ns as f64 / service.usual_ns(it.size, it.state)));
        let least_ratio = STALL.0.max(STALL.1 * quantile_of(&mut ratios, 0.9));
        for (index, run) in kept() {
            service.length_ns += run.length_ns.max(1) as f64;
            let span_ns = run.length_ns.max(1) as f32 / run.observations.len() as f32;
            for (it, left_in_run) in run.observations.iter().zip((1..=run.observations.len() as u32).rev()) {
                let (time, usual) = (it.occupancy_ns as f64, service.usual_ns(it.size, it.state));
                let stall_ns =
                    if time > least_ratio * usual && time > usual + STALL.2 { time - usual } else { 0.0 };
                if stall_ns > 0.0 {
                    let (began_ns, ended_ns, stray) =
                        (it.began_ns, it.began_ns + it.occupancy_ns, service.strays.len());
                    service.stalls.push(Stall {
                        run: index,
                        began_ns,
                        ended_ns,
                        length_ns: stall_ns as u64,
                        stray,
                    });
                }
                service.strays.push(Stray {
                    ratio: ((time - stall_ns) / usual) as f32,
                    stall_ns: stall_ns as f32,
                    span_ns,
                    stalled_for_ns: 0.0,
                    left_in_run,
                });
            }
        }
        service.stalls.sort_by_key(|it| std::cmp::Reverse(it.length_ns));
        let block =
            |strays: &[Stray]| [strays.iter().map(|it| f64::from(it.ratio)).sum(), strays.len() as f64];
        let [mean, error] = mean_and_error(&Vec::from_iter(
            service.strays.chunks(service.strays.len().div_ceil(BLOCKS).max(1)).map(block),
        ));
        Self { speed_error: error / mean.max(f64::EPSILON), ..service }.without_longest(0)
    }

    #[must_use]
    pub fn without_longest(mut self, stalls: usize) -> Self {
        self.stalls.iter().take(stalls).for_each(|it| self.strays[it.stray].stall_ns = 0.0);
        let mut left_ns = 0.0_f32;
        for stray in &mut self.strays {
            stray.stalled_for_ns = left_ns.max(stray.stall_ns);
            left_ns = stray.stalled_for_ns - stray.span_ns;
        }
        self
    }

    #[inline]
    pub fn usual_ns(&self, size: Size, state: State) -> f64 {
        self.curve.time_of(size) * self.factors[state as usize]
    }

    /// Replays the record in a circle, from a place that `seed` picks. The function takes when a request begins.
    pub fn replay(&self, seed: u64, slowdown: f64) -> impl FnMut(Size, State, u64) -> u64 {
        let count = self.strays.len();
        let (mut at, mut replayed_ns) = ((scrambled(seed) % count.max(1) as u64) as usize, 0.0);
        move |size, state, now_ns| {
            let usual_ns = self.usual_ns(size, state) * slowdown;
            let Some(mut stray) = self.strays.get(at) else { return usual_ns as u64 };
            // Stalls and slow spells come with time, so at a lower rate the replay skips ahead to keep up with it.
            let (mut behind_ns, mut stall_ns) = (now_ns as f64 - replayed_ns, stray.stall_ns);
            if behind_ns > f64::from(stray.span_ns) {
                behind_ns %= self.length_ns;
                while behind_ns > f64::from(stray.span_ns) {
                    let skipped = ((behind_ns / f64::from(stray.span_ns)) as u32).min(stray.left_in_run);
                    behind_ns -= f64::from(skipped) * f64::from(stray.span_ns);
                    at = (at + skipped as usize) % count;
                    stray = &self.strays[at];
                }
                (replayed_ns, stall_ns) = (now_ns as f64 - behind_ns, stray.stalled_for_ns);
            }
            (at, replayed_ns) =
                (if at + 1 < count { at + 1 } else { 0 }, replayed_ns + f64::from(stray.span_ns));
            (usual_ns * f64::from(stray.ratio) + f64::from(stall_ns)) as u64
        }
    }
}
