//! A report as scripts written for Model Runtime's tools expect it.

use std::sync::atomic::{AtomicBool, Ordering};

use accelrig_feeds::Result;

use crate::console;
use crate::process::Exit;
use crate::report::BenchReport;

static IS_ACTING: AtomicBool = AtomicBool::new(false);

pub fn set_acting(is_acting: bool) {
    IS_ACTING.store(is_acting, Ordering::Relaxed);
}

/// Those tools start a line with a thread's id, and scripts count fields from there.
fn tagged(line: &str) -> String {
    format!("[{}] {line}\n", std::process::id())
}

pub fn text_of(report: &BenchReport, is_saved: bool) -> String {
    let text = report.to_string();
    if !IS_ACTING.load(Ordering::Relaxed) {
        return text;
    }
    // Such a script takes the last line for success.
    let has_succeeded = is_saved && report.complete && report.passed();
    text.lines().filter(|line| has_succeeded || !line.ends_with(" items / sec")).map(tagged).collect()
}

pub fn close_real_data(exit: Exit) -> Result<Exit> {
    if exit == Exit::Success && IS_ACTING.load(Ordering::Relaxed) {
        console::say(tagged("Main thread returned"))?;
    }
    Ok(exit)
}
