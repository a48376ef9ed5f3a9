//! bench-callbacks and bench-queues.

use accelrig_feeds::Result;

use super::session::{Session, check_outputs, is_all_nan};
use crate::cli::{BenchArgs, requests_or_num};
use crate::inputs::{Requests, Unfed, files_named};
use crate::measure::{Feeding, Limit, Samples};
use crate::model::ModelFile;
use crate::process::Exit;

const DEFAULT_REQUESTS: u64 = 10;

pub fn run(args: &BenchArgs, feeding: Feeding) -> Result<Exit> {
    let limit = match args.duration {
        Some(time) => Limit::Time(time),
        None => Limit::Requests(requests_or_num(args.requests)?.unwrap_or(DEFAULT_REQUESTS)),
    };
    let model = ModelFile::open(&args.model)?;
    check_outputs(
        &args.run,
        None,
        [args.model.clone(), model.side_files(), files_named(&args.feed)].concat(),
    )?;
    let unfed = if args.feed.is_empty() { Unfed::Random } else { Unfed::Refuse };
    let requests = Requests::new(&model, &args.run.inputs, &args.feed, unfed)?;

    let session = Session::load(model, &requests, &args.run, feeding, limit)?;
    let needed = if let Limit::Requests(count) = limit { count } else { u64::MAX };
    let (samples, outputs) = (Samples::cycled(requests, session.anchor, needed)?, session.outputs.len());
    let mut finished = session.measure(samples, None)?;

    // Looking at every output would be part of the measurement, so only each slot's last is checked.
    let slots = std::mem::take(&mut finished.measurement.slots);
    let all_nan =
        |output: usize| slots.iter().filter(|slot| is_all_nan(&slot.outputs[output])).count() as u64;
    finished.warn_of_nan((0..outputs).map(all_nan), slots.len() as u64);
    finished.publish()
}
