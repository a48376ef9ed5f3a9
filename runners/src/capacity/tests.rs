//! The search on a virtual clock, against queueing theory.

use super::*;
use crate::gate::Slo;
use crate::load::{Arrivals, Batcher, Batching};

const SERVICE_NS: u64 = 2_000_000;
const SLO: Slo = Slo { percentile: 99.0, limit_ns: 20_000_000 };

/// One stream with a fixed service time.
struct Simulated {
    load: Load,
    now_ns: u64,
}

impl Simulated {
    fn new(seed: u64, batching: Option<Batching>) -> Self {
        Self { load: Load { batching, ..Load::new(Arrivals::Poisson, 1.0, seed) }, now_ns: 0 }
    }

    fn search(&self, slo: Slo) -> Search {
        let width = self.load.batching.map_or(1, |batching| batching.size);
        Search::new(slo, Calibration { peak_rate: 500.0 * width as f64, service_ns: SERVICE_NS, width })
    }

    fn capacity(&mut self, slo: Slo, budget_s: f64) -> Option<f64> {
        let mut search = self.search(slo);
        search.explore(self, 0.15 * budget_s).unwrap();
        search.confirm(self, budget_s).unwrap().map(|confirmed| confirmed.rate)
    }
}

impl Bench for Simulated {
    fn offer(&mut self, rate: f64, count: u64) -> Result<Trial> {
        (self.load.rate, self.load.round) = (rate, self.load.round + 1);
        let schedule = Box::new(self.load.schedule().take(count as usize));
        let mut batcher = Batcher::new(schedule, self.load.batching.unwrap_or(Batching::NONE));
        let (mut free_at, mut latencies) = (0, Vec::new());
        while let Some(ready_at) = batcher.ready_at() {
            let start = ready_at.max(free_at);
            free_at = start + SERVICE_NS;
            latencies.extend(batcher.take(start).map(|due| free_at - due));
        }
        self.now_ns += free_at;
        Ok(Trial { latencies, gave_up: false })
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
        let latencies = Simulated::new(1, None).offer(rate, 200_000).unwrap().latencies;
        assert!((latencies.iter().sum::<u64>() as f64 / 2e5 / expected_ns - 1.0).abs() < 0.05);
    }
}

#[test]
fn a_rate_just_over_the_limit_passes_in_at_most_5_percent_of_1000_seeds() {
    let rate = 1.002 * true_capacity();
    for arrivals in [1_000, 4_000] {
        let passes = (0..1000).filter(|&seed| {
            let mut bench = Simulated::new(seed, None);
            bench.search(SLO).ever_passes(&mut bench, rate, arrivals)
        });
        let passes = passes.count();
        println!("{passes} of 1000 seeds pass on {arrivals} arrivals");
        assert!(passes <= 50);
    }
}

#[test]
fn the_search_ends_a_little_under_the_true_capacity_and_within_its_budget() {
    let (truth, mut found) = (true_capacity(), Vec::new());
    for seed in 0..30 {
        let mut bench = Simulated::new(seed, None);
        found.push(bench.capacity(SLO, 120.0).unwrap_or(0.0) / truth);
        assert!(bench.now_s() < 124.0);
    }
    found.sort_by(f64::total_cmp);
    println!("of the true capacity, {truth}: {found:.3?}");
    assert!(found[0] > 0.6 && found[15] > 0.9 && found[29] <= 1.0);
}

#[test]
fn a_limit_of_a_few_service_times_is_confirmed_on_few_requests() {
    let tight = Slo { limit_ns: 9_000_000, ..SLO };
    let found = (0..50).filter_map(|seed| Simulated::new(seed, None).capacity(tight, 22.0));
    assert!(found.filter(|rate| (60.0..260.0).contains(rate)).count() >= 42);
}

#[test]
fn batching_raises_the_capacity_and_an_impossible_limit_has_none() {
    let batched = Simulated::new(0, Some(Batching { size: 8, delay_ns: 1_000_000 })).capacity(SLO, 20.0);
    assert!((3200.0..4000.0).contains(&batched.unwrap()), "{batched:?}");
    assert_eq!(Simulated::new(0, None).capacity(Slo { limit_ns: 1_900_000, ..SLO }, 60.0), None);
    // Too short for the 459 requests that p99 needs.
    assert_eq!(Simulated::new(0, None).capacity(SLO, 0.8), None);
}
