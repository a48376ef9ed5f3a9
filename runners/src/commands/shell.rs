//! `accelrig shell`: commands from `-c`, from a pipe, or from a person.

use std::io;

use accelrig_feeds::Result;

use crate::cli::ShellArgs;
use crate::console;
use crate::inputs::text;
use crate::process::Exit;
use crate::shell::{self, Shell};
use crate::trust;

pub fn run(args: &ShellArgs) -> Result<Exit> {
    let mut shell = Shell::open(args)?;
    trust::take_warnings().iter().for_each(console::warn);
    if !args.command.is_empty() {
        shell.run_script(args.command.iter().flat_map(|it| it.lines()).map(|line| Ok(line.into())))
    } else if console::is_interactive() {
        shell::converse(&mut shell)
    } else {
        shell.run_script(text::commands(io::stdin().lock()))
    }
}
