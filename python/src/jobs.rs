//! Runs a job on a thread of its own, so that the calling thread is free to see Ctrl-C.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use accelrig::feeds::{DType, FeedFile, StoredTensor};
use accelrig::{Context, Error, Fault, Observer, View, jobs};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// Each call into a runtime holds a clone, even after its job has given up on it.
static RUNTIME_CALLS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// The JSON, the text, the page, whether the checks passed, and a dump's tree.
type Views = (String, String, String, bool, Option<PathBuf>);

enum Message {
    /// The name of a logger's method, and its text.
    Log(&'static str, String),
    Finished(accelrig::Result<Views>),
}

struct Relay(Sender<Message>);

impl Observer for Relay {
    fn note(&self, text: &str) {
        let _ = self.0.send(Message::Log("info", text.into()));
    }

    fn warning(&self, text: &str) {
        let _ = self.0.send(Message::Log("warning", text.into()));
    }

    fn enter_runtime(&self, _: &'static str, _: &str) -> Box<dyn Send> {
        Box::new(RUNTIME_CALLS.clone())
    }
}

fn exception(error: Error) -> PyErr {
    match error.fault() {
        Fault::Input => PyValueError::new_err(error.to_string()),
        Fault::Cancelled => PyKeyboardInterrupt::new_err(()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

fn views(arguments: Vec<OsString>, context: &Context) -> accelrig::Result<Views> {
    let report = jobs::from_flags(arguments, context)?;
    let tree = report.view().dump_tree().map(Into::into);
    Ok((report.to_json()?, report.to_string(), report.to_html(), report.passed(), tree))
}

/// `log` takes a level's name and a text. The first Ctrl-C waits for the job to stop; a second does not.
#[pyfunction]
pub fn run_job(py: Python<'_>, arguments: Vec<OsString>, log: &Bound<'_, PyAny>) -> PyResult<Views> {
    let (sender, messages) = mpsc::channel();
    let (messages, context) =
        (Mutex::new(messages), Context::default().with_observer(Arc::new(Relay(sender.clone()))));
    let own_context = context.clone();
    // As much stack as a program's main thread, on which the commands run.
    std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| views(arguments, &own_context)));
        let panicked = |_| Err(Error::system("internal error, please report it: the job panicked"));
        let _ = sender.send(Message::Finished(outcome.unwrap_or_else(panicked)));
    })?;

    let mut interruption = None;
    loop {
        let next = || messages.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(SIGNAL_CHECK);
        let step = match py.detach(next) {
            Ok(Message::Finished(outcome)) => return interruption.map_or(outcome.map_err(exception), Err),
            Ok(Message::Log(level, text)) => log.call1((level, text)).map(drop),
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => py.check_signals(),
        };
        if let Err(raised) = step {
            context.cancel();
            if let Some(first) = interruption.replace(raised) {
                return Err(first);
            }
        }
    }
}

/// NumPy's name for the type, the shape, and the elements.
type Array<'py> = (String, Vec<usize>, Bound<'py, PyByteArray>);

/// The arrays of each name in a file that a run wrote.
#[pyfunction]
pub fn read_arrays(py: Python<'_>, path: PathBuf) -> PyResult<Vec<(String, Vec<Array<'_>>)>> {
    let FeedFile::Named(entries) = py.detach(|| FeedFile::open(&path)).map_err(exception)? else {
        return Err(exception(Error::in_file(&path, "holds no named arrays")));
    };
    let array = |stored: &StoredTensor| {
        // NumPy has no bfloat16.
        let read =
            || if stored.dtype() == DType::BF16 { stored.read()?.cast(DType::F32) } else { stored.read() };
        let tensor = py.detach(read).map_err(exception)?;
        Ok((tensor.dtype().to_string(), tensor.shape().to_vec(), PyByteArray::new(py, tensor.bytes())))
    };
    entries
        .into_iter()
        .map(|entry| Ok((entry.name, entry.parts.iter().map(array).collect::<PyResult<_>>()?)))
        .collect()
}

/// Releases the runtimes that must be told when a process ends. One that hangs must not keep it alive.
#[pyfunction]
pub fn shut_down(py: Python<'_>) {
    if !py.detach(accelrig::devices::shut_down) || Arc::strong_count(&RUNTIME_CALLS) > 1 {
        accelrig::devices::skip_exit_handlers();
    }
}
