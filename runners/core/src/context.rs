//! What a job needs beside its options: trust in its files, a way to be stopped, and someone to tell.

use std::ffi::OsString;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use accelrig_feeds::{Error, Result};

use crate::observer::{Observer, Silent};
use crate::trust::{NamedFiles, Trust};
use crate::warnings;
use crate::watchdog::{TimeLimits, Watchdog};

/// The surroundings of a job. The default prints nothing, and checks no hashes.
///
/// Jobs share no state but loaded runtimes, so several may run at once, with one context or with several.
#[derive(Clone)]
pub struct Context {
    observer: Arc<dyn Observer>,
    cancelled: Arc<AtomicBool>,
    sha256: Vec<OsString>,
    command: Vec<String>,
    limits: TimeLimits,
    job: Arc<JobState>,
    watchdog: Watchdog,
}

#[derive(Default)]
struct JobState {
    is_running: bool,
    trust: Trust,
    warnings: Mutex<Vec<String>>,
}

impl Default for Context {
    fn default() -> Self {
        let (cancelled, sha256, command, limits, job, watchdog) = Default::default();
        Self { observer: Arc::new(Silent), cancelled, sha256, command, limits, job, watchdog }
    }
}

impl Context {
    #[must_use]
    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// Lets jobs load only model files with these hashes. Each is a value of `--sha256`.
    #[must_use]
    pub fn with_sha256(self, hashes: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { sha256: hashes.into_iter().map(Into::into).collect(), ..self }
    }

    /// The command line that results record.
    #[must_use]
    pub fn with_command(self, command: Vec<String>) -> Self {
        Self { command, ..self }
    }

    /// Asks the jobs of this context and of its clones to stop. There is no undoing it.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Release);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Acquire)
    }
}

/// For the jobs themselves.
#[doc(hidden)]
impl Context {
    /// For the jobs that start from the returned context.
    #[must_use]
    pub fn with_limits(&self, limits: TimeLimits) -> Self {
        Self { limits, ..self.clone() }
    }

    /// For a job whose remarks are of no interest. It is still cancelled with this one.
    #[must_use]
    pub fn quiet(&self) -> Self {
        Self { cancelled: self.cancelled.clone(), ..Self::default() }
    }

    /// Checks `files` before anything parses them, runs `work`, and checks that they have not changed.
    /// A job within a job shares the outer one's trust, but has a watchdog of its own.
    pub fn job<T>(&self, files: &NamedFiles, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.check_cancelled()?;
        let watchdog = Watchdog::new(self.limits, self.observer.clone(), self.cancelled.clone());
        let mut context = Self { watchdog, ..self.clone() };
        let watched = |context: &Self| context.watchdog.watch(|| work(context));
        if self.job.is_running {
            return watched(&context);
        }
        context.job = Arc::new(JobState { is_running: true, ..JobState::default() });
        let outcome = context.trust().begin(files, &self.sha256).and_then(|()| watched(&context));
        warnings::grouped(context.take_warnings()).iter().for_each(|warning| self.observer.warning(warning));
        outcome.and_then(|result| context.trust().confirm().map(|()| result))
    }

    pub fn watchdog(&self) -> &Watchdog {
        &self.watchdog
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    pub fn trust(&self) -> &Trust {
        &self.job.trust
    }

    pub fn observer(&self) -> &dyn Observer {
        &*self.observer
    }

    pub fn command(&self) -> &[String] {
        &self.command
    }

    pub fn note(&self, text: impl Display) {
        self.observer.note(&text.to_string());
    }

    pub fn announce(&self, lines: impl Display) {
        self.observer.announce(&lines.to_string());
    }

    /// Keeps a warning for the job's result.
    pub fn warn(&self, text: impl Display) {
        let (text, mut warnings) = (text.to_string(), self.warnings());
        if !warnings.contains(&text) {
            warnings.push(text);
        }
    }

    /// The warnings so far, which the caller must put in its result.
    pub fn take_warnings(&self) -> Vec<String> {
        [self.trust().take_warnings(), std::mem::take(&mut self.warnings())].concat()
    }

    fn warnings(&self) -> MutexGuard<'_, Vec<String>> {
        self.job.warnings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
