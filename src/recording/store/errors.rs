//! What SQLite's failures mean for a recording.

use anyhow::Error;
use rusqlite::ErrorCode;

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

pub fn is_damage(error: &Error) -> bool {
    let is_corrupt = |error: &rusqlite::ffi::Error| error.code == ErrorCode::DatabaseCorrupt;
    sqlite_error(error).map_or(error.is::<rusqlite::Error>(), is_corrupt)
}
