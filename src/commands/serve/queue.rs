//! A bounded queue with a thread of its own, so that no receiver can hold up measuring or another receiver.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub struct Limits {
    pub capacity: usize,
    /// Messages in one delivery.
    pub batch: usize,
    /// How long after it was queued a message is still tried again.
    pub patience: Duration,
}

pub enum Failure {
    Transient,
    /// Trying again would end the same way.
    Permanent,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Sent,
    Retried,
    Dropped,
}

impl Outcome {
    pub const ALL: [Self; 3] = [Self::Sent, Self::Retried, Self::Dropped];

    pub fn name(self) -> &'static str {
        ["sent", "retried", "dropped"][self as usize]
    }
}

#[derive(Default)]
struct Counts {
    offered: AtomicU64,
    outcomes: [AtomicU64; 3],
}

impl Counts {
    fn add(&self, outcome: Outcome, messages: usize) {
        self.outcomes[outcome as usize].fetch_add(messages as u64, Relaxed);
    }
}

#[derive(Clone)]
pub struct Queue {
    pub name: String,
    sender: SyncSender<(Instant, Arc<str>)>,
    counts: Arc<Counts>,
}

impl Queue {
    /// Messages reach `deliver` in order.
    pub fn start(
        name: String,
        limits: Limits,
        mut deliver: impl FnMut(&[Arc<str>]) -> Result<(), Failure> + Send + 'static,
    ) -> std::io::Result<Self> {
        let (sender, waiting) = mpsc::sync_channel(limits.capacity);
        let queue = Self { name, sender, counts: Arc::default() };
        let counts = queue.counts.clone();
        thread::Builder::new().name(queue.name.clone()).spawn(move || {
            while let Ok((queued, first)) = waiting.recv() {
                let rest = waiting.try_iter().take(limits.batch - 1).map(|(_, message)| message);
                let batch: Vec<_> = std::iter::once(first).chain(rest).collect();
                let mut pause = FIRST_PAUSE;
                let outcome = loop {
                    match deliver(&batch) {
                        Ok(()) => break Outcome::Sent,
                        Err(Failure::Transient) if queued.elapsed() + pause < limits.patience => {
                            counts.add(Outcome::Retried, batch.len());
                            thread::sleep(pause);
                            pause = (pause * 2).min(LONGEST_PAUSE);
                        }
                        Err(_) => break Outcome::Dropped,
                    }
                };
                counts.add(outcome, batch.len());
            }
        })?;
        Ok(queue)
    }

    /// Never waits.
    pub fn offer(&self, message: impl Into<Arc<str>>) {
        self.counts.offered.fetch_add(1, Relaxed);
        if self.sender.try_send((Instant::now(), message.into())).is_err() {
            self.counts.add(Outcome::Dropped, 1);
        }
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.counts.outcomes[outcome as usize].load(Relaxed)
    }

    /// Waits for it to empty, and returns how many messages are left.
    pub fn drain(&self, deadline: Instant) -> u64 {
        loop {
            let done = self.count(Outcome::Sent) + self.count(Outcome::Dropped);
            let left = self.counts.offered.load(Relaxed).saturating_sub(done);
            if left == 0 || Instant::now() >= deadline {
                return left;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}
