//! Keys and clicks, read on a thread of their own: once the terminal has hung up, crossterm may read for ever.

use std::io;

use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use tokio::sync::mpsc::{self, UnboundedReceiver};

/// Reading ends when the receiver is dropped, so that what is typed after a quit goes to the shell.
pub fn start() -> io::Result<UnboundedReceiver<io::Result<Event>>> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let mut events = EventStream::new();
    let forward = async move {
        loop {
            tokio::select! {
                biased;
                () = sender.closed() => return,
                Some(event) = events.next() => drop(sender.send(event)),
            }
        }
    };
    std::thread::Builder::new().name("input".to_owned()).spawn(move || runtime.block_on(forward))?;
    Ok(receiver)
}
