//! Prints a job's warnings and result, and chooses the exit code.

use std::fmt::Display;

use accelrig_bench::measure::Ending;
use accelrig_feeds::Result;
use accelrig_report::View;

use crate::console::{self, Console};
use crate::exit::Exit;
use crate::jobs::finished::Finished;

pub fn show<T: View>(finished: &Finished<T>, console: &Console) -> Result<Exit> {
    show_as(&finished.report, finished, console)
}

/// A failed device counts before a file that was not saved, and that before a failed standard output.
pub fn show_as<T: View>(
    text: impl Display,
    Finished { report, ending, saved }: &Finished<T>,
    console: &Console,
) -> Result<Exit> {
    report.view().warnings().iter().for_each(console::warn);
    let shown = console.say(text);
    let exit = match ending {
        Ending::Complete => Exit::of_check(report.passed()),
        Ending::Interrupted => Exit::Interrupted,
        Ending::RequestFailed(error) | Ending::Aborted(error) => return Err(error.clone()),
    };
    saved.clone().and(shown).map(|()| exit)
}
