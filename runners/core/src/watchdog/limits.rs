//! How long a job waits for a runtime.

use std::time::Duration;

use accelrig_ffi::LoadOptions;

/// A `--timeout` of milliseconds suits a request, but no model loads in that time.
const LEAST_FOR_LOADING: Duration = Duration::from_secs(5);

/// Each field is the flag of the same name, if it was given.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeLimits {
    timeout: Option<Duration>,
    compile_timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub time: Duration,
    /// The one that raises it.
    pub flag: &'static str,
}

impl TimeLimits {
    pub fn new(timeout: Option<Duration>, compile_timeout: Option<Duration>) -> Self {
        Self { timeout, compile_timeout }
    }

    pub fn request(&self) -> Limit {
        Limit { time: self.timeout.unwrap_or(LoadOptions::default().timeout), flag: "--timeout" }
    }

    /// Compiling often takes minutes, so the default for a request does not apply.
    pub fn loading(&self) -> Limit {
        match (self.compile_timeout, self.timeout) {
            (Some(time), _) => Limit { time, flag: "--compile_timeout" },
            (_, Some(time)) => Limit { time: time.max(LEAST_FOR_LOADING), flag: "--timeout" },
            _ => Limit { time: LoadOptions::default().compile_timeout, flag: "--timeout" },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loading_has_its_own_limit_or_else_a_stated_timeout() {
        for (timeout, compile_timeout, expected) in [
            (None, None, (60, 3600, "--timeout")),
            (Some(1), None, (1, 5, "--timeout")),
            (Some(60), None, (60, 60, "--timeout")),
            (Some(9), Some(2), (9, 2, "--compile_timeout")),
        ] {
            let limits =
                TimeLimits::new(timeout.map(Duration::from_secs), compile_timeout.map(Duration::from_secs));
            let (request, loading) = (limits.request(), limits.loading());
            assert_eq!((request.time.as_secs(), loading.time.as_secs(), loading.flag), expected);
        }
    }
}
