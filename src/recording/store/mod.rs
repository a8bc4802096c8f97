//! The SQLite database: a row for each piece of a chunk, found by sample number or by time.

mod changes;
mod errors;
mod file;

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params};

use super::codec::Packed;
pub use errors::{cause, is_busy};
use file::{APPLICATION_ID, FORMAT};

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
const WRITER_CACHE_KIB: i32 = 256;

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
    /// Whether pieces are looked up in a list of those that are left, since the file's own index is damaged.
    pub is_salvaged: bool,
    /// Dropped after `database`: closing any descriptor of a file releases SQLite's locks on it.
    _lock: Option<File>,
}

impl Store {
    pub fn open_for_reading(path: &Path) -> Result<Self> {
        file::check_readable(path)?;
        // Where the file may be written, this lets SQLite undo a write that was cut short.
        let database = connect(path, READER_PATIENCE)?;
        // Without a writable schema, SQLite refuses all of a truncated file.
        database.execute_batch("PRAGMA writable_schema = ON; PRAGMA temp_store = MEMORY")?;
        let mut store = Self::new(database, None);
        anyhow::ensure!(store.has_schema()?, "it holds no samples yet");
        match store.consistently(|| store.index_is_whole()) {
            Ok(true) => {}
            Err(error) if !errors::is_damage(&error) => return Err(error),
            _ => store.salvage()?,
        }
        store.database.execute_batch("PRAGMA query_only = ON")?;
        Ok(store)
    }

    fn new(database: Connection, lock: Option<File>) -> Self {
        Self { database, is_salvaged: false, _lock: lock }
    }

    /// Whether the eras, found by time, join up to the samples, found by number.
    fn index_is_whole(&self) -> Result<bool> {
        let mut next = self.oldest()?.map(|piece| piece.first);
        for [first, last] in self.eras()? {
            if next.replace(last.next()) != Some(first.first) {
                return Ok(false);
            }
        }
        Ok(next == self.newest()?.map(|piece| piece.next()))
    }

    /// Lists the pieces up to the first that cannot be found.
    fn salvage(&mut self) -> Result<()> {
        self.database.execute_batch(&format!(
            "CREATE TEMP TABLE salvaged ({});
             CREATE INDEX salvaged_by_time ON salvaged (era, end_ns)",
            COLUMNS.replacen(',', " INTEGER PRIMARY KEY,", 1)
        ))?;
        let copy = format!("INSERT INTO salvaged SELECT {COLUMNS} FROM pieces WHERE first >= ? ORDER BY first LIMIT 1");
        let mut next = 0;
        while self.database.prepare_cached(&copy)?.execute([next]).is_ok_and(|rows| rows > 0) {
            next = self.database.last_insert_rowid().saturating_add(1);
        }
        self.is_salvaged = true;
        anyhow::ensure!(self.oldest()?.is_some(), "it is damaged from its beginning");
        Ok(())
    }

    pub fn open_for_writing(path: &Path, must_be_new: bool) -> Result<Self> {
        let lock = file::lock_for_writing(path, must_be_new)?;
        let store = Self::new(connect(path, WRITER_PATIENCE)?, Some(lock)).with_schema()?;
        // A writer seldom reads a page again.
        store.database.pragma_update(None, "cache_size", -WRITER_CACHE_KIB)?;
        anyhow::ensure!(store.index_is_whole()?, "it is damaged; record to another file");
        Ok(store)
    }

    /// A writer's and a reader's view of one database in memory.
    pub fn in_memory() -> Result<[Self; 2]> {
        let name = format!("file:/{:x}?vfs=memdb", fastrand::u128(..));
        let open = || Self::new(Connection::open(&name)?, None).with_schema();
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
        let table = if self.is_salvaged { "salvaged" } else { "pieces" };
        let mut query = self.database.prepare_cached(&format!("SELECT {COLUMNS} FROM {table} {clauses} LIMIT 1"))?;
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
