//! Records on a thread of its own, so that no disk holds up the measuring.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use boxtop_model::Sample;

use super::retention::RetentionArgs;
use super::store;
use super::writer::{Writer, cannot_write};
use crate::output;

/// The longest that a sample waits in memory. Each commit syncs the disk, so they are not made more often.
const COMMIT_EVERY: Duration = Duration::from_secs(3);
/// Samples that may wait for a slow disk. Later ones merge into the last, so nothing is lost.
const QUEUED_SAMPLES: usize = 16;
/// What is held while the file cannot be written. Past it, samples are given up and counted.
const MOST_UNSAVED_BYTES: usize = 4 << 20;
/// The reason under which the next sample to be kept reports those that were given up.
const UNRECORDED: &str = "unrecorded_samples";

#[derive(Default)]
struct State {
    queue: Vec<Sample>,
    finishing: bool,
    problem: Option<Problem>,
    lost: u64,
}

#[derive(Clone, PartialEq)]
struct Problem {
    message: String,
    /// Another program holds a lock, which ends without anybody's help.
    is_passing: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

pub struct Recorder {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Recorder {
    /// Says on stderr when writing fails and when it works again, and keeps trying in between.
    pub fn start(path: &Path, retention: &RetentionArgs) -> Result<Self> {
        Self::spawn(path, retention, true)
    }

    /// For a caller that ends when [`Self::has_failed`], and reports the error of [`Self::finish`].
    pub fn start_attended(path: &Path, retention: &RetentionArgs) -> Result<Self> {
        Self::spawn(path, retention, false)
    }

    fn spawn(path: &Path, retention: &RetentionArgs, reports_failures: bool) -> Result<Self> {
        let writer = Writer::append_to(path, retention).map_err(|error| cannot_write(path, &error))?;
        let shared = Arc::<Shared>::default();
        let worker = Worker { writer, path: path.to_owned(), shared: shared.clone(), reports_failures, unreported: 0 };
        let thread = std::thread::Builder::new().name("recorder".to_owned()).spawn(|| worker.run())?;
        Ok(Self { shared, thread: Some(thread) })
    }

    /// Never waits for the disk.
    pub fn push(&self, sample: &Sample) {
        let queue = &mut self.shared.state().queue;
        match queue.get_mut(QUEUED_SAMPLES - 1) {
            Some(last) => last.absorb(sample),
            None => queue.push(sample.clone()),
        }
        self.shared.changed.notify_one();
    }

    /// Why the last write failed, if it did.
    pub fn problem(&self) -> Option<String> {
        self.shared.state().problem.as_ref().map(|problem| problem.message.clone())
    }

    /// Whether writing fails for a reason that needs somebody's attention.
    pub fn has_failed(&self) -> bool {
        self.shared.state().problem.as_ref().is_some_and(|problem| !problem.is_passing)
    }

    /// Samples that were given up.
    pub fn lost(&self) -> u64 {
        self.shared.state().lost
    }

    /// Writes what is left, and closes the file.
    pub fn finish(mut self) -> Result<()> {
        self.stop()
    }

    fn stop(&mut self) -> Result<()> {
        self.shared.state().finishing = true;
        self.shared.changed.notify_one();
        self.thread.take().map_or(Ok(()), |thread| thread.join().map_err(|_| anyhow!("the recorder crashed"))?)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.stop().unwrap_or_else(output::note);
    }
}

struct Worker {
    writer: Writer,
    path: PathBuf,
    shared: Arc<Shared>,
    reports_failures: bool,
    /// Samples given up since the last that was kept.
    unreported: u64,
}

impl Worker {
    fn run(mut self) -> Result<()> {
        // The first commit comes with the first sample, so that the file is of use at once.
        let mut next_commit = Instant::now();
        let mut uncommitted = false;
        loop {
            let patience =
                if uncommitted { next_commit.saturating_duration_since(Instant::now()) } else { Duration::MAX };
            let (samples, finishing) = self.wait(patience);
            for sample in samples {
                uncommitted = true;
                self.keep(sample).map_err(|error| self.fail(&error))?;
            }
            if finishing {
                return self.writer.finish().map_err(|error| cannot_write(&self.path, &error));
            }
            if uncommitted && Instant::now() >= next_commit {
                next_commit = Instant::now() + COMMIT_EVERY;
                uncommitted = self.writer.flush().map_err(|error| self.fail(&error)).is_err();
                if !uncommitted && self.shared.state().problem.take().is_some() {
                    output::note(format_args!("recording to {} again", self.path.display()));
                }
            }
        }
    }

    fn wait(&self, patience: Duration) -> (Vec<Sample>, bool) {
        let is_idle = |state: &mut State| state.queue.is_empty() && !state.finishing;
        let waited = self.shared.changed.wait_timeout_while(self.shared.state(), patience, is_idle);
        let (mut state, _) = waited.unwrap_or_else(|poisoned| poisoned.into_inner());
        (std::mem::take(&mut state.queue), state.finishing)
    }

    fn keep(&mut self, mut sample: Sample) -> Result<()> {
        if self.writer.unsaved_bytes() > MOST_UNSAVED_BYTES {
            self.unreported += 1;
            self.shared.state().lost += 1;
            return Ok(());
        }
        if self.unreported > 0 {
            sample.totals.dropped.insert(UNRECORDED.to_owned(), std::mem::take(&mut self.unreported));
        }
        self.writer.push(&sample)
    }

    fn fail(&self, error: &anyhow::Error) -> anyhow::Error {
        let described = cannot_write(&self.path, error);
        let problem = Problem { message: described.to_string(), is_passing: store::is_busy(error) };
        let is_news = self.shared.state().problem.replace(problem.clone()).as_ref() != Some(&problem);
        if is_news && (self.reports_failures || problem.is_passing) {
            output::note(format_args!("{described}; trying again"));
        }
        described
    }
}
