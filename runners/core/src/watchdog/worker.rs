//! A thread that makes calls for a job, and that the job can leave behind.

use std::sync::mpsc::{self, Receiver, Sender};

use accelrig_feeds::{Error, Result};

/// As much as a program's main thread has. Runtimes recurse over deep graphs.
const STACK_BYTES: usize = 8 << 20;

/// The thread ends once this is dropped and its call has returned.
pub struct Worker(Sender<Box<dyn FnOnce() + Send>>);

impl Worker {
    pub fn spawn() -> Result<Self> {
        let (worker, calls) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let thread = std::thread::Builder::new().name("runtime".into()).stack_size(STACK_BYTES);
        match thread.spawn(move || calls.into_iter().for_each(|call| call())) {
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
