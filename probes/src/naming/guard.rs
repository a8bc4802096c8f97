//! Keeps a read that never returns, as from a stalled file system or process, from stopping the probes.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Threads left waiting in the kernel, beyond which nothing more is read until one returns.
const MOST_STUCK: usize = 16;

pub struct Guard {
    patience: Duration,
    stuck: Vec<JoinHandle<()>>,
}

impl Default for Guard {
    fn default() -> Self {
        Self::new(Duration::from_secs(1))
    }
}

impl Guard {
    pub fn new(patience: Duration) -> Self {
        Self { patience, stuck: Vec::new() }
    }

    /// Maps `items` on another thread, with what `reader` makes there. An item that takes too long gives `None`.
    pub fn map<T, R, F>(&mut self, items: Vec<T>, reader: impl Fn() -> F + Send + Sync + 'static) -> Vec<Option<R>>
    where
        T: Send + Sync + 'static,
        R: Send + 'static,
        F: FnMut(&T) -> R,
    {
        let count = items.len();
        let job = Arc::new((items, reader));
        let mut results = Vec::with_capacity(count);
        self.stuck.retain(|thread| !thread.is_finished());
        while results.len() < count && self.stuck.len() < MOST_STUCK {
            let (sender, receiver) = mpsc::channel();
            let (job, done) = (job.clone(), results.len());
            let work = move || {
                let mut read = job.1();
                let _ = job.0[done..].iter().try_for_each(|item| sender.send(read(item)));
            };
            let Ok(thread) = thread::Builder::new().name("boxtop-names".into()).spawn(work) else { break };
            results.extend(std::iter::from_fn(|| receiver.recv_timeout(self.patience).ok()).map(Some));
            if results.len() < count {
                results.push(None);
                self.stuck.push(thread);
            }
        }
        results.resize_with(count, || None);
        results
    }
}
