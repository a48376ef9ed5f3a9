//! A thread that makes calls for a job, and that the job can leave behind.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use accelrig_feeds::{Error, Result};

/// As much as a program's main thread has. Runtimes recurse over deep graphs.
const STACK_BYTES: usize = 8 << 20;

/// A replay makes thousands of calls that each take less time than waking a thread.
const POLLING: Duration = Duration::from_micros(100);

/// A message that comes very soon.
pub fn poll<T>(channel: &Receiver<T>) -> Option<T> {
    let began = Instant::now();
    std::iter::from_fn(|| (began.elapsed() < POLLING).then(std::thread::yield_now))
        .find_map(|()| channel.try_recv().ok())
}

/// The thread ends once this is dropped and its call has returned.
pub struct Worker(Sender<Box<dyn FnOnce() + Send>>);

impl Worker {
    pub fn spawn() -> Result<Self> {
        let (worker, calls) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let thread = std::thread::Builder::new().name("runtime".into()).stack_size(STACK_BYTES);
        let next = move || poll(&calls).or_else(|| calls.recv().ok());
        match thread.spawn(move || std::iter::from_fn(next).for_each(|call| call())) {
            Ok(_) => Ok(Self(worker)),
            Err(cause) => Err(Error::system(format!("cannot start a thread for the runtime: {cause}"))),
        }
    }

    /// The receiver is disconnected if `call` panics.
    pub fn start<T: Send + 'static>(&self, call: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
        let (reply, result) = mpsc::sync_channel(1);
        let _ = self.0.send(Box::new(move || drop(reply.send(call()))));
        result
    }
}
