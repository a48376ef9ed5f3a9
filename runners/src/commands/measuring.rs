//! The benchmarks and real-data, which read `NUM`, and may stand in for Model Runtime's tools.

use accelrig_bench::options::{BenchOptions, RunOptions};
use accelrig_bench::result::BenchReport;
use accelrig_core::Context;
use accelrig_feeds::Result;

use super::show::{show, show_as};
use crate::cli::{OutputStyle, requests_or_num};
use crate::console::Console;
use crate::exit::Exit;
use crate::jobs::finished::{self, Finished};

pub fn bench(
    mut options: BenchOptions,
    style: OutputStyle,
    console: &Console,
    context: &Context,
) -> Result<Exit> {
    if options.duration.is_none() {
        options.requests = requests_or_num(options.requests)?;
    }
    show_in(style, &finished::bench(&options, context)?, console)
}

pub fn real_data(
    mut options: RunOptions,
    style: OutputStyle,
    console: &Console,
    context: &Context,
) -> Result<Exit> {
    if options.requests.is_none() {
        (options.requests, options.requests_source) = (requests_or_num(None)?, "NUM");
    }
    let exit = show_in(style, &finished::run(&options, context)?, console)?;
    if exit == Exit::Success && style == OutputStyle::ModelRunner {
        console.say(tagged("Main thread returned"))?;
    }
    Ok(exit)
}

fn show_in(style: OutputStyle, finished: &Finished<BenchReport>, console: &Console) -> Result<Exit> {
    if style != OutputStyle::ModelRunner {
        return show(finished, console);
    }
    // A script written for those tools takes the last line for success.
    let Finished { report, saved, .. } = finished;
    let (has_succeeded, text) = (saved.is_ok() && report.passed(), report.to_string());
    let lines = text.lines().filter(|line| has_succeeded || !line.ends_with(" items / sec"));
    show_as(String::from_iter(lines.map(tagged)), finished, console)
}

/// Model Runtime's tools start a line with a thread's id, and scripts count fields from there.
fn tagged(line: &str) -> String {
    format!("[{}] {line}\n", std::process::id())
}
