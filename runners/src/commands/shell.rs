//! `accelrig shell`: commands from `-c`, from a pipe, or from a person.

use std::io;
use std::sync::Arc;

use accelrig_core::Context;
use accelrig_core::trust::NamedFiles;
use accelrig_feeds::text::Lines;
use accelrig_feeds::{Error, Result};

use crate::cli::ShellArgs;
use crate::console::{self, Console};
use crate::exit::Exit;
use crate::shell::{self, Shell};

pub fn run(args: &ShellArgs, console: &Arc<Console>, context: &Context) -> Result<Exit> {
    let files = NamedFiles::default().models(args.model.iter().chain(&args.graph)).data(&args.folders);
    context.with_limits(args.wait.limits()).job(&files, |context| {
        let mut shell = Shell::open(args, console.clone(), context)?;
        context.take_warnings().iter().for_each(console::warn);
        if !args.command.is_empty() {
            shell.run_script(
                args.command.iter().flat_map(|script| script.split(['\n', '\r'])).map(|line| Ok(line.into())),
            )
        } else if console::is_interactive() {
            shell::converse(&mut shell)
        } else {
            let unreadable = |cause| Error::input(cause).context("standard input");
            shell.run_script(Lines::new(io::stdin().lock()).map(|line| line.map_err(unreadable)))
        }
    })
}
