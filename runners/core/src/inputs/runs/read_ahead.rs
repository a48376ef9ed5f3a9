//! Reads the next samples on other threads, while they are asked for in order.

use std::collections::VecDeque;
use std::sync::Arc;

use accelrig_feeds::{Error, Result, Tensor};
use crossbeam_channel::{Receiver, bounded};

use super::sample_files::SampleFiles;

/// A thread reads about this much at a time, since handing over costs as much as a small file.
const CHUNK_BYTES: usize = 64 << 10;
const MOST_IN_A_CHUNK: usize = 16;
const MOST_BYTES_AHEAD: usize = 256 << 20;

#[derive(Default)]
pub struct ReadAhead {
    /// The sample that was asked for last.
    current: Option<(usize, Tensor)>,
    /// Those after it that are read, and then those that are being read.
    ready: VecDeque<Result<Tensor>>,
    pending: VecDeque<Receiver<Vec<Result<Tensor>>>>,
    /// The first sample that is neither.
    next: usize,
}

impl ReadAhead {
    pub fn get(&mut self, files: &Arc<SampleFiles>, sample: usize) -> Result<&Tensor> {
        let tensor = match self.current.take() {
            Some((last, tensor)) if last == sample => tensor,
            // A thread of the pool that waited for the pool might wait for ever.
            Some((last, tensor)) if last + 1 == sample && rayon::current_thread_index().is_none() => {
                self.start_more(files, tensor.bytes().len().max(1));
                if self.ready.is_empty() {
                    self.ready.extend(
                        self.pending.pop_front().and_then(|chunk| chunk.recv().ok()).into_iter().flatten(),
                    );
                }
                self.ready
                    .pop_front()
                    .unwrap_or_else(|| Err(Error::system("a thread that reads samples has stopped")))?
            }
            _ => {
                *self = Self { next: sample + 1, ..Self::default() };
                files.load(sample)?
            }
        };
        Ok(&self.current.insert((sample, tensor)).1)
    }

    fn start_more(&mut self, files: &Arc<SampleFiles>, bytes: usize) {
        let length = (CHUNK_BYTES / bytes).clamp(1, MOST_IN_A_CHUNK);
        let chunks = (MOST_BYTES_AHEAD / (length * bytes)).clamp(1, 4 * rayon::current_num_threads());
        while self.pending.len() < chunks && self.next < files.paths.len() {
            let (samples, files) = (self.next..files.paths.len().min(self.next + length), files.clone());
            let (done, chunk) = bounded(1);
            self.next = samples.end;
            self.pending.push_back(chunk);
            rayon::spawn(move || drop(done.send(samples.map(|sample| files.load(sample)).collect())));
        }
    }
}
