//! Everything that reaches the terminal. Names come from users' files, so control characters are escaped.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use accelrig_core::{Observer, PhaseLength};
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

fn printable_lines(text: &str) -> String {
    text.lines().map(|line| printable(line) + "\n").collect()
}

/// How long a question waits: a script may have a terminal too, and must not hang.
const PATIENCE: Duration = Duration::from_secs(15);

/// The terminal of one command.
#[derive(Default)]
pub struct Console {
    /// Set for a command that writes a file to standard output, which text would spoil.
    text_on_standard_error: AtomicBool,
    is_measuring: AtomicBool,
    failure: OnceLock<Error>,
    runtime_calls: Mutex<Vec<Weak<RuntimeCall>>>,
}

pub struct RuntimeCall {
    pub runtime: &'static str,
    pub stage: String,
}

impl Console {
    /// A result. A reader that has gone away, as `head` does, is no failure.
    ///
    /// After one failure every call fails. So a line that comes before files are saved may ignore the error,
    /// and leave it to the command's last line.
    pub fn say(&self, text: impl Display) -> Result<()> {
        if let Some(earlier) = self.failure.get() {
            return Err(earlier.clone());
        }
        let text = printable_lines(&text.to_string());
        if self.text_on_standard_error.load(Relaxed) {
            let _ = io::stderr().write_all(text.as_bytes());
            return Ok(());
        }
        match io::stdout().lock().write_all(text.as_bytes()) {
            Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
                let failure = Error::system(format!("cannot write to standard output: {cause}"));
                Err(self.failure.get_or_init(|| failure).clone())
            }
            _ => Ok(()),
        }
    }

    pub fn is_measuring(&self) -> bool {
        self.is_measuring.load(Relaxed)
    }

    /// Those that have not returned.
    pub fn runtime_calls(&self) -> Vec<Arc<RuntimeCall>> {
        self.listed_calls().iter().filter_map(Weak::upgrade).collect()
    }

    fn listed_calls(&self) -> MutexGuard<'_, Vec<Weak<RuntimeCall>>> {
        self.runtime_calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Console {
    fn note(&self, text: &str) {
        note(text);
    }

    fn warning(&self, text: &str) {
        warn(text);
    }

    fn announce(&self, lines: &str) {
        let _ = self.say(lines);
    }

    /// Draws on a terminal only.
    fn begin_phase(&self, title: &'static str, length: PhaseLength) -> Box<dyn FnMut(u64)> {
        let (length, template) = match length {
            PhaseLength::Requests(count) => (count, "{msg} {wide_bar} {pos}/{len}, {eta} left"),
            PhaseLength::Nanoseconds(time) => (time, "{msg} {wide_bar} {percent}%"),
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        // It clears itself when it is dropped.
        let bar = ProgressBar::new(length).with_style(style).with_message(title);
        Box::new(move |done| bar.set_position(done))
    }

    fn enter_runtime(&self, runtime: &'static str, stage: &str) -> Box<dyn Send> {
        let (call, mut calls) = (Arc::new(RuntimeCall { runtime, stage: stage.into() }), self.listed_calls());
        calls.retain(|earlier| earlier.strong_count() > 0);
        calls.push(Arc::downgrade(&call));
        Box::new(call)
    }

    fn ask(&self, question: &str) -> Option<String> {
        is_interactive().then(|| ask(question)).flatten()
    }

    fn measuring_begins(&self) {
        self.is_measuring.store(true, Relaxed);
    }

    fn standard_output_taken(&self) {
        self.text_on_standard_error.store(true, Relaxed);
    }
}

pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "note: {}", printable(&text.to_string()));
}

pub fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "warning: {}", printable(&text.to_string()));
}

pub fn error(error: &Error) {
    error_to(io::stderr(), error);
}

pub fn error_to(mut stream: impl Write, error: &Error) {
    let _ = stream.write_all(format!("error: {}", printable_lines(&error.to_string())).as_bytes());
}

/// Whether a person can see a question and answer it.
pub fn is_interactive() -> bool {
    // A background job that reads its terminal would be stopped.
    let in_foreground =
        || rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|it| it == rustix::process::getpgrp());
    io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal() && in_foreground()
}

/// `None` if no answer comes in time.
fn ask(question: &str) -> Option<String> {
    let _ = write!(io::stderr(), "{} ", printable_lines(question).trim_end());
    let (stdin, mut answer) = (io::stdin(), String::new());
    let ready = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Timespec::try_from(PATIENCE).ok().as_ref());
    if ready.is_ok_and(|count| count > 0) && stdin.read_line(&mut answer).is_ok_and(|length| length > 0) {
        return Some(answer.trim().to_owned());
    }
    let _ = writeln!(io::stderr());
    None
}
