//! Every write to the database.

use anyhow::{Context, Result};
use rusqlite::{OptionalExtension, Transaction, TransactionBehavior};

use super::{Piece, Store};
use crate::recording::codec::Packed;
use crate::recording::retention::{Retention, RetentionArgs};

impl Store {
    /// The limits that are given, else those that the file was last written with, else the defaults.
    pub fn settle_retention(&self, given: &RetentionArgs) -> Result<Retention> {
        let read = |row: &rusqlite::Row| Ok(Retention { keep_ns: row.get(0)?, max_bytes: row.get(1)? });
        let stored = self.database.query_row("SELECT keep_ns, max_bytes FROM retention", [], read).optional()?;
        let held = Retention {
            keep_ns: self.newest()?.map_or(0, |piece| piece.recorded_ns),
            max_bytes: self.pragma("page_count")? * self.pragma("page_size")?,
        };
        let retention = given.over(stored.unwrap_or(held.or_default_if_larger()));
        if stored != Some(retention) {
            self.write(|| {
                let limits = [retention.keep_ns, retention.max_bytes];
                Ok(self
                    .database
                    .execute("REPLACE INTO retention (rowid, keep_ns, max_bytes) VALUES (1, ?, ?)", limits)?)
            })?;
        }
        Ok(retention)
    }

    /// All of `changes` reaches the disk, or none.
    fn write<T>(&self, changes: impl FnOnce() -> Result<T>) -> Result<()> {
        let transaction = Transaction::new_unchecked(&self.database, TransactionBehavior::Immediate)?;
        changes()?;
        Ok(transaction.commit()?)
    }

    pub fn append<'a>(&self, pieces: impl Iterator<Item = &'a (Piece, Packed)>, retention: Retention) -> Result<()> {
        self.write(|| {
            for (piece, packed) in pieces {
                if piece.first == piece.chunk {
                    self.join_newest_chunk()?;
                }
                self.insert(piece, packed)?;
            }
            self.trim(retention)
        })
    }

    /// Makes the file as small as it can be.
    pub fn compact(&self) -> Result<()> {
        self.write(|| self.join_newest_chunk().and_then(|()| self.release_free_pages()))
    }

    fn insert(&self, piece: &Piece, packed: &Packed) -> Result<()> {
        let Piece { first, count, chunk, era, start_ns, end_ns, recorded_ns, next_part } = *piece;
        let (first, count, chunk) = (first as i64, count as i64, chunk as i64);
        let row = (first, count, chunk, era, start_ns, end_ns, recorded_ns, next_part, &packed.samples, &packed.stacks);
        self.database.prepare_cached("INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
        Ok(())
    }

    fn join_newest_chunk(&self) -> Result<()> {
        let Some(newest) = self.newest()?.filter(|piece| piece.first != piece.chunk) else { return Ok(()) };
        let (whole, pieces) = self.chunk(newest.chunk, true)?;
        anyhow::ensure!(whole.next() == newest.next(), "it is damaged: a piece of its last chunk is missing");
        let joined = Packed::join(&pieces).context("it is damaged")?;
        self.database.execute("DELETE FROM pieces WHERE first >= ?", [whole.first as i64])?;
        self.insert(&whole, &joined)
    }

    /// Drops the oldest chunks while a limit is passed, but never the newest.
    fn trim(&self, Retention { keep_ns, max_bytes }: Retention) -> Result<()> {
        let Some(newest) = self.newest()? else { return Ok(()) };
        let max_pages = max_bytes / self.pragma("page_size")?;
        while let Some(oldest) = self.oldest()?.filter(|oldest| oldest.chunk != newest.chunk)
            && (newest.recorded_ns.saturating_sub(oldest.recorded_ns) >= keep_ns
                || self.pragma("page_count")? - self.pragma("freelist_count")? > max_pages)
        {
            self.database.execute("DELETE FROM pieces WHERE first = ?", [oldest.first as i64])?;
        }
        let pages = self.pragma("page_count")?;
        // A few free pages are worth keeping, since the next chunk fills them.
        if pages > max_pages || self.pragma("freelist_count")? > pages / 2 {
            self.release_free_pages()?;
        }
        Ok(())
    }

    fn release_free_pages(&self) -> Result<()> {
        Ok(self.database.pragma_query(None, "incremental_vacuum", |_| Ok(()))?)
    }
}
