//! The measuring thread, and the handle to it.

mod memory;
mod meter;
mod run;
mod sampler;
mod setup;
mod tracer;

use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use boxtop_model::{Control, Sample};
use rustix::event::{EventfdFlags, eventfd};

use crate::Options;

/// The running probes. Dropping this detaches them.
pub struct Probes {
    controls: Option<mpsc::Sender<Control>>,
    doorbell: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

/// The measuring thread's end of a `Probes`.
struct Inbox {
    controls: mpsc::Receiver<Control>,
    doorbell: Arc<OwnedFd>,
}

impl Probes {
    /// Calls `deliver` from a thread of its own at the end of each interval, until an error ends it.
    /// `deliver` must not block; it may hand the sample back, to be offered again as part of the next.
    pub fn start(
        options: Options,
        mut deliver: impl FnMut(Result<Sample>) -> Option<Sample> + Send + 'static,
    ) -> Result<Self> {
        options.profile.is_none().then(memory::share_one_heap);
        let (controls, received) = mpsc::channel();
        let doorbell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let inbox = Inbox { controls: received, doorbell: doorbell.clone() };
        let (started, outcome) = mpsc::channel();
        let measure = move || {
            let mut started = Some(started);
            let result = setup::with_agent(&options, inbox, |agent| {
                started.take().map(|started| started.send(Ok(())));
                agent.run(&mut deliver)
            });
            match (result, started) {
                (Err(error), Some(started)) => drop(started.send(Err(error))),
                (Err(error), None) => drop(deliver(Err(error))),
                (Ok(()), _) => {}
            }
        };
        let thread = std::thread::Builder::new().name("boxtop-probes".to_owned()).spawn(measure)?;
        outcome.recv().context("the probes stopped while starting")??;
        Ok(Self { controls: Some(controls), doorbell, thread: Some(thread) })
    }

    pub fn control(&self, control: Control) {
        // If the thread has ended, its error is already on its way to the reader.
        self.controls.as_ref().map(|controls| controls.send(control));
        self.ring();
    }

    fn ring(&self) {
        let _ = rustix::io::write(&self.doorbell, &1u64.to_ne_bytes());
    }
}

impl Drop for Probes {
    fn drop(&mut self) {
        self.controls = None;
        self.ring();
        self.thread.take().map(JoinHandle::join);
    }
}
