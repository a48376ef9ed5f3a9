//! The life of the process: arguments in, and exit code out.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use accelrig_core::Context;
use accelrig_feeds::Error;

use crate::cli::{self, Parsed};
use crate::console::{self, Console};
use crate::exit::Exit;
use crate::{commands, crash, signals};

/// Runs `command` with the process's arguments; with `None`, the first argument names the command.
pub fn main(command: Option<&str>) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        console::error(&Error::system(format!("internal error, please report it: {panic}")));
        Exit::SystemFailed.at_once();
    }));
    let (console, context) = (Arc::<Console>::default(), Context::default());
    let name = command.map(OsString::from).or_else(|| std::env::args_os().nth(1));
    if name.is_some_and(|it| it == "compare" || it == "offline-dump") {
        accelrig_ffi::share_one_heap();
    }
    crash::watch(console.clone());
    signals::watch(console.clone(), context.clone());
    let exit = run(command, std::env::args_os().collect(), &console, context);
    // Every device and slot is gone by now, unless one had to be abandoned.
    let is_shut_down = accelrig_ffi::shut_down() && console.runtime_calls().is_empty();
    if !is_shut_down || matches!(exit, Exit::SystemFailed | Exit::Interrupted) {
        exit.at_once();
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
