//! The search on a virtual clock, against queueing theory.

use super::queue::{quantile_of, simulate};
use super::*;
use crate::gate::Slo;
use crate::load::{ArrivalOptions, Arrivals, Batching};

const SERVICE_NS: u64 = 2_000_000;
const SLO: Slo = Slo { percentile: 99.0, limit_ns: 20_000_000 };
const LOOSE: Slo = Slo { limit_ns: 100_000_000, ..SLO };

/// The service time of a request, from the number of its trial and its own.
type Service = Box<dyn Fn(u64, u64) -> u64>;

/// One stream, which was calibrated at `SERVICE_NS`.
struct Simulated {
    slo: Slo,
    load: Load,
    service: Service,
    /// Between two requests.
    overhead_ns: u64,
    /// Added to every latency.
    late_ns: u64,
    /// Added to the service of a request that starts at this time.
    held_up: Box<dyn Fn(u64) -> u64>,
    now_ns: u64,
}

impl Simulated {
    fn new(slo: Slo, seed: u64) -> Self {
        let load = Load::new(Arrivals::Poisson, 1.0, seed);
        let (service, held_up) = (Box::new(|_, _| SERVICE_NS), Box::new(|_| 0));
        Self { slo, load, service, overhead_ns: 0, late_ns: 0, held_up, now_ns: 0 }
    }

    /// In the last `length_ms` of every 5.9 s, counted from a moment that the seed picks, a request is held up
    /// by `delay_ns` of the time that is left of them.
    fn troubled(self, length_ms: u64, delay_ns: fn(u64) -> u64) -> Self {
        const PERIOD_NS: u64 = 5_900_000_000;
        let offset_ns = self.load.seed * 3_646_400_000;
        let held_up = move |now_ns| match PERIOD_NS - (now_ns + offset_ns) % PERIOD_NS {
            left_ns if left_ns <= length_ms * 1_000_000 => delay_ns(left_ns),
            _ => 0,
        };
        Self { held_up: Box::new(held_up), ..self }
    }

    fn stalling(self) -> Self {
        self.troubled(400, |left_ns| left_ns)
    }

    /// It then serves 100 a second.
    fn throttled(self) -> Self {
        self.troubled(1000, |_| 4 * SERVICE_NS)
    }

    fn with(self, service: impl Fn(u64, u64) -> u64 + 'static) -> Self {
        Self { service: Box::new(service), ..self }
    }

    fn search(&self) -> Search {
        let batch = self.load.batching.map_or(1, |batching| batching.size);
        let calibration = Calibration {
            peak_rate: 1e9 * batch as f64 / (SERVICE_NS + self.overhead_ns) as f64,
            service_ns: SERVICE_NS,
            fastest_ns: SERVICE_NS,
            overhead_ns: self.overhead_ns as f64,
            streams: 1,
            batch,
        };
        Search::new(self.slo, calibration, self.load.clone())
    }

    fn explored(&mut self, budget_s: f64) -> Search {
        let mut search = self.search();
        search.explore(self, 0.1 * budget_s).unwrap();
        search
    }

    fn confirmed(mut self, budget_s: f64) -> std::result::Result<Confirmed, Obstacle> {
        let mut search = self.explored(budget_s);
        let confirmed = search.confirm(&mut self, budget_s).unwrap();
        assert!(self.now_s() < 1.1 * budget_s + 1.0);
        confirmed.ok_or_else(|| search.obstacle(budget_s))
    }

    fn capacity(self, budget_s: f64) -> std::result::Result<f64, Obstacle> {
        self.confirmed(budget_s).map(|confirmed| confirmed.rate)
    }

    /// It replays arrivals with these gaps between them.
    fn replaying(mut self, gaps: impl Iterator<Item = f64>) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = gaps.scan(0.0, |time, gap| {
            *time += gap;
            Some(format!("{time:.6}\n"))
        });
        std::fs::write(&file, lines.collect::<String>()).unwrap();
        let options = ArrivalOptions { source: Some(file.path().into()), ..ArrivalOptions::default() };
        self.load.arrivals = Arrivals::open(&options, &Default::default()).unwrap();
        self
    }
}

impl Bench for Simulated {
    fn offer(&mut self, load: &Load, count: u64) -> Result<Trial> {
        let (mut requests, mut busy_ns, mut too_slow) = (0, 0, 0);
        let (latencies, end_ns) = simulate(load, count, 1, |start_ns| {
            let service_ns = (self.service)(load.round, requests) + (self.held_up)(self.now_ns + start_ns);
            (requests, busy_ns) = (requests + 1, busy_ns + service_ns);
            too_slow += u64::from(service_ns > self.slo.limit_ns);
            service_ns + self.overhead_ns
        });
        self.now_ns += end_ns;
        let latencies = latencies.iter().map(|latency| latency + self.late_ns).collect();
        let [mean_service_ns, too_slow] = [busy_ns, too_slow].map(|sum| sum as f64 / requests as f64);
        Ok(Trial { latencies, mean_service_ns, too_slow, gave_up: false })
    }

    fn now_s(&self) -> f64 {
        self.now_ns as f64 / 1e9
    }
}

/// The rate at which an M/D/1 queue just holds `SLO`, from Erlang's formula for its waiting time.
fn true_capacity() -> f64 {
    let wait = (SLO.limit_ns / SERVICE_NS - 1) as i32;
    let share_within = |load: f64| {
        let term = |k: i32| {
            let x = load * f64::from(k - wait);
            x.powi(k) / (1..=k).map(f64::from).product::<f64>() * (-x).exp()
        };
        (1.0 - load) * (0..=wait).map(term).sum::<f64>()
    };
    (1..10_000)
        .map(|step| f64::from(step) / 1e4)
        .take_while(|&load| share_within(load) >= 0.99)
        .last()
        .unwrap()
        * 500.0
}

#[test]
fn the_simulated_queue_has_the_mean_latency_of_theory() {
    for (rate, expected_ns) in [(250.0, 3e6), (400.0, 6e6)] {
        let latencies = simulate(&Load::new(Arrivals::Poisson, rate, 1), 200_000, 1, |_| SERVICE_NS).0;
        assert!((latencies.iter().sum::<u64>() as f64 / 2e5 / expected_ns - 1.0).abs() < 0.05);
    }
    // Two streams take turns, and nothing waits.
    assert_eq!(simulate(&Load::new(Arrivals::Constant, 1e8, 0), 3, 2, |_| 20), (vec![20; 3], 50));
}

/// Of 1,000 seeds, those in which a rate just over the true capacity passes at any look.
fn false_passes(arrivals: u64) -> usize {
    let rate = 1.002 * true_capacity();
    let passes = (0..1000).filter(|&seed| {
        let mut bench = Simulated::new(SLO, seed);
        bench.search().ever_passes(&mut bench, rate, arrivals)
    });
    let passes = passes.count();
    println!("{passes} of 1000 seeds pass on {arrivals} arrivals");
    passes
}

#[test]
fn on_4000_arrivals_a_rate_just_over_the_limit_passes_in_at_most_5_percent_of_1000_seeds() {
    assert!(false_passes(4_000) <= 50);
}

#[test]
#[ignore = "slow"]
fn at_full_size_a_rate_just_over_the_limit_passes_in_at_most_5_percent_of_1000_seeds() {
    // The default budget has about 35,000.
    assert!([1_000, 12_000, 35_000, 140_000].map(false_passes).iter().all(|&passes| passes <= 50));
}

#[test]
#[ignore = "slow"]
fn at_full_size_the_search_ends_over_the_true_capacity_in_at_most_5_percent_of_1000_seeds() {
    let truth = true_capacity();
    let found = |seed| Simulated::new(SLO, seed).capacity(120.0).unwrap_or(0.0) / truth;
    let found: Vec<_> = (0..1000).map(found).collect();
    let [any, near, over] = [0.0, 0.9, 1.0].map(|least| found.iter().filter(|&&it| it > least).count());
    println!(
        "of 1000 searches, {any} find a rate, {near} reach 0.90 of the true capacity, {over} end over it"
    );
    assert!(over <= 50 && near >= 850);
}

#[test]
fn ten_searches_end_between_70_and_100_percent_of_the_true_capacity_and_eight_over_90() {
    let truth = true_capacity();
    let mut found: Vec<_> =
        (0..10).map(|seed| Simulated::new(SLO, seed).capacity(120.0).unwrap() / truth).collect();
    found.sort_by(f64::total_cmp);
    println!("of the true capacity, {truth}: {found:.3?}");
    assert!(found[0] > 0.7 && found[2] > 0.9 && found[9] <= 1.0);
}

#[test]
fn one_stall_in_any_probe_costs_only_a_margin() {
    for stalled in [1, 4, 5, 9, 12] {
        let service =
            move |trial, request| if (trial, request) == (stalled, 50) { 300_000_000 } else { SERVICE_NS };
        let found = Simulated::new(SLO, stalled).with(service).capacity(20.0).unwrap() / true_capacity();
        assert!((0.4..1.0).contains(&found), "probe {stalled}: {found}");
    }
}

#[test]
fn a_lone_stall_is_set_aside_openly() {
    let service = |trial, request| if (trial, request) == (6, 50) { 400_000_000 } else { SERVICE_NS };
    let set_aside = Simulated::new(LOOSE, 0).with(service).confirmed(20.0).unwrap().set_aside;
    assert!(set_aside.unwrap().latency_ns > 350_000_000);
    assert!(Simulated::new(LOOSE, 0).confirmed(20.0).unwrap().set_aside.is_none());
}

#[test]
fn stalls_that_come_back_leave_no_rate() {
    // 0.3 s of every 5.9 s is over the limit at any rate, though most short runs hold it.
    for (seed, budget_s) in [(0, 20.0), (1, 20.0), (2, 30.0), (3, 60.0)] {
        let found = Simulated::new(LOOSE, seed).stalling().capacity(budget_s);
        assert!(matches!(found, Err(Obstacle::Stalls(2..))), "seed {seed}: {found:?}");
    }
}

#[test]
fn slow_spells_that_come_back_count_against_lower_rates() {
    for seed in 0..3 {
        let found = Simulated::new(LOOSE, seed).throttled().capacity(20.0);
        assert!(found.unwrap_or(0.0) < 100.0, "seed {seed}: {found:?}");
    }
}

/// 20,000 exponential gaps, of which those in `burst` are a sixth as long.
fn bursty(burst: std::ops::Range<usize>) -> Simulated {
    let dues: Vec<_> = Load::new(Arrivals::Poisson, 100.0, 1).schedule().take(20_001).collect();
    let gaps = dues.windows(2).map(|pair| (pair[1] - pair[0]) as f64 / 1e9).enumerate();
    Simulated::new(LOOSE, 0)
        .replaying(gaps.map(|(at, gap)| if burst.contains(&at) { gap / 6.0 } else { gap }))
}

#[test]
fn the_rate_holds_over_the_whole_trace_though_probes_replay_little_of_it() {
    // A confirming run meets the first burst, and the search steps down by itself. None meets the others.
    for (burst, is_capped) in [(1_000..3_000, false), (4_000..4_500, true), (17_000..17_500, true)] {
        let mut bench = bursty(burst);
        let mut search = bench.explored(20.0);
        let found = search.confirm(&mut bench, 20.0).unwrap().unwrap();
        let p99 = |rate| {
            quantile_of(
                &mut simulate(&Load { rate, ..bench.load.clone() }, 20_000, 1, |_| SERVICE_NS).0,
                0.99,
            )
        };
        assert!(p99(found.rate) <= found.latency_ns && found.upper_bound_ns <= LOOSE.limit_ns);
        assert_eq!([found.is_capped, p99(1.1 * found.rate) > LOOSE.limit_ns], [is_capped; 2]);
        assert!((0.05..0.2).contains(&search.share_replayed().unwrap()));
    }
    assert!(!bursty(0..0).confirmed(20.0).unwrap().is_capped);
}

#[test]
fn stretches_of_a_trace_count_once_and_wrap_around() {
    assert_eq!(whole_trace::share_covered(10, &[(8, 4), (1, 2)]), 0.5);
    assert_eq!(whole_trace::share_covered(10, &[(3, 25)]), 1.0);
}

#[test]
fn a_trace_with_too_many_arrivals_at_one_moment_leaves_no_rate() {
    let gaps = (0..2000).map(|at| if (1000..1100).contains(&at) { 0.0 } else { 1.0 });
    assert_eq!(Simulated::new(SLO, 0).replaying(gaps).capacity(20.0), Err(Obstacle::Bursts));
}

#[test]
fn a_setting_that_proves_hopeless_falls_behind_a_slower_one() {
    let plain = Simulated::new(SLO, 0).explored(20.0).merit(1.0);
    // Its tail breaks the limit only in the longer runs that follow exploring.
    let tail = |trial, request| if trial > 4 && request % 20 == 0 { 25_000_000 } else { SERVICE_NS };
    let mut bench = Simulated::new(SLO, 0).with(tail);
    let mut search = bench.explored(20.0);
    assert!(search.merit(64.0) > plain);
    assert!(search.confirm(&mut bench, 20.0).unwrap().is_none());
    assert!(search.merit(64.0) < plain && bench.now_s() < 18.0);
}

#[test]
fn a_short_budget_and_a_loose_limit_never_confirm_a_rate_that_saturates() {
    let loose = Slo { percentile: 90.0, limit_ns: 10_000_000_000 };
    for seed in 0..20 {
        // It has slowed down since it was calibrated, and now serves 200 a second.
        let bench =
            || Simulated { overhead_ns: 1_000_000, ..Simulated::new(loose, seed) }.with(|_, _| 4_000_000);
        let rate = bench().capacity(4.0).unwrap();
        assert!((50.0..200.0).contains(&rate), "seed {seed}: {rate}");
        let mut bench = bench();
        assert!(!bench.search().ever_passes(&mut bench, 201.0, 1200));
    }
}

#[test]
fn a_limit_of_a_few_service_times_is_confirmed_on_few_requests() {
    let tight = Slo { limit_ns: 9_000_000, ..SLO };
    let found = (0..10).flat_map(|seed| Simulated::new(tight, seed).capacity(22.0));
    assert!(found.filter(|rate| (60.0..260.0).contains(rate)).count() >= 9);
}

#[test]
fn batching_raises_the_capacity() {
    let mut bench = Simulated::new(SLO, 0);
    bench.load.batching = Some(Batching { size: 8, delay_ns: 1_000_000 });
    let rate = bench.capacity(20.0).unwrap();
    assert!((3200.0..4000.0).contains(&rate), "{rate}");
}

#[test]
fn an_impossible_limit_is_told_from_too_short_a_budget() {
    assert_eq!(Simulated::new(Slo { limit_ns: 1_900_000, ..SLO }, 0).capacity(60.0), Err(Obstacle::Limit));
    let slow_tail = |_, request| if request % 20 == 0 { 25_000_000 } else { SERVICE_NS };
    assert_eq!(Simulated::new(SLO, 0).with(slow_tail).capacity(60.0), Err(Obstacle::Limit));
    let late = Simulated { late_ns: SLO.limit_ns, ..Simulated::new(SLO, 0) };
    assert!(matches!(late.capacity(20.0), Err(Obstacle::NoneHeld(rate)) if rate < 200.0));

    // Too short for the 459 requests that p99 needs; the budget that it then asks for is enough.
    let Err(Obstacle::Budget(needed_s)) = Simulated::new(SLO, 0).capacity(0.8) else { panic!() };
    assert!(Simulated::new(SLO, 0).capacity(needed_s).is_ok());
    // Only a low rate holds this, and so too few requests arrive.
    let tight = Simulated::new(Slo { limit_ns: 4_000_000, ..SLO }, 0).capacity(5.0);
    assert!(matches!(tight, Err(Obstacle::Budget(needed_s)) if needed_s > 10.0), "{tight:?}");
}
