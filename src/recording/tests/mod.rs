mod any;
mod crafted;
mod failures;
mod incident;
mod kept;
mod limits;
mod round_trip;
mod times;

use std::path::{Path, PathBuf};
use std::time::Duration;

use boxtop_model::Sample;
use tempfile::TempDir;

use super::{Reader, RetentionArgs, Selection, Window, Writer};

const SECOND: Duration = Duration::from_secs(1);

/// A path in a folder that lasts as long as the first value.
fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("history.db");
    (folder, path)
}

/// One run of a recorder that commits after every few samples.
fn record(path: &Path, retention: &RetentionArgs, samples: &[Sample], per_commit: usize) -> Writer {
    let mut writer = Writer::append_to(path, retention).unwrap();
    for batch in samples.chunks(per_commit) {
        batch.iter().for_each(|sample| writer.push(sample).unwrap());
        writer.flush().unwrap();
    }
    writer
}

fn append(path: &Path, samples: &[Sample]) {
    record(path, &RetentionArgs::default(), samples, usize::MAX).finish().unwrap();
}

fn select(path: &Path, since: &str, until: &str) -> anyhow::Result<Selection> {
    let [since, until] = [since, until].map(|text| (!text.is_empty()).then(|| text.parse().unwrap()));
    Selection::new(Reader::open(path)?, &Window { since, until, length: None })
}

fn drain(mut selection: Selection) -> anyhow::Result<Vec<Sample>> {
    std::iter::from_fn(|| selection.next().transpose()).collect()
}

fn read_all(path: &Path) -> Vec<Sample> {
    select(path, "", "").and_then(drain).unwrap()
}

fn failure<T>(result: anyhow::Result<T>) -> String {
    format!("{:#}", result.err().expect("a failure"))
}
