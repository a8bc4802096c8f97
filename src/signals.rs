//! The signals that ask a command to end.

use std::io;

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Listens from when it is made, and not only once it is awaited.
pub struct Ending(Vec<Signal>);

impl Ending {
    pub fn on_request() -> io::Result<Self> {
        Self::on(&[SignalKind::interrupt(), SignalKind::terminate()])
    }

    /// For a command that has something to put back, whatever ends it.
    pub fn on_any() -> io::Result<Self> {
        Self::on(&[SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()])
    }

    fn on(kinds: &[SignalKind]) -> io::Result<Self> {
        kinds.iter().copied().map(signal).collect::<Result<_, _>>().map(Self)
    }

    /// Safe to cancel.
    pub async fn asked(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
