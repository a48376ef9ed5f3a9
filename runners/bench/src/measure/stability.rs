//! Whether the device kept one speed.

use super::Distribution;
use super::recorder::Progress;

const MOST_POINTS: usize = 1024;
const MOST_WINDOWS: u64 = 20;
const FEWEST_WINDOWS: usize = 3;
const FEWEST_REQUESTS_A_WINDOW: u64 = 10;
/// The fastest window over the slowest. A shared machine alone often causes a tenth.
const UNSTABLE_RATE_RATIO: f64 = 1.3;
/// The service time's p90 over its p10, which shows changes of speed too quick for windows.
const UNSTABLE_SERVICE_RATIO: f64 = 1.5;
/// Differences smaller than this come from caches and interrupts.
const NOTICEABLE_NS: u64 = 20_000;

#[derive(Debug, Default)]
pub struct Stability {
    /// Requests a second in consecutive windows; empty if the run was too short for them.
    pub window_rates: Vec<f64>,
    /// The service time's p10 and p90, if they are far apart.
    pub service_split_ns: Option<(u64, u64)>,
}

impl Stability {
    /// The slowest and the fastest window.
    pub fn rate_range(&self) -> Option<(f64, f64)> {
        let rates = self.window_rates.iter().copied();
        Some((rates.clone().reduce(f64::min)?, rates.reduce(f64::max)?))
    }

    pub fn rate_varies(&self) -> bool {
        self.rate_range().is_some_and(|(slowest, fastest)| fastest > slowest * UNSTABLE_RATE_RATIO)
    }
}

/// Progress over time, thinned out as it grows so that memory stays flat.
pub struct Timeline {
    points: Vec<Progress>,
    /// Only every `stride`th push is kept for good; the latest always is.
    stride: u64,
    pushes: u64,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { points: Vec::with_capacity(MOST_POINTS), stride: 1, pushes: 0 }
    }
}

impl Timeline {
    pub fn push(&mut self, progress: Progress) {
        if !self.pushes.is_multiple_of(self.stride) {
            self.points.pop();
        } else if self.points.len() == MOST_POINTS {
            let mut keep = [false, true].into_iter().cycle();
            self.points.retain(|_| keep.next() == Some(true));
            self.stride *= 2;
        }
        self.pushes += 1;
        self.points.push(progress);
    }

    /// Nanoseconds since `began_at`, and the items done by then.
    pub fn items_over_time(&self, began_at: u64) -> Vec<(u64, u64)> {
        let points =
            self.points.iter().map(|point| (point.last_finished_at.saturating_sub(began_at), point.items));
        let mut points: Vec<_> = [(0, 0)].into_iter().chain(points).collect();
        points.dedup();
        points
    }

    pub fn judge(&self, began_at: u64, service: &Distribution) -> Stability {
        // Windows run from one completion to another, so that their counts are exact even when small.
        let last = self.points.last().copied().unwrap_or_default();
        let least_ns = (last.last_finished_at.saturating_sub(began_at) / MOST_WINDOWS).max(1);
        let (mut start, mut window_rates) =
            (Progress { succeeded: 0, items: 0, last_finished_at: began_at }, Vec::new());
        for &point in &self.points {
            let requests = point.succeeded - start.succeeded;
            let length_ns = point.last_finished_at.saturating_sub(start.last_finished_at);
            if requests >= FEWEST_REQUESTS_A_WINDOW && length_ns >= least_ns {
                window_rates.push(requests as f64 * 1e9 / length_ns as f64);
                start = point;
            }
        }
        if window_rates.len() < FEWEST_WINDOWS {
            window_rates.clear();
        }
        let (fast, slow) = (service.quantile(0.1), service.quantile(0.9));
        let is_split = service.count() >= 2 * FEWEST_REQUESTS_A_WINDOW
            && slow as f64 >= fast as f64 * UNSTABLE_SERVICE_RATIO
            && slow - fast >= NOTICEABLE_NS;
        Stability { window_rates, service_split_ns: is_split.then_some((fast, slow)) }
    }
}

#[cfg(test)]
mod tests {
    use super::super::histogram::SharedHistogram;
    use super::*;

    /// Runs requests back to back on a virtual clock, looking every 25 ms.
    fn judged(requests: u64, service_ns: impl Fn(u64) -> u64) -> Stability {
        let (mut timeline, service, mut now) = (Timeline::default(), SharedHistogram::default(), 0);
        for request in 0..requests {
            let time = service_ns(request);
            for _ in now / 25_000_000..(now + time) / 25_000_000 {
                timeline.push(Progress { succeeded: request, items: request, last_finished_at: now });
            }
            service.record(time);
            now += time;
        }
        timeline.push(Progress { succeeded: requests, items: requests, last_finished_at: now });
        assert!(timeline.points.len() <= MOST_POINTS);
        timeline.judge(0, &service.snapshot())
    }

    #[test]
    fn a_steady_device_is_stable_however_slow_or_long() {
        for (requests, time) in [(100, 140_000_000), (1_000_000, 1_000_000)] {
            let stability = judged(requests, |_| time);
            assert_eq!(stability.rate_range(), Some((1e9 / time as f64, 1e9 / time as f64)));
            assert_eq!(stability.service_split_ns, None);
        }
    }

    #[test]
    fn slow_stretches_show_in_the_windows() {
        let stability = judged(4000, |request| if request / 1000 % 2 == 0 { 1_000_000 } else { 1_400_000 });
        let (slowest, fastest) = stability.rate_range().unwrap();
        assert_eq!((slowest.round(), fastest.round()), (714.0, 1000.0));
        assert!(stability.rate_varies());
    }

    #[test]
    fn alternating_requests_show_in_the_service_time() {
        let stability = judged(4000, |request| 1_000_000 + request % 2 * 1_000_000);
        assert!(!stability.rate_varies());
        assert_eq!(
            stability.service_split_ns.map(|(fast, slow)| (fast / 10_000, slow / 10_000)),
            Some((100, 200))
        );
    }
}
