//! The symbol thread, and the queue that keeps it from ever holding up the samplers.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use boxtop_model::profile::{Event, Stack, Weight};
use rustc_hash::FxHashMap;

use super::KernelNames;
use super::events::{Happening, Owner};
use super::symbolizer::Symbolizer;
use super::watch::Watch;

const QUEUE_BYTES: usize = 2 << 20;
const LIVE_QUEUE_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Results {
    pub stacks: FxHashMap<(Owner, Event, Stack), Weight>,
    pub skipped: u64,
    pub lost: u64,
    /// More is still to come of what was pushed.
    pub is_behind: bool,
}

#[derive(Default)]
struct State {
    waiting: Vec<Happening>,
    waiting_bytes: usize,
    /// Happenings that the thread has taken and not finished.
    in_hand: usize,
    /// Batches handed in, and those of them that are done.
    pushed: u64,
    done: u64,
    results: Results,
    /// A thread of an earlier generation ends when it next looks.
    generation: u32,
}

pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    is_live: bool,
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, batch: impl IntoIterator<Item = Happening>) {
        let mut state = self.lock();
        let limit = if self.is_live { LIVE_QUEUE_BYTES } else { QUEUE_BYTES };
        for happening in batch {
            if state.waiting_bytes < limit {
                state.waiting_bytes += happening.bytes();
                state.waiting.push(happening);
            } else if matches!(happening, Happening::Seen(_)) {
                state.results.lost += 1;
            } else if !matches!(state.waiting.last(), Some(Happening::Gap)) {
                state.waiting.push(Happening::Gap);
            }
        }
        if !state.waiting.is_empty() {
            state.pushed += 1;
            drop(state);
            self.changed.notify_all();
        }
    }

    fn serve(&self, generation: u32, mut symbolizer: Symbolizer) {
        let mut state = self.lock();
        while state.generation == generation {
            if state.waiting.is_empty() {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            let (batch, pushed) = (std::mem::take(&mut state.waiting), state.pushed);
            (state.waiting_bytes, state.in_hand) =
                (0, batch.iter().filter(|item| matches!(item, Happening::Seen(_))).count());
            drop(state);
            let harvest = symbolizer.digest(batch);
            state = self.lock();
            if state.generation == generation {
                for (owner, event, stack, weight) in harvest.stacks {
                    *state.results.stacks.entry((owner, event, stack)).or_default() += weight;
                }
                state.results.skipped += harvest.skipped;
                (state.in_hand, state.done) = (0, pushed);
                self.changed.notify_all();
            }
        }
    }
}

pub struct Worker {
    pub queue: Arc<Queue>,
    kernel_names: KernelNames,
    watch: Arc<Watch>,
    thread: JoinHandle<()>,
}

fn spawn(queue: &Arc<Queue>, kernel_names: &KernelNames, watch: &Arc<Watch>) -> io::Result<JoinHandle<()>> {
    let (generation, is_live) = (queue.lock().generation, queue.is_live);
    let (queue, kernel_names, watch) = (queue.clone(), kernel_names.clone(), watch.clone());
    let serve = move || queue.serve(generation, Symbolizer::new(is_live, kernel_names, watch));
    thread::Builder::new().name("boxtop-symbols".into()).spawn(serve)
}

impl Worker {
    pub fn start(is_live: bool, kernel_names: KernelNames) -> io::Result<Self> {
        let queue = Arc::new(Queue { state: Mutex::default(), changed: Condvar::new(), is_live });
        let watch = Arc::default();
        Ok(Self { thread: spawn(&queue, &kernel_names, &watch)?, queue, kernel_names, watch })
    }

    /// What is finished, after waiting so long for what has been pushed. The rest comes with a later call.
    pub fn results(&mut self, patience: Duration) -> Results {
        if let Some(watch) = self.watch.successor(self.thread.is_finished(), Instant::now()) {
            self.dismiss();
            self.watch = Arc::new(watch);
            if let Ok(thread) = spawn(&self.queue, &self.kernel_names, &self.watch) {
                self.thread = thread;
            }
        }
        let state = self.queue.lock();
        let pushed = state.pushed;
        let waited = self.queue.changed.wait_timeout_while(state, patience, |state| state.done < pushed);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        Results { is_behind: state.done < pushed, ..std::mem::take(&mut state.results) }
    }

    fn dismiss(&self) {
        let mut state = self.queue.lock();
        state.generation += 1;
        state.done = state.pushed;
        state.results.lost += std::mem::take(&mut state.in_hand) as u64;
        self.queue.changed.notify_all();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.dismiss();
    }
}
