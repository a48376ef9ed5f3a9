//! The search on a virtual clock, against queueing theory and long runs.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::host::Look;
use super::model::highest;
use super::queue::{State, first_of, share_over, simulate};
use super::*;
use crate::gate::Slo;
use crate::load::{ArrivalOptions, Arrivals, Batching, Size, scrambled};
use crate::measure::Served;

const SERVICE_NS: u64 = 2_000_000;
const SLO: Slo = Slo { percentile: 99.0, limit_ns: 10_000_000 };
const LOOSE: Slo = Slo { limit_ns: 100_000_000, ..SLO };

/// What a simulated device knows of a request.
#[derive(Clone, Copy)]
struct Request {
    trial: u64,
    number: u64,
    size: Size,
    state: State,
    now_ns: u64,
    /// From 0 to 1.
    luck: f64,
}

struct Simulated {
    setting: Setting,
    service: Box<dyn Fn(Request) -> u64>,
    /// Whether the host's counters show the requests that take over 0.1 s.
    has_busy_host: bool,
    random: ChaCha8Rng,
    now_ns: u64,
}

impl Simulated {
    fn new(slo: Slo, seed: u64) -> Self {
        let size_of = Arc::new(|ticket: crate::load::Ticket| Size { rows: ticket.count, length: 1 });
        let setting = Setting { slo, streams: 1, load: Load::new(Arrivals::Poisson, 1.0, seed), size_of };
        Self {
            setting,
            service: Box::new(|_| SERVICE_NS),
            has_busy_host: false,
            random: ChaCha8Rng::seed_from_u64(seed),
            now_ns: 0,
        }
    }

    fn with(self, service: impl Fn(Request) -> u64 + 'static) -> Self {
        Self { service: Box::new(service), ..self }
    }

    /// In the last `length_ms` of every 5.9 s, counted from a moment that the seed picks, a request is held up
    /// by `delay_ns` of the time that is left of them.
    fn troubled(self, length_ms: u64, delay_ns: fn(u64) -> u64) -> Self {
        const PERIOD_NS: u64 = 5_900_000_000;
        let offset_ns = self.setting.load.seed * 3_646_400_000;
        self.with(move |it| match PERIOD_NS - (it.now_ns + offset_ns) % PERIOD_NS {
            left_ns if left_ns <= length_ms * 1_000_000 => SERVICE_NS + delay_ns(left_ns),
            _ => SERVICE_NS,
        })
    }

    /// Its service times are exponential, and a request that finds it idle takes longer.
    fn scattered(self) -> Self {
        self.with(|it| {
            (-(1.0 - it.luck).ln() * 1e6) as u64 + if it.state == State::Idle { 600_000 } else { 300_000 }
        })
    }

    /// Items of 8 to 128 tokens in batches of up to 8, whose time goes by their padded size.
    fn batching(mut self) -> Self {
        self.setting.load.batching = Some(Batching { size: 8, delay_ns: 2_000_000 });
        self.setting.size_of = Arc::new(|it| {
            let lengths = (it.first..)
                .take(it.count)
                .map(|arrival| 8 + scrambled(scrambled(it.round) + arrival) as usize % 121);
            Size { rows: it.count, length: lengths.max().unwrap() }
        });
        self.with(|it| ((3e6 + 12e3 * (it.size.rows * it.size.length) as f64) * (0.9 + 0.2 * it.luck)) as u64)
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
        self.setting.load.arrivals = Arrivals::open(&options, &Default::default()).unwrap();
        self
    }

    fn search(&mut self, budget_s: f64) -> Search {
        let mut search = Search::new(vec![self.setting.clone()]);
        search.calibrate(self, 0.1 * budget_s).unwrap();
        search.confirm(self, budget_s).unwrap();
        assert!(self.now_s() < 1.1 * budget_s + 1.0);
        search
    }

    fn finding(mut self, budget_s: f64) -> Finding {
        self.search(budget_s).finding(budget_s, None)
    }

    fn capacity(self, budget_s: f64) -> std::result::Result<f64, Obstacle> {
        self.finding(budget_s).confirmed.map(|confirmed| confirmed.rate)
    }

    /// From runs of the device itself, of `count` arrivals each.
    fn true_capacity(self, count: u64) -> f64 {
        let (setting, bench) = (self.setting.clone(), std::cell::RefCell::new(self));
        let late = |rate| {
            share_over(
                &bench.borrow_mut().offer(&setting.at(rate), count).unwrap().latencies,
                setting.slo.limit_ns,
            )
        };
        highest(1000.0, 8, |rate| late(rate) <= setting.allowed()).unwrap()
    }
}

impl Bench for Simulated {
    fn offer(&mut self, load: &Load, count: u64) -> Result<Trial> {
        let (mut served, mut host) = (Vec::new(), Vec::new());
        let (latencies, end_ns) = simulate(
            first_of(load, count),
            load,
            self.setting.streams,
            |ticket, state, [ready_ns, began_ns]| {
                let (size, now_ns, luck) =
                    ((self.setting.size_of)(ticket), self.now_ns + began_ns, self.random.random());
                let service_ns = (self.service)(Request {
                    trial: load.round,
                    number: ticket.request,
                    size,
                    state,
                    now_ns,
                    luck,
                });
                served.push(Served { ticket, ready_ns, finished_ns: began_ns + service_ns });
                host.extend(
                    (self.has_busy_host && service_ns > 100_000_000)
                        .then_some(Look { at_ns: began_ns + service_ns, delays_ns: [service_ns, 0, 0, 0] }),
                );
                service_ns
            },
        );
        self.now_ns += end_ns;
        Ok(Trial { latencies, served, gave_up: false, host })
    }

    fn now_s(&self) -> f64 {
        self.now_ns as f64 / 1e9
    }
}

/// The rate at which an M/D/1 queue just holds `slo`, from Erlang's formula for its waiting time.
fn erlang_capacity(slo: Slo) -> f64 {
    let wait = (slo.limit_ns / SERVICE_NS - 1) as i32;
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

/// Of the searches, those that find a rate, reach 0.9 of `truth`, end over it, and predict it within 5%.
fn tally(seeds: u64, truth: f64, finding: impl Fn(u64) -> Finding + Sync) -> [usize; 4] {
    let half = |first| Vec::from_iter((first..seeds).step_by(2).map(&finding));
    let all = std::thread::scope(|scope| {
        [scope.spawn(|| half(0)), scope.spawn(|| half(1))].map(|it| it.join().unwrap())
    });
    let count = |test: &dyn Fn(&Finding) -> bool| all.iter().flatten().filter(|it| test(it)).count();
    let [any, near, over] =
        [0.0, 0.9, 1.0].map(|least| count(&|it| it.confirmed.is_ok_and(|it| it.rate > least * truth)));
    let close = count(&|it| (it.predicted / truth - 1.0).abs() < 0.05);
    println!(
        "of {seeds} searches, {any} find a rate, {near} reach 0.9 of {truth:.1}, {over} end over it, {close} predict it within 5%"
    );
    [any, near, over, close]
}

#[test]
fn the_simulated_queue_has_the_mean_latency_of_theory() {
    let run = |load: Load, count, streams, service_ns| {
        simulate(first_of(&load, count), &load, streams, |_, _, _| service_ns)
    };
    for (rate, expected_ns) in [(250.0, 3e6), (400.0, 6e6)] {
        let latencies = run(Load::new(Arrivals::Poisson, rate, 1), 200_000, 1, SERVICE_NS).0;
        assert!((latencies.iter().sum::<u64>() as f64 / 2e5 / expected_ns - 1.0).abs() < 0.05);
    }
    // Two streams take turns, and nothing waits.
    assert_eq!(run(Load::new(Arrivals::Constant, 1e8, 0), 3, 2, 20), (vec![20; 3], 50));
}

#[test]
fn thirty_seconds_confirm_nine_tenths_of_a_steady_device_and_predict_it() {
    let [_, near, over, close] =
        tally(20, erlang_capacity(SLO), |seed| Simulated::new(SLO, seed).finding(30.0));
    assert!(near == 20 && over <= 1 && close == 20);
}

#[test]
#[ignore = "slow"]
fn at_most_5_percent_of_1000_searches_end_over_the_true_capacity() {
    let [any, _, over, _] = tally(1000, erlang_capacity(SLO), |seed| Simulated::new(SLO, seed).finding(6.0));
    assert!(any >= 950 && over <= 50);
    let truth = Simulated::new(SLO, 0).scattered().true_capacity(1_000_000);
    let [any, _, over, _] = tally(200, truth, |seed| Simulated::new(SLO, seed).scattered().finding(6.0));
    assert!(any >= 180 && over <= 10);
}

#[test]
fn batches_of_varied_lengths_are_predicted_and_seldom_overstated() {
    let slo = Slo { limit_ns: 50_000_000, ..SLO };
    let truth = Simulated::new(slo, 0).batching().true_capacity(500_000);
    let [_, near, over, close] = tally(20, truth, |seed| Simulated::new(slo, seed).batching().finding(20.0));
    assert!(near >= 18 && over <= 1 && close == 20);
}

#[test]
fn the_batch_that_serves_most_is_chosen_from_one_calibration() {
    let slo = Slo { limit_ns: 30_000_000, ..SLO };
    let of_size = |size| {
        let mut bench = Simulated::new(slo, 0).batching();
        bench.setting.load.batching = Some(Batching { size, delay_ns: 2_000_000 });
        bench
    };
    let sizes = [1, 2, 4, 16];
    let mut search = Search::new(sizes.map(|size| of_size(size).setting).into());
    search.calibrate(&mut of_size(16), 3.0).unwrap();
    let truths = sizes.map(|size| of_size(size).true_capacity(100_000));
    assert!(truths.iter().all(|truth| 0.95 * truth < truths[search.chosen]), "{truths:?}");
    assert!(
        truths.iter().zip(&search.promises).all(|(truth, it)| (it.rate.unwrap() / truth - 1.0).abs() < 0.1),
        "{truths:?} {:?}",
        search.promises
    );
}

#[test]
fn a_lone_stall_in_any_run_is_set_aside_openly() {
    for stalled in [2, 3, 4, 8, 11] {
        let service =
            move |it: Request| if (it.trial, it.number) == (stalled, 50) { 400_000_000 } else { SERVICE_NS };
        let confirmed = Simulated::new(SLO, stalled).with(service).finding(20.0).confirmed.unwrap();
        assert!(
            confirmed.set_aside && (0.8..1.0).contains(&(confirmed.rate / erlang_capacity(SLO))),
            "run {stalled}: {confirmed:?}"
        );
    }
    assert!(!Simulated::new(SLO, 0).finding(20.0).confirmed.unwrap().set_aside);
}

#[test]
fn stalls_that_come_back_leave_no_rate_but_a_prediction_and_their_cause() {
    // 0.3 s of every 5.9 s is over the limit at any rate, though most short runs hold it.
    for (seed, budget_s) in [(0, 20.0), (1, 20.0), (2, 30.0), (3, 60.0)] {
        let has_busy_host = seed % 2 == 0;
        let found =
            Simulated { has_busy_host, ..Simulated::new(LOOSE, seed).troubled(400, |left_ns| left_ns) }
                .finding(budget_s);
        assert_eq!(found.confirmed.err(), Some(Obstacle::Stalls), "seed {seed}");
        assert!(found.omits_stalls && (450.0..500.0).contains(&found.predicted));
        assert_eq!(found.stalls.cause, Some(if has_busy_host { Cause::Host } else { Cause::Device }));
    }
}

#[test]
fn short_stalls_and_slow_spells_lower_the_rate() {
    let pausing =
        |seed| Simulated::new(Slo { limit_ns: 20_000_000, ..SLO }, seed).troubled(40, |left_ns| left_ns);
    // It then serves 100 a second.
    let throttled = |seed| Simulated::new(LOOSE, seed).troubled(1000, |_| 4 * SERVICE_NS);
    for device in [pausing, throttled] as [fn(u64) -> Simulated; 2] {
        let [_, _, over, _] = tally(20, device(0).true_capacity(500_000), |seed| device(seed).finding(30.0));
        assert!(over <= 1);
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
fn the_rate_holds_over_the_whole_trace_though_trials_replay_little_of_it() {
    for burst in [1_000..3_000, 4_000..4_500, 17_000..17_500] {
        let mut search = bursty(burst.clone()).search(20.0);
        let found = search.finding(20.0, None).confirmed.unwrap();
        assert!((0.85..1.0).contains(&(found.rate / bursty(burst).true_capacity(20_000))), "{found:?}");
        assert!(found.is_capped && (0.05..0.2).contains(&search.share_replayed().unwrap()));
    }
}

#[test]
fn a_trace_with_too_many_arrivals_at_one_moment_leaves_no_rate() {
    let gaps = (0..2000).map(|at| if (1000..1100).contains(&at) { 0.0 } else { 1.0 });
    assert_eq!(Simulated::new(SLO, 0).replaying(gaps).capacity(20.0), Err(Obstacle::Bursts));
}

#[test]
fn a_setting_that_proves_hopeless_is_given_up_early() {
    // Its tail breaks the limit only after it has been calibrated.
    let mut bench = Simulated::new(SLO, 0)
        .with(|it| if it.trial > 3 && it.number.is_multiple_of(20) { 25_000_000 } else { SERVICE_NS });
    assert!(bench.search(20.0).promise().merit(64.0) < 0.0 && bench.now_s() < 12.0);
}

#[test]
fn a_short_budget_and_a_loose_limit_never_confirm_a_rate_that_saturates() {
    let loose = Slo { percentile: 90.0, limit_ns: 10_000_000_000 };
    for seed in 0..20 {
        // It slows down once it is calibrated, and then serves 200 a second.
        let rate = Simulated::new(loose, seed)
            .with(|it| if it.trial > 3 { 5_000_000 } else { 3_000_000 })
            .capacity(4.0)
            .unwrap();
        assert!((100.0..200.0).contains(&rate), "seed {seed}: {rate}");
    }
}

#[test]
fn one_queue_needs_fewer_devices_than_a_random_spread() {
    let mut bench = Simulated::new(SLO, 0);
    let found = bench.search(30.0).finding(30.0, Some((10_000.0, 1.0)));
    let Fleet { shared_queue: Some(shared), random_spread: Some(spread) } = found.fleet.unwrap() else {
        panic!()
    };
    assert_eq!(spread, (10_000.0 / found.confirmed.unwrap().rate).ceil() as u64);
    // 20 devices would be busy all the time.
    assert!((21..=23).contains(&shared) && spread > 34, "{shared}");

    // Evenly spaced arrivals are no longer so once they are spread at random.
    let mut bench = Simulated::new(SLO, 0);
    bench.setting.load.arrivals = Arrivals::Constant;
    let fleet = bench.search(10.0).finding(10.0, Some((10_000.0, 1.0))).fleet.unwrap();
    assert!(fleet.shared_queue <= Some(22) && (32..=36).contains(&fleet.random_spread.unwrap()), "{fleet:?}");
}

#[test]
fn an_impossible_limit_is_told_from_too_short_a_budget() {
    let impossible = Simulated::new(Slo { limit_ns: 1_900_000, ..SLO }, 0).finding(60.0);
    assert_eq!((impossible.confirmed.err(), impossible.predicted), (Some(Obstacle::Limit), 0.0));
    let slow_tail = |it: Request| if it.number.is_multiple_of(20) { 25_000_000 } else { SERVICE_NS };
    assert_eq!(Simulated::new(SLO, 0).with(slow_tail).capacity(60.0), Err(Obstacle::Limit));

    // Too short for the 459 requests that p99 needs; the budget that it then asks for is enough.
    let short = Simulated::new(SLO, 0).finding(0.8);
    let Err(Obstacle::Budget(needed_s)) = short.confirmed else { panic!() };
    assert!((short.predicted / erlang_capacity(SLO) - 1.0).abs() < 0.08);
    assert!(Simulated::new(SLO, 0).capacity(needed_s).is_ok());
}
