//! precision_tool's prompt, as a view of the compare module.

mod checks;
mod convert;
mod data_paths;
mod drawing;
mod dumps;
mod nodes;
mod prompt;
mod results;
mod suspects;
mod tensors;

use std::cell::OnceCell;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use accelrig_accuracy::compare::{Comparison, Settings};
use accelrig_core::Context;
use accelrig_feeds::{Error, Result};

use crate::cli::{ShellArgs, ShellCommand};
use crate::console::Console;
use crate::debugger::{Outline, Page};
use crate::exit::Exit;
use data_paths::DataPaths;
use dumps::Dumps;
pub use prompt::converse;

pub use results::read as read_results;

/// Nothing is read before a command needs it, and then only once.
pub struct Shell {
    console: Arc<Console>,
    paths: DataPaths,
    settings: Settings,
    dumps: OnceCell<Dumps>,
    graphs: OnceCell<Vec<Outline>>,
    comparison: OnceCell<Comparison>,
    /// The CSV that this shell wrote last.
    csv: Option<PathBuf>,
}

/// Whether a command found nothing wrong.
type Passed = bool;

impl Shell {
    pub fn open(args: &ShellArgs, console: Arc<Console>, context: &Context) -> Result<Self> {
        let settings =
            Settings { precision: args.precision, ..Settings::new(&args.rule.options(), context) }.for_csv();
        let (dumps, graphs, comparison) = Default::default();
        Ok(Self { console, paths: DataPaths::find(args)?, settings, dumps, graphs, comparison, csv: None })
    }

    /// Stops at the first error. A failed check does not stop it, but decides the exit code.
    pub fn run_script(&mut self, lines: impl Iterator<Item = Result<String>>) -> Result<Exit> {
        let mut passed = true;
        for line in lines {
            if self.run_line(&line?, &mut passed)?.is_break() {
                break;
            }
        }
        // A failed standard output counts only now, so that every command has written its files.
        self.console.say("")?;
        Ok(Exit::of_check(passed))
    }

    fn run_line(&mut self, line: &str, passed: &mut Passed) -> Result<ControlFlow<()>> {
        for command in parse_line(line) {
            match command? {
                Some(ShellCommand::Exit) => return Ok(ControlFlow::Break(())),
                Some(command) => *passed &= self.run(&command)?,
                None => {}
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn run(&mut self, command: &ShellCommand) -> Result<Passed> {
        let mut page = Page::default();
        let outcome = match command {
            ShellCommand::Ac { compare, limit } => self.check_all(&mut page, *compare, *limit),
            ShellCommand::Vc { left, right, graph } => self.compare_others(&mut page, left, right, graph),
            ShellCommand::Vcs { file, cosine, limit } => {
                self.suspects(&mut page, file.as_deref(), *cosine, *limit)
            }
            ShellCommand::Ls(args) => self.list(&mut page, args).map(|()| true),
            ShellCommand::Ni(args) => self.node(&mut page, args),
            ShellCommand::Pt { subject } => self.print_tensors(&mut page, subject.name()).map(|()| true),
            ShellCommand::Cp(args) => self.compare_pair(&mut page, args),
            ShellCommand::Dc { subject, format, output } => {
                self.convert(&mut page, subject.name(), *format, output.as_deref()).map(|()| true)
            }
            ShellCommand::Culprits { limit } => self.culprits(&mut page, *limit),
            ShellCommand::Help(text) => self.console.say(text).map(|()| true),
            ShellCommand::Exit => Ok(true),
        };
        // What was found before an error is still worth seeing.
        let _ = self.console.say(page);
        outcome
    }
}

fn cached<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

/// One at a time, so that the commands before a wrong one still run. `None` stands for no command.
pub fn parse_line(line: &str) -> impl Iterator<Item = Result<Option<ShellCommand>>> {
    commands_in(line.trim_start_matches('\u{feff}')).into_iter().map(|text| {
        let unclosed = || Error::input(format!("a quote is not closed in: {text}"));
        let words = shlex::split(text).ok_or_else(unclosed)?;
        if words.is_empty() { Ok(None) } else { ShellCommand::from_words(words).map(Some) }
    })
}

/// Splits at semicolons that are neither quoted nor in a comment.
fn commands_in(line: &str) -> Vec<&str> {
    let (mut commands, mut start, mut quote) = (Vec::new(), 0, None);
    let mut characters = line.char_indices();
    while let Some((at, character)) = characters.next() {
        match (character, quote) {
            ('\\', None | Some('"')) => drop(characters.next()),
            ('\'' | '"', None) => quote = Some(character),
            (_, Some(open)) if character == open => quote = None,
            ('#', None) if at == start || line[..at].ends_with([' ', '\t']) => break,
            (';' | '\n', None) => {
                commands.push(&line[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    commands.push(&line[start..]);
    commands
}
