//! The search on a virtual clock, against queueing theory.

use super::queue::simulate;
use super::*;
use crate::gate::Slo;
use crate::load::{Arrivals, Batching};

const SERVICE_NS: u64 = 2_000_000;
const SLO: Slo = Slo { percentile: 99.0, limit_ns: 20_000_000 };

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
    now_ns: u64,
}

impl Simulated {
    fn new(slo: Slo, seed: u64) -> Self {
        let load = Load::new(Arrivals::Poisson, 1.0, seed);
        Self { slo, load, service: Box::new(|_, _| SERVICE_NS), overhead_ns: 0, late_ns: 0, now_ns: 0 }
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

    fn capacity(mut self, budget_s: f64) -> std::result::Result<f64, Obstacle> {
        let mut search = self.search();
        search.explore(&mut self, 0.1 * budget_s).unwrap();
        let confirmed = search.confirm(&mut self, budget_s).unwrap();
        assert!(self.now_s() < 1.1 * budget_s);
        confirmed.map(|confirmed| confirmed.rate).ok_or_else(|| search.obstacle(budget_s))
    }
}

impl Bench for Simulated {
    fn offer(&mut self, load: &Load, count: u64) -> Result<Trial> {
        let (mut requests, mut busy_ns, mut too_slow) = (0, 0, 0);
        let (latencies, end_ns) = simulate(load, count, 1, || {
            let service_ns = (self.service)(load.round, requests);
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
        let latencies = simulate(&Load::new(Arrivals::Poisson, rate, 1), 200_000, 1, || SERVICE_NS).0;
        assert!((latencies.iter().sum::<u64>() as f64 / 2e5 / expected_ns - 1.0).abs() < 0.05);
    }
    // Two streams take turns, and nothing waits.
    assert_eq!(simulate(&Load::new(Arrivals::Constant, 1e8, 0), 3, 2, || 20), (vec![20; 3], 50));
}

#[test]
fn a_rate_just_over_the_limit_passes_in_at_most_5_percent_of_1000_seeds() {
    let rate = 1.002 * true_capacity();
    for arrivals in [1_000, 4_000] {
        let passes = (0..1000).filter(|&seed| {
            let mut bench = Simulated::new(SLO, seed);
            bench.search().ever_passes(&mut bench, rate, arrivals)
        });
        let passes = passes.count();
        println!("{passes} of 1000 seeds pass on {arrivals} arrivals");
        assert!(passes <= 50);
    }
}

#[test]
fn the_search_ends_within_a_tenth_under_the_true_capacity() {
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
