//! The SQLite database: a row for each piece of a chunk, found by sample number or by time.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Transaction, TransactionBehavior};

use super::codec::Packed;
use super::file::{self, APPLICATION_ID, FORMAT};
use super::retention::{Retention, RetentionArgs};

const SCHEMA: &str = "
    CREATE TABLE pieces (
        first INTEGER PRIMARY KEY, count INTEGER NOT NULL, chunk INTEGER NOT NULL, era INTEGER NOT NULL,
        start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, recorded_ns INTEGER NOT NULL, next_part INTEGER NOT NULL,
        samples BLOB NOT NULL, stacks BLOB NOT NULL);
    CREATE INDEX pieces_by_time ON pieces (era, end_ns);
    CREATE TABLE retention (keep_ns INTEGER NOT NULL, max_bytes INTEGER NOT NULL);";
const COLUMNS: &str = "first, count, chunk, era, start_ns, end_ns, recorded_ns, next_part";
/// A reader waits out a commit on a slow disk. A writer comes back later, with whatever has arrived since.
const READER_PATIENCE: Duration = Duration::from_secs(20);
const WRITER_PATIENCE: Duration = Duration::from_secs(2);

/// Where a piece lies in the recording.
#[derive(Clone, Copy, Debug, Default)]
pub struct Piece {
    /// The number of its first sample.
    pub first: u64,
    pub count: u64,
    /// The number of its chunk's first sample.
    pub chunk: u64,
    /// How often the clock had been set back. Within an era, time only rises.
    pub era: i64,
    pub start_ns: i64,
    pub end_ns: i64,
    /// The time that all samples up to its last cover, whatever the clock did.
    pub recorded_ns: i64,
    /// The lowest part id that the file has not used.
    pub next_part: u32,
}

impl Piece {
    /// The number of the sample after its last.
    pub fn next(&self) -> u64 {
        self.first.saturating_add(self.count)
    }

    fn read(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        let number = |index| row.get::<_, i64>(index).map(i64::unsigned_abs);
        Ok(Self {
            first: number(0)?,
            count: number(1)?.max(1),
            chunk: number(2)?,
            era: row.get(3)?,
            start_ns: row.get(4)?,
            end_ns: row.get(5)?,
            recorded_ns: row.get(6)?,
            next_part: row.get(7)?,
        })
    }
}

pub struct Store {
    database: Connection,
    /// Dropped after `database`: closing any descriptor of a file releases SQLite's locks on it.
    _lock: Option<File>,
}

impl Store {
    pub fn open_for_reading(path: &Path) -> Result<Self> {
        file::check_readable(path)?;
        // Where the file may be written, this lets SQLite undo a write that was cut short.
        let database = connect(path, READER_PATIENCE)?;
        // The last of these lets it read what is left of a truncated file.
        database.execute_batch("PRAGMA query_only = ON; PRAGMA writable_schema = ON")?;
        let store = Self { database, _lock: None };
        anyhow::ensure!(store.has_schema()?, "it holds no samples yet");
        Ok(store)
    }

    pub fn open_for_writing(path: &Path, must_be_new: bool) -> Result<Self> {
        let lock = file::lock_for_writing(path, must_be_new)?;
        Self { database: connect(path, WRITER_PATIENCE)?, _lock: Some(lock) }.with_schema()
    }

    /// A writer's and a reader's view of one database in memory.
    pub fn in_memory() -> Result<[Self; 2]> {
        let name = format!("file:/{:x}?vfs=memdb", fastrand::u128(..));
        let open = || Self { database: Connection::open(&name)?, _lock: None }.with_schema();
        Ok([open()?, open()?])
    }

    fn has_schema(&self) -> Result<bool> {
        Ok(self.pragma("user_version")? != 0)
    }

    fn with_schema(self) -> Result<Self> {
        // A rollback journal, not a write-ahead log: the one file is then whole after each commit, and reading
        // it needs no right to write beside it.
        if !self.has_schema()? {
            let id = u32::from_be_bytes(APPLICATION_ID);
            self.database.execute_batch(&format!(
                "BEGIN; PRAGMA auto_vacuum = INCREMENTAL;
                 PRAGMA application_id = {id}; PRAGMA user_version = {FORMAT}; {SCHEMA} COMMIT"
            ))?;
        }
        Ok(self)
    }

    fn pragma(&self, name: &str) -> Result<i64> {
        Ok(self.database.pragma_query_value(None, name, |row| row.get(0))?)
    }

    /// Runs `queries` on one state of the file. The writer waits meanwhile, so they must be quick.
    pub fn consistently<T>(&self, queries: impl FnOnce() -> Result<T>) -> Result<T> {
        let _snapshot = self.database.unchecked_transaction()?;
        queries()
    }

    fn piece(&self, clauses: &str, parameters: impl Params) -> Result<Option<Piece>> {
        let mut query = self.database.prepare_cached(&format!("SELECT {COLUMNS} FROM pieces {clauses} LIMIT 1"))?;
        Ok(query.query_row(parameters, Piece::read).optional()?)
    }

    pub fn oldest(&self) -> Result<Option<Piece>> {
        self.piece("ORDER BY first", [])
    }

    pub fn newest(&self) -> Result<Option<Piece>> {
        self.piece("ORDER BY first DESC", [])
    }

    pub fn holding(&self, sample: u64) -> Result<Option<Piece>> {
        let piece = self.piece("WHERE first <= ? ORDER BY first DESC", [sample as i64])?;
        Ok(piece.filter(|piece| sample < piece.next()))
    }

    pub fn after(&self, sample: u64) -> Result<Option<Piece>> {
        self.piece("WHERE first > ? ORDER BY first", [sample as i64])
    }

    /// The first and last piece of each era.
    pub fn eras(&self) -> Result<Vec<[Piece; 2]>> {
        let mut eras = Vec::<[Piece; 2]>::new();
        while let Some(first) =
            self.piece("WHERE era > ? ORDER BY era, end_ns", [eras.last().map_or(-1, |era| era[0].era)])?
            && eras.last().is_none_or(|era| era[0].era < first.era)
        {
            eras.push([first, self.piece("WHERE era = ? ORDER BY end_ns DESC", [first.era])?.unwrap_or(first)]);
        }
        Ok(eras)
    }

    /// The era's first piece that ends at or after the time.
    pub fn reaching(&self, era: i64, time_ns: i64) -> Result<Option<Piece>> {
        self.piece("WHERE era = ? AND end_ns >= ? ORDER BY end_ns", [era, time_ns])
    }

    /// All pieces of a chunk, and the place that they have together.
    pub fn chunk(&self, chunk: u64, with_stacks: bool) -> Result<(Piece, Vec<Packed>)> {
        let mut whole =
            self.holding(chunk)?.filter(|piece| piece.first == chunk).context("a chunk has no beginning")?;
        let stacks = if with_stacks { "stacks" } else { "x''" };
        let mut query =
            self.database.prepare_cached(&format!("SELECT samples, {stacks} FROM pieces WHERE first = ?"))?;
        let mut read = |first: u64| {
            query.query_row([first as i64], |row| Ok(Packed { samples: row.get(0)?, stacks: row.get(1)? }))
        };
        let mut pieces = vec![read(chunk)?];
        // Damage to the next chunk is none to this one.
        while let Ok(Some(piece)) = self.holding(whole.next())
            && (piece.chunk, piece.first) == (chunk, whole.next())
        {
            pieces.push(read(piece.first)?);
            whole = Piece { first: chunk, count: whole.count + piece.count, start_ns: whole.start_ns, ..piece };
        }
        Ok((whole, pieces))
    }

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

fn connect(path: &Path, patience: Duration) -> Result<Connection> {
    // An absolute path cannot be taken for a URI or for `:memory:`.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    database.busy_timeout(patience)?;
    database.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    database.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    Ok(database)
}

fn sqlite_error(error: &Error) -> Option<&rusqlite::ffi::Error> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error()
}

pub fn is_busy(error: &Error) -> bool {
    sqlite_error(error).is_some_and(|error| error.code == ErrorCode::DatabaseBusy)
}

/// The cause of a failure, with SQLite's put in terms of a recording.
pub fn cause(error: &Error) -> String {
    use rusqlite::ffi::{SQLITE_READONLY_DBMOVED, SQLITE_READONLY_DIRECTORY, SQLITE_READONLY_ROLLBACK};
    let cause = match sqlite_error(error).map(|error| (error.code, error.extended_code.get())) {
        Some((ErrorCode::DiskFull, _)) => "the disk is full",
        Some((ErrorCode::SystemIoFailure, _)) => "the disk refused: it is failing, or a quota or size limit is reached",
        Some((ErrorCode::DatabaseBusy, _)) => "another program keeps it locked",
        Some((_, SQLITE_READONLY_DBMOVED)) => "it was moved or deleted",
        Some((_, SQLITE_READONLY_DIRECTORY)) => "its directory must be writable, for the journal",
        Some((_, SQLITE_READONLY_ROLLBACK)) => {
            "its last write was cut short; read it once as its owner, or copy it together with its -journal file"
        }
        Some((ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::OutOfMemory, _)) => return error.to_string(),
        _ if error.is::<rusqlite::Error>() => return format!("it is damaged ({error})"),
        _ => return format!("{error:#}"),
    };
    cause.to_owned()
}
