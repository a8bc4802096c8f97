//! Notices a read that never returns, as from a file system that the workload serves itself.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::events::Owner;

const PATIENCE: Duration = Duration::from_secs(5);
/// Each stuck read keeps a thread. After this many, no more files are read.
const MAX_SHUNNED: usize = 16;

#[derive(Default)]
pub struct Watch {
    /// Those whose files have held a thread up.
    shunned: HashSet<Owner>,
    reading: Mutex<Option<(Owner, Instant)>>,
}

impl Watch {
    pub fn during<T>(&self, owner: Owner, read: impl FnOnce() -> Option<T>) -> Option<T> {
        if self.shunned.len() >= MAX_SHUNNED || self.shunned.contains(&owner) {
            return None;
        }
        self.set(Some((owner, Instant::now())));
        let result = read();
        self.set(None);
        result
    }

    fn set(&self, reading: Option<(Owner, Instant)>) {
        *self.reading.lock().unwrap_or_else(PoisonError::into_inner) = reading;
    }

    /// If its thread is stuck or has died, the watch for the thread that replaces it.
    pub fn successor(&self, has_died: bool, now: Instant) -> Option<Self> {
        let reading = *self.reading.lock().unwrap_or_else(PoisonError::into_inner);
        let is_stuck = reading.is_some_and(|(_, since)| now.saturating_duration_since(since) > PATIENCE);
        let shunned = || self.shunned.iter().copied().chain(reading.map(|(owner, _)| owner)).collect();
        (has_died || is_stuck).then(|| Self { shunned: shunned(), reading: Mutex::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_owner_of_a_stuck_read_is_shunned() {
        let (watch, [slow, other]) = (Watch::default(), [1, 2].map(Owner::Crew));
        let much_later = Instant::now() + 100 * PATIENCE;
        assert!(watch.during(slow, || watch.successor(false, Instant::now())).is_none());
        assert!(watch.successor(false, much_later).is_none());
        let successor = watch.during(slow, || watch.successor(false, much_later)).unwrap();
        assert_eq!([slow, other].map(|owner| successor.during(owner, || Some(1))), [None, Some(1)]);
    }
}
