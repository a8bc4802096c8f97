//! Files that are not what they should be, and writers that cannot write.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use boxtop_lab::wait_until;
use fastrand::Rng;
use rusqlite::Connection;

use super::*;
use crate::recording::Recorder;

/// Neither a reader nor a writer accepts the file, and it is left as it was.
#[track_caller]
fn assert_refused(path: &Path, cause: &str) {
    let before = fs::read(path).unwrap();
    for message in [failure(Reader::open(path)), failure(Recorder::start(path, &RetentionArgs::default()))] {
        assert!(message.contains(cause) && message.contains(path.to_str().unwrap()), "{message}");
    }
    assert_eq!(fs::read(path).unwrap(), before);
}

#[test]
fn other_files_are_refused_and_left_alone() {
    let (folder, path) = scratch();
    fs::write(&path, "notes").unwrap();
    assert_refused(&path, "not a boxtop recording");
    let database = folder.path().join("other.db");
    Connection::open(&database).unwrap().execute_batch("CREATE TABLE pieces (first)").unwrap();
    assert_refused(&database, "not a boxtop recording");
    assert!(failure(Reader::open(folder.path())).ends_with("not a regular file"));
    assert!(failure(Reader::open(folder.path().join("absent"))).contains("No such file"));
}

#[test]
fn a_newer_format_is_refused() {
    let (_folder, path) = scratch();
    append(&path, &incident::samples()[..3]);
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert_refused(&path, "format (2) is newer");
}

#[test]
fn an_empty_file_becomes_a_private_recording() {
    let (folder, path) = scratch();
    fs::write(&path, "").unwrap();
    assert!(failure(Reader::open(&path)).ends_with("no samples yet"));
    for path in [path, folder.path().join("new.db")] {
        append(&path, &incident::samples()[..1]);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_second_writer_is_refused_until_the_first_has_gone() {
    let ((_folder, path), samples) = (scratch(), incident::samples());
    let first = record(&path, &RetentionArgs::default(), &samples[..5], 5);
    assert!(failure(Recorder::start(&path, &RetentionArgs::default())).ends_with("another boxtop is recording to it"));
    drop(first);
    append(&path, &samples[5..10]);
    assert_eq!(read_all(&path), samples[..10]);
}

/// Chunks of twenty samples.
fn in_chunks(path: &Path, count: usize) -> Vec<Sample> {
    let mut samples = any::samples(&mut Rng::with_seed(3), count);
    (0..).zip(&mut samples).for_each(|(index, sample)| sample.end += SECOND * 60 * (index / 20));
    append(path, &samples);
    samples
}

/// What can be read, and whether that was all.
fn salvage(path: &Path) -> (Vec<Sample>, bool) {
    let (Ok(mut selection), mut samples) = (select(path, "", ""), Vec::new()) else { return (Vec::new(), false) };
    loop {
        match selection.next() {
            Ok(Some(sample)) => samples.push(sample),
            end => return (samples, end.is_ok()),
        }
    }
}

#[test]
fn a_damaged_chunk_costs_only_itself() {
    let (_folder, path) = scratch();
    let samples = in_chunks(&path, 60);
    let database = Connection::open(&path).unwrap();
    let mut blob: Vec<u8> =
        database.query_row("SELECT samples FROM pieces WHERE first = 20", [], |row| row.get(0)).unwrap();
    let middle = blob.len() / 2;
    blob[middle] ^= 1;
    database.execute("UPDATE pieces SET samples = ? WHERE first = 20", [blob]).unwrap();
    assert_eq!(salvage(&path), ([&samples[..20], &samples[40..]].concat(), false));
    assert!(failure(select(&path, "", "").unwrap().slices()).contains("it is damaged"));
    assert!(select(&path, &samples[40].end.to_string(), "").unwrap().slices().is_ok());
}

#[test]
fn damage_anywhere_never_gives_a_wrong_sample() {
    let (_folder, path) = scratch();
    let samples = in_chunks(&path, 45);
    let (whole, mut rng) = (fs::read(&path).unwrap(), Rng::with_seed(4));
    let mut noticed = 0;
    for round in 0..60 {
        let mut bytes = whole.clone();
        // SQLite keeps its structure at either end of a page.
        let (page, reach) = (rng.usize(1..=bytes.len() / 4096) * 4096, [4096, 40][round % 2]);
        let offset = if rng.bool() { page - 4096 + rng.usize(..reach) } else { page - 1 - rng.usize(..reach) };
        bytes[offset] ^= 1 << rng.u8(..8);
        fs::write(&path, bytes).unwrap();
        let (read, is_whole) = salvage(&path);
        assert!(read.iter().all(|sample| samples.contains(sample)), "a wrong sample after damage at {offset}");
        assert!(!is_whole || read == samples, "damage at {offset} went unnoticed");
        noticed += usize::from(!is_whole);
    }
    assert!(noticed > 10);
}

#[test]
fn a_truncated_file_gives_its_beginning_and_is_not_continued() {
    let (_folder, path) = scratch();
    let samples = in_chunks(&path, 200);
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    let (read, is_whole) = salvage(&path);
    assert!(!is_whole && read.len() >= 40 && samples.starts_with(&read), "{} samples", read.len());
    assert!(failure(Recorder::start(&path, &RetentionArgs::default())).contains("it is damaged"));
    assert_eq!(fs::read(&path).unwrap(), whole[..whole.len() / 2]);
}

#[test]
fn a_recorder_outlasts_a_lock_and_loses_nothing() {
    let ((_folder, path), samples) = (scratch(), incident::samples());
    let recorder = Recorder::start(&path, &RetentionArgs::default()).unwrap();
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();
    samples.iter().for_each(|sample| recorder.push(sample));
    wait_until("the recorder to notice the lock", || recorder.problem().is_some());
    assert!(!recorder.has_failed());
    other.execute_batch("COMMIT").unwrap();
    wait_until("the recorder to write again", || recorder.problem().is_none());
    assert_eq!((recorder.lost(), Sample::sum(&read_all(&path))), (0, Sample::sum(&samples)));
}
