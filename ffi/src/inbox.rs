//! Receiving from a channel without making the sender pay for a wake-up.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crossbeam_channel::{Receiver, TryRecvError};

use crate::now_ns;

/// Waking a sleeping thread costs the sender several microseconds, more than a small model takes.
const POLL_NS: u64 = 100_000;

/// Polls while messages follow each other closely. Otherwise it sleeps, and leaves the core to the model.
pub struct Inbox<T> {
    channel: Receiver<T>,
    is_brisk: AtomicBool,
}

impl<T> Inbox<T> {
    pub fn new(channel: Receiver<T>) -> Self {
        Self { channel, is_brisk: AtomicBool::new(true) }
    }

    #[inline]
    pub fn try_receive(&self) -> Option<T> {
        self.channel.try_recv().ok()
    }

    /// `None` once the channel is empty and has no sender.
    #[inline]
    pub fn receive(&self) -> Option<T> {
        self.try_receive().or_else(|| self.wait())
    }

    fn wait(&self) -> Option<T> {
        let deadline = now_ns() + POLL_NS;
        while self.is_brisk.load(Relaxed) && now_ns() < deadline {
            std::thread::yield_now();
            match self.channel.try_recv() {
                Err(TryRecvError::Empty) => {}
                received => return received.ok(),
            }
        }
        let message = self.channel.recv().ok();
        self.is_brisk.store(now_ns() < deadline, Relaxed);
        message
    }
}
