//! The life of the process: arguments in, exit code out, and Ctrl-C.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use accelrig_core::Context;
use accelrig_feeds::{AtomicFile, Error};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

use crate::cli::{self, Parsed};
use crate::commands;
use crate::console::{self, Console};
use crate::exit::Exit;

/// Runs `command` with the process's arguments; with `None`, the first argument names the command.
pub fn main(command: Option<&str>) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        console::error(&Error::system(format!("internal error, please report it: {panic}")));
        leave(Exit::SystemFailed);
    }));
    let (console, context) = (Arc::<Console>::default(), Context::default());
    watch_signals(console.clone(), context.clone());
    let exit = run(command, std::env::args_os().collect(), &console, context);
    // Every device and slot is gone by now, unless one had to be abandoned.
    let is_shut_down = accelrig_ffi::shut_down();
    if !is_shut_down || matches!(exit, Exit::SystemFailed | Exit::Interrupted) {
        leave(exit);
    }
    ExitCode::from(exit as u8)
}

pub fn run(
    command: Option<&str>,
    arguments: Vec<OsString>,
    console: &Arc<Console>,
    context: Context,
) -> Exit {
    let context = context.with_observer(console.clone()).with_command(cli::as_recorded(&arguments));
    let outcome = cli::parse(command, arguments).and_then(|parsed| match parsed {
        Parsed::Invocation(invocation) => commands::run(*invocation, console, context),
        Parsed::Help(text) => console.say(text).map(|()| Exit::Success),
        Parsed::NoCommand(help) => console.say(help).and(Err(Error::input("name one of the commands above"))),
    });
    outcome.unwrap_or_else(|error| {
        console::error(&error);
        Exit::from(&error)
    })
}

/// Skips the runtimes' exit handlers, which would wait for a device that may hang.
fn leave(exit: Exit) -> ! {
    AtomicFile::discard_all();
    signal_hook::low_level::exit(exit as i32)
}

/// Ctrl-C ends the process at once, unless there are figures to report.
fn watch_signals(console: Arc<Console>, context: Context) {
    // Catching SIGXFSZ turns a file-size limit into an ordinary write error.
    let Ok(mut signals) = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ]) else { return };
    std::thread::spawn(move || {
        for _ in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            if !console.is_measuring() {
                leave(Exit::Interrupted);
            }
            context.cancel();
        }
    });
}
