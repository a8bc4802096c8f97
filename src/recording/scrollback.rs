//! The recent past of a live view: a recording that lies in memory.

use std::time::Duration;

use anyhow::Result;
use boxtop_model::Sample;

use super::retention::{Retention, RetentionArgs};
use super::store::Store;
use super::{Reader, Writer};

const MAX_BYTES: i64 = 32 << 20;

pub struct Scrollback {
    writer: Writer,
    reader: Reader,
}

impl Scrollback {
    pub fn new(keep: Duration) -> Result<Self> {
        let [written, read] = Store::in_memory()?;
        let retention = RetentionArgs { keep: Some(keep), max_size: Some(MAX_BYTES) }.over(Retention::UNLIMITED);
        Ok(Self { writer: Writer::new(written, retention)?, reader: Reader::new(read, "the history".to_owned()) })
    }

    pub fn push(&mut self, sample: &Sample) -> Result<()> {
        self.writer.push(sample)?;
        self.writer.flush()
    }

    pub fn reader(&mut self) -> &mut Reader {
        &mut self.reader
    }
}
