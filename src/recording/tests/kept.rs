//! Recordings made by each release must read the same in every later one.
//!
//! If this fails, give the new field a default, or restore the old name with `#[serde(alias)]` and a migration.
//! The files of a version that has been released are never made again.

use std::fs;

use boxtop_model::{PartId, Usage};
use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

fn kept() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/history/kept")
}

fn contents(samples: &[Sample]) -> Value {
    let sample = |Sample { end, span_ns, host, totals, roster, usage, stacks }: &Sample| {
        let usage = usage.iter().map(|(id, usage)| json!({"part": id, "usage": Vec::from_iter(usage.iter())}));
        let stacks = stacks.iter().map(|(part, event, stack, weight)| {
            let frames = stack.frames().iter().map(|frame| json!([frame.name, frame.kind, frame.module]));
            let frames: serde_json::Map<_, _> = (0..).map(|depth: u32| depth.to_string()).zip(frames).collect();
            json!({"part": part, "event": event, "depth": frames.len(), "frames": frames, "weight": weight})
        });
        json!({
            "end": end.to_string(), "span_ns": span_ns, "host": host, "totals": totals, "parts": roster.len(),
            "roster": roster, "usage": Vec::from_iter(usage), "stacks": Vec::from_iter(stacks),
        })
    };
    samples.iter().map(sample).collect()
}

/// The path to something in `then` that `now` lacks. `now` may have more fields, and lists in another order.
fn lost(then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().find_map(|(name, then)| {
            now.get(name).map_or(Some(String::new()), |now| lost(then, now)).map(|path| format!(".{name}{path}"))
        }),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().enumerate().find_map(|(index, then)| {
                let path = lost(then, &now[index])?;
                now.iter().all(|now| lost(then, now).is_some()).then(|| format!("[{index}]{path}"))
            })
        }
        _ => (then != now).then(String::new),
    }
}

#[test]
fn every_kept_recording_reads_as_it_did() {
    assert!(kept().join(env!("CARGO_PKG_VERSION")).is_dir(), "this version has no kept recording: see docs/history.md");
    for version in fs::read_dir(kept()).unwrap() {
        for name in ["incident", "everything"] {
            let path = version.as_ref().unwrap().path().join(name);
            let then = zstd::decode_all(fs::File::open(path.with_extension("json.zst")).unwrap()).unwrap();
            let now = contents(&read_all(&path.with_extension("db")));
            assert_eq!(lost(&serde_json::from_slice(&then).unwrap(), &now), None, "in {}", path.display());
        }
    }
}

#[test]
fn a_new_field_is_no_loss_but_a_renamed_or_changed_one_is() {
    let then = json!([{"a": 1}, {"a": 2}]);
    assert_eq!(lost(&then, &json!([{"a": 2, "b": 0}, {"a": 1, "b": 0}])), None);
    assert_eq!(lost(&then, &json!([{"a": 1}, {"b": 2}])).unwrap(), "[1].a");
    assert_eq!(lost(&then, &json!([{"a": 1}, {"a": 0}])).unwrap(), "[1].a");
}

#[test]
#[ignore = "writes the kept recordings of this version; run it just before a release"]
fn keep_recordings_of_this_version() {
    // Every field and variant, a clock that was set back, and a last chunk as a killed recorder leaves it.
    let mut rng = Rng::with_seed(0);
    let mut everything = any::samples(&mut rng, 30);
    everything[0].usage.insert(PartId(0), Usage::from_iter((0..4000).map(|_| (any::any(&mut rng), 1))));
    everything[20..].iter_mut().for_each(|sample| sample.end -= SECOND * 10);

    let folder = kept().join(env!("CARGO_PKG_VERSION"));
    fs::create_dir_all(&folder).unwrap();
    for (name, samples, per_commit) in [("incident", incident::samples(), 240), ("everything", everything, 4)] {
        let (_scratch, path) = scratch();
        record(&path, &RetentionArgs::default(), &samples, per_commit);
        fs::write(folder.join(name).with_extension("db"), fs::read(path).unwrap()).unwrap();
        let contents = zstd::encode_all(contents(&samples).to_string().as_bytes(), 19).unwrap();
        fs::write(folder.join(name).with_extension("json.zst"), contents).unwrap();
    }
}
