//! Ctrl-C, and the other signals that ask the process to stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use accelrig_core::Context;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::console::Console;
use crate::exit::Exit;

/// `timeout`, `mpirun` and a closing terminal each send more than one signal for one request to stop.
const ECHO: Duration = Duration::from_secs(2);
/// For reporting the figures. Writing to a pipe that nobody reads would take for ever.
const PATIENCE: Duration = Duration::from_secs(20);

/// A signal ends the process at once, unless there are figures to report.
pub fn watch(console: Arc<Console>, context: Context) {
    // Catching SIGXFSZ turns a file-size limit into an ordinary write error.
    let caught = [SIGINT, SIGTERM, SIGXFSZ].into_iter().chain((!is_under_nohup()).then_some(SIGHUP));
    let Ok(mut signals) = Signals::new(caught) else { return };
    std::thread::spawn(move || {
        let mut stops = signals.forever().filter(|&signal| signal != SIGXFSZ);
        stops.next();
        if console.is_measuring() {
            context.cancel();
            let _ = std::thread::Builder::new().spawn(|| {
                std::thread::sleep(PATIENCE);
                Exit::Interrupted.at_once()
            });
            let first = Instant::now();
            stops.find(|_| first.elapsed() > ECHO);
        }
        Exit::Interrupted.at_once()
    });
}

fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}
