//! How a job tells of its progress.

/// Hears what a job has to say while it runs. Each method does nothing by default, and may be called from
/// any thread.
pub trait Observer: Send + Sync {
    /// A remark that is not part of the result, such as a default that was chosen.
    fn note(&self, _text: &str) {}

    /// A warning that no result holds, usually because the job then failed.
    fn warning(&self, _text: &str) {}

    /// Lines that are known before the result is, such as the shapes that will run.
    fn announce(&self, _lines: &str) {}

    /// A warm-up or a measurement begins. The closure is told how much is done, and is dropped at the end.
    fn begin_phase(&self, _title: &'static str, _length: PhaseLength) -> Box<dyn FnMut(u64)> {
        Box::new(|_| ())
    }

    /// Control passes to a `runtime`, for a `stage` such as "loading model.onnx on cpu". The guard is dropped when
    /// control returns. After a time-out that may be later than the job's end, or never.
    fn enter_runtime(&self, _runtime: &'static str, _stage: &str) -> Box<dyn Send> {
        Box::new(())
    }

    /// `None` if nobody answers. The job then takes a default, and warns of it.
    fn ask(&self, _question: &str) -> Option<String> {
        None
    }

    /// From now on a cancelled job ends promptly, and returns the figures so far.
    fn measuring_begins(&self) {}

    /// An output file is standard output, so nothing else may be written there.
    fn standard_output_taken(&self) {}
}

#[derive(Clone, Copy, Debug)]
pub enum PhaseLength {
    Requests(u64),
    Nanoseconds(u64),
}

pub struct Silent;

impl Observer for Silent {}
