//! Runs the models of a plan on the device, each sample once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use accelrig_feeds::{DType, Result};
use accelrig_ffi::DeviceInfo;

use super::plan::{Plan, Way};
use super::samples::Samples;
use super::score::Score;
use super::session::{Runtime, Session};

/// The regions that a model keeps. `None` does not even keep what overflows.
pub type Choice<'a> = Option<&'a [usize]>;
type Key = Option<Vec<usize>>;
type Scores = HashMap<Key, BTreeMap<u64, Score>>;

pub struct Judge<'a> {
    samples: &'a Samples<'a>,
    device: &'a Rc<Runtime>,
    emulator: &'a Rc<Runtime>,
    scores: Scores,
    infos: HashMap<Key, DeviceInfo>,
    /// Only the latest model stays loaded: on the device, and emulated.
    latest: Option<(Key, [Option<Session>; 2])>,
    /// False once the device has proved to lack the kernels of a model that is emulated.
    uses_device: bool,
}

fn key(choice: Choice) -> Key {
    choice.map(|kept| Vec::from_iter(BTreeSet::from_iter(kept.iter().copied())))
}

impl<'a> Judge<'a> {
    pub fn new(samples: &'a Samples<'a>, device: &'a Rc<Runtime>, emulator: &'a Rc<Runtime>) -> Self {
        Self {
            samples,
            device,
            emulator,
            scores: HashMap::new(),
            infos: HashMap::new(),
            latest: None,
            uses_device: true,
        }
    }

    pub fn unload(&mut self) {
        self.latest = None;
    }

    /// For when the plan changes. Returns what was known, in case it changes back.
    pub fn replace(&mut self, scores: Scores) -> Scores {
        self.unload();
        std::mem::replace(&mut self.scores, scores)
    }

    /// For when a region gets another remedy.
    pub fn forget(&mut self, region: usize) {
        let keeps = |key: &Key| key.iter().flatten().any(|&it| it == region);
        self.scores.retain(|key, _| !keeps(key));
        self.latest.take_if(|it| keeps(&it.0));
    }

    fn sessions(&mut self, plan: &Plan, choice: Choice) -> Result<&mut [Option<Session>; 2]> {
        if let Some(latest) = self.latest.take().filter(|it| it.0 == key(choice)) {
            return Ok(&mut self.latest.insert(latest).1);
        }
        let mut real =
            self.uses_device.then(|| self.device.session(&plan.build(choice, false)?)).transpose()?;
        // Few runtimes have bfloat16 kernels on a CPU.
        if matches!(&plan.way, Way::Convert(it) if it.is_emulated && it.dtype == DType::BF16)
            && let Some(session) = &mut real
            && let Err(error) = session.load(&self.samples.inputs(0)?)
        {
            let (device, context) = (&self.device.device, self.samples.context);
            context.watchdog().check()?;
            context.warn(format!("{device} cannot run the model, so it was only emulated: {error}"));
            (real, self.uses_device) = (None, false);
        }
        let emulated =
            plan.is_emulated().then(|| self.emulator.session(&plan.build(choice, true)?)).transpose()?;
        Ok(&mut self.latest.insert((key(choice), [real, emulated])).1)
    }

    /// Where a model is emulated too, the worse of its two runs counts.
    pub fn scores(&mut self, plan: &Plan, choice: Choice, chosen: &[u64]) -> Result<Vec<Score>> {
        let (samples, mut scores) = (self.samples, Vec::new());
        for &sample in chosen {
            let mut score = self.scores.get(&key(choice)).and_then(|it| it.get(&sample)).copied();
            if score.is_none() {
                let inputs = samples.inputs(sample)?;
                for session in self.sessions(plan, choice)?.iter_mut().flatten() {
                    let own = samples.score(sample, &session.run(&inputs)?)?;
                    score = Some(score.map_or(own, |it| it.worse(own)));
                }
                self.infos.extend(self.device.info.borrow().clone().map(|it| (key(choice), it)));
                self.scores.entry(key(choice)).or_default().extend(score.map(|it| (sample, it)));
            }
            scores.extend(score);
        }
        Ok(scores)
    }

    /// Of the samples that have run.
    pub fn known(&self, choice: Choice) -> Vec<Score> {
        self.scores.get(&key(choice)).into_iter().flat_map(|it| it.values().copied()).collect()
    }

    pub fn info(&self, choice: Choice) -> Option<&DeviceInfo> {
        self.infos.get(&key(choice))
    }

    pub fn latency(&mut self, plan: &Plan, choice: Choice) -> Result<Option<u64>> {
        let inputs = self.samples.inputs(0)?;
        self.sessions(plan, choice)?[0].as_mut().map(|it| it.latency(&inputs)).transpose()
    }
}
