//! Calibrates one loaded model, and confirms a rate on it. It sees the device and the clock only through [`Bench`].

use accelrig_feeds::Result;

use super::fleet::Fleet;
use super::model::Model;
use super::service::Service;
use super::setting::Setting;
use super::stalls::Stalls;
use super::trial::{Bench, Probe, Run, Stage};
use super::verdict::{Agreement, Confirmed, Evidence, slowdown};
use crate::confidence::samples_needed;
use crate::load::{Load, Ticket};

const TRIALS: usize = 8;
/// The rest of the confirming time is for closing trials, at the answer itself.
const BEFORE_CLOSING: f64 = 0.85;
const MOST_CLOSING: usize = 4;
/// The part of the late share that a trial aims at, which is about what can be confirmed.
const AIM: f64 = 0.75;
/// Bounds the memory that a trial takes.
const MOST_ARRIVALS: u64 = 100_000;
const FEWEST_ARRIVALS: u64 = 5;
/// The arrivals of a simulation that aims or ranks, and the most for one that is reported.
const SIMULATED: [u64; 2] = [20_000, 400_000];
/// So few stalls are luck, and say nothing of which setting is better.
const STALLS_BY_CHANCE: usize = 3;
/// A stall is set aside only if it leaves less than this part of the rate.
const WORTH_SETTING_ASIDE: f64 = 0.8;

/// Why no rate was confirmed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// Requests take longer than the limit even without waiting.
    Limit,
    /// Batches wait too long to fill at a low rate, and for a stream at a high one.
    Delay,
    Stalls,
    /// The trace has so many arrivals at one moment that the limit is missed at any rate.
    Bursts,
    /// Every trial missed the limit, down to this rate.
    NoneHeld(f64),
    /// There were too few requests to tell. It takes a budget of this many seconds, or more.
    Budget(f64),
}

/// What the simulation expects of a setting. Rates are in arrivals a second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Promise {
    pub peak_rate: f64,
    pub service_ns: u64,
    pub rate: Option<f64>,
}

pub struct Finding {
    pub confirmed: std::result::Result<Confirmed, Obstacle>,
    /// Both are 0 if no rate holds.
    pub predicted: f64,
    pub without_stalls: f64,
    /// Whether the stalls leave no rate, so that `predicted` is that without them.
    pub omits_stalls: bool,
    /// Whether a tenth of the confirmed rate misses the limit, as it does if batches wait long to fill.
    pub misses_when_quiet: bool,
    pub agreement: Option<Agreement>,
    pub stalls: Stalls,
    pub fleet: Option<Fleet>,
}

/// The settings differ only in how many items a batch may hold, so all go by the same service times.
pub struct Search {
    settings: Vec<Setting>,
    pub promises: Vec<Promise>,
    pub chosen: usize,
    runs: Vec<Run>,
    /// The rate that the trials confirm, and the run that was left out for it.
    verdict: Option<(f64, Option<usize>)>,
    /// Each with its setting.
    pub probes: Vec<(usize, Probe)>,
}

impl Promise {
    /// Among settings that cannot hold the limit, the quickest comes nearest.
    pub fn merit(&self, items_per_arrival: f64) -> f64 {
        self.rate.map_or(-(self.service_ns as f64), |rate| rate * items_per_arrival)
    }
}

impl Search {
    pub fn new(settings: Vec<Setting>) -> Self {
        let promises = vec![Promise::default(); settings.len()];
        Self { settings, promises, chosen: 0, runs: Vec::new(), verdict: None, probes: Vec::new() }
    }

    pub fn promise(&self) -> Promise {
        self.promises[self.chosen]
    }

    fn setting(&self) -> &Setting {
        &self.settings[self.chosen]
    }

    /// Each run has arrivals and samples that no earlier one had.
    fn run(
        &mut self,
        bench: &mut dyn Bench,
        mut load: Load,
        count: u64,
        paced: Option<(Stage, f64)>,
    ) -> Result<&Run> {
        load.round = self.runs.len() as u64 + 1;
        let run = Run::new(bench.offer(&load, count.min(MOST_ARRIVALS))?, load, self.setting(), paced);
        self.probes.extend(run.probe.map(|probe| (self.chosen, probe)));
        self.runs.push(run);
        Ok(&self.runs[self.runs.len() - 1])
    }

    fn trial(&mut self, bench: &mut dyn Bench, stage: Stage, rate: f64, seconds: f64) -> Result<bool> {
        let (count, paced) =
            (((rate * seconds) as u64).max(FEWEST_ARRIVALS), Some((stage, self.promise().peak_rate)));
        Ok(self.run(bench, self.setting().at(rate), count, paced)?.probe.is_some_and(|it| it.held))
    }

    /// Works out the promises anew: of the chosen setting, or of all, and then chooses again.
    fn predict(&mut self, may_choose: bool) {
        let service = Service::fit(&self.runs, None).without_longest(STALLS_BY_CHANCE);
        let mut calm = None;
        for index in (0..self.settings.len()).filter(|&index| may_choose || index == self.chosen) {
            let model = Model::new(&self.settings[index], &service, SIMULATED[0]);
            // Stalls may pass, so they leave some hope, unless they are what too many requests are like.
            let rate = model.rate(1.0, 1.0, 6).or_else(|| {
                let calm =
                    calm.get_or_insert_with(|| Service::fit(&self.runs, None).without_longest(usize::MAX));
                (!model.is_too_slow())
                    .then(|| Model::new(model.setting, calm, SIMULATED[0]).rate(1.0, 1.0, 6))
                    .flatten()
            });
            self.promises[index] = Promise { peak_rate: model.peak, service_ns: model.service_ns(), rate };
        }
        let merit = |index: usize| self.promises[index].merit(1.0);
        if may_choose {
            self.chosen =
                (0..self.settings.len()).fold(0, |best, at| if merit(at) > merit(best) { at } else { best });
        }
    }

    /// Runs batches of every size at full speed, and then the best setting at the rate that those promise.
    pub fn calibrate(&mut self, bench: &mut dyn Bench, until_s: f64) -> Result<()> {
        let (largest, setting) =
            (self.settings.iter().map(Setting::batch).max().unwrap_or(1), self.setting().clone());
        let rows = |count| (setting.size_of)(Ticket::in_turn(0, count)).rows;
        let mut sizes = Vec::from_iter(std::iter::successors(Some(largest), |&size| {
            (size > 1 && rows(1) < rows(largest)).then(|| size.div_ceil(2))
        }));
        let floods_end_s = (bench.now_s() + until_s) / 2.0;
        // The first pass tells how long a request takes, and the second fills the time.
        let mut times_s = Vec::new();
        for &size in &sizes {
            let count = 2 * setting.streams * size;
            times_s.push(
                self.run(bench, setting.flood(size), count as u64, None)?.length_ns as f64
                    / 1e9
                    / count as f64,
            );
        }
        while let Some((size, time_s)) = sizes.pop().zip(times_s.pop()) {
            let count = ((floods_end_s - bench.now_s()) / (sizes.len() + 1) as f64 / time_s) as u64
                / size as u64
                * size as u64;
            if count > 0 {
                self.run(bench, setting.flood(size), count, None)?;
            }
        }
        self.predict(true);
        self.explore(bench, until_s)
    }

    /// A trial at the promised rate, where the device also idles, if there is time for one.
    pub fn explore(&mut self, bench: &mut dyn Bench, until_s: f64) -> Result<()> {
        let seconds = until_s - bench.now_s();
        if let Some(rate) = self.promise().rate.filter(|rate| rate * seconds >= FEWEST_ARRIVALS as f64) {
            self.trial(bench, Stage::Explore, rate, seconds)?;
            self.predict(true);
        }
        Ok(())
    }

    fn confirming(&self) -> impl Iterator<Item = Probe> {
        self.runs.iter().filter_map(Run::confirming)
    }

    /// `None` if there is no hope.
    fn aim(&mut self) -> Option<f64> {
        let service = Service::fit(&self.runs, None).without_longest(1);
        let model = Model::new(self.setting(), &service, SIMULATED[0]);
        let (aim, peak_rate) = (model.rate(slowdown(&model), AIM, 5), model.peak);
        self.promises[self.chosen].peak_rate = peak_rate;
        aim.or_else(|| {
            self.predict(false);
            self.promise().rate.map(|rate| AIM * rate)
        })
    }

    /// Trials a little under the predicted rate, and then at the rate that they confirm.
    pub fn confirm(&mut self, bench: &mut dyn Bench, until_s: f64) -> Result<()> {
        let closing_s = bench.now_s() + BEFORE_CLOSING * (until_s - bench.now_s());
        let wanted = 2 * samples_needed(self.setting().slo.quantile());
        let (mut aimed, mut has_held) = (None, false);
        for left in (1..=TRIALS).rev() {
            if !has_held || left % 2 == 0 {
                aimed = self.aim();
            }
            let (Some(aim), seconds) = (aimed, closing_s - bench.now_s()) else { return Ok(()) };
            // Any slower, and too few requests would arrive. A higher rate is the harder test.
            let missing = wanted.saturating_sub(self.confirming().map(|it| it.arrivals).sum());
            let rate = aim.max((missing as f64 / seconds).min(0.8 * self.promise().peak_rate));
            if rate * seconds >= FEWEST_ARRIVALS as f64 {
                has_held = self.trial(bench, Stage::Confirm, rate, seconds / left as f64)?;
            }
        }
        // The answer only falls from here on, so that looking again gives no further chance of a false pass.
        self.verdict = self.highest_rate(f64::INFINITY);
        for left in (1..=MOST_CLOSING).rev() {
            let seconds = (until_s - bench.now_s()) / left.min(2) as f64;
            let Some((rate, _)) = self.verdict.filter(|it| it.0 * seconds >= FEWEST_ARRIVALS as f64) else {
                break;
            };
            if self.trial(bench, Stage::Confirm, rate, seconds)? {
                break;
            }
            self.verdict = self.highest_rate(rate);
        }
        Ok(())
    }

    /// Gives `ask` the model and the evidence of all runs but one.
    fn with_evidence<T>(&self, left_out: Option<usize>, ask: impl FnOnce(&Model, &Evidence) -> T) -> T {
        let (service, tried) =
            (Service::fit(&self.runs, left_out), self.confirming().map(|it| it.arrivals).sum::<u64>());
        let model = Model::new(self.setting(), &service, (25 * tried).clamp(SIMULATED[0], SIMULATED[1]));
        let runs = self.runs.iter().enumerate().filter(|it| Some(it.0) != left_out).map(|it| it.1);
        ask(&model, &Evidence::new(&model, runs))
    }

    /// With the run that had to be left out, if any: the only one with a stall that by itself broke the limit.
    fn highest_rate(&self, most: f64) -> Option<(f64, Option<usize>)> {
        let (with_all, lone) = self.with_evidence(None, |model, evidence| {
            let stalls = &model.service.stalls;
            let least_ns = stalls.first().map_or(0, |it| it.length_ns / 4).max(self.setting().slo.limit_ns);
            let mut long = stalls.iter().take_while(|it| it.length_ns > least_ns);
            (
                evidence.highest_rate(most),
                long.next().map(|it| it.run).filter(|&run| long.all(|it| it.run == run)),
            )
        });
        let without = lone.and_then(|_| self.with_evidence(lone, |_, evidence| evidence.highest_rate(most)));
        let without = without.filter(|rate| with_all.unwrap_or(0.0) < WORTH_SETTING_ASIDE * rate);
        without.map(|rate| (rate, lone)).or(with_all.map(|rate| (rate, None)))
    }

    /// `plan` is a demand in arrivals a second, and the part of each device that may be used.
    pub fn finding(&mut self, budget_s: f64, plan: Option<(f64, f64)>) -> Finding {
        let (left_out, service) = (self.verdict.and_then(|it| it.1), Service::fit(&self.runs, None));
        let stalls = Stalls::of(&service.stalls, &self.runs, self.setting().streams);
        let calm = service.without_longest(usize::MAX);
        // No rate is given that the device has not been seen to hold.
        let held = self.confirming().filter(|it| it.held).map(|it| it.rate).reduce(f64::max);
        let rate = self.verdict.zip(held).map(|((rate, _), held)| rate.min(held));
        let (finding, promise) = self.with_evidence(left_out, |model, evidence| {
            let with_stalls = model.rate(1.0, 1.0, 7);
            let calm_rate = if stalls.count > 0 {
                Model::new(model.setting, &calm, model.arrivals).rate(1.0, 1.0, 7)
            } else {
                with_stalls
            };
            let predicted = with_stalls.or(calm_rate).unwrap_or(0.0);
            let confirmed =
                rate.map(|rate| Confirmed { set_aside: left_out.is_some(), ..evidence.describe(rate) });
            let confirmed_share = rate.filter(|_| predicted > 0.0).map(|rate| rate / predicted);
            let finding = Finding {
                confirmed: confirmed.ok_or_else(|| self.obstacle(model, [with_stalls, calm_rate], budget_s)),
                predicted,
                misses_when_quiet: rate
                    .filter(|_| model.setting.batch() > 1)
                    .is_some_and(|rate| !model.setting.is_held_by(&model.latencies(rate / 10.0, 1.0))),
                without_stalls: calm_rate.unwrap_or(0.0),
                omits_stalls: with_stalls.is_none() && calm_rate.is_some(),
                agreement: evidence.agreement().map(|it| Agreement { confirmed_share, ..it }),
                stalls,
                fleet: plan
                    .zip(rate)
                    .map(|((demand, used), rate)| Fleet::of(model, demand, used * rate, predicted)),
            };
            (
                finding,
                Promise {
                    peak_rate: model.peak,
                    service_ns: model.service_ns(),
                    rate: with_stalls.or(calm_rate),
                },
            )
        });
        self.promises[self.chosen] = promise;
        finding
    }

    fn obstacle(&self, model: &Model, [with_stalls, calm]: [Option<f64>; 2], budget_s: f64) -> Obstacle {
        let (setting, tried) = (model.setting, Vec::from_iter(self.confirming()));
        let Some(calm) = calm.filter(|_| self.promise().rate.is_some()) else {
            return match (model.is_too_slow(), setting.load.arrivals.trace(), setting.batch()) {
                (false, Some(_), _) => Obstacle::Bursts,
                (false, None, 2..) => Obstacle::Delay,
                _ => Obstacle::Limit,
            };
        };
        let needed = samples_needed(setting.slo.quantile());
        let is_enough = tried.iter().map(|it| it.arrivals).sum::<u64>() >= needed;
        if with_stalls.is_none() && model.service.stalls.len() > 1
            || is_enough && with_stalls < Some(WORTH_SETTING_ASIDE * calm)
        {
            Obstacle::Stalls
        } else if is_enough && !tried.iter().any(|it| it.held) && tried.iter().any(|it| it.rate <= calm) {
            Obstacle::NoneHeld(tried.iter().map(|it| it.rate).fold(f64::INFINITY, f64::min))
        } else {
            // Bounds are loose on the fewest requests.
            Obstacle::Budget((5.0 * needed as f64 / calm).max(2.0 * budget_s).ceil())
        }
    }

    /// The part of a trace's arrivals that any trial sent to the device.
    pub fn share_replayed(&self) -> Option<f64> {
        let trace = self.setting().load.arrivals.trace()?;
        let mut is_sent = vec![false; trace.arrivals() as usize];
        for (first, probe) in self.runs.iter().filter_map(|run| Some((run.load.first_of(trace), run.probe?)))
        {
            (first..first + probe.arrivals).for_each(|at| is_sent[(at % trace.arrivals()) as usize] = true);
        }
        Some(is_sent.iter().filter(|&&it| it).count() as f64 / is_sent.len() as f64)
    }
}
