//! Retention, and the room that samples take.

use boxtop_model::PartId;
use fastrand::Rng;

use super::*;

fn size(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

#[test]
fn old_samples_go_and_the_limit_stays_with_the_file() {
    let ((_folder, path), samples) = (scratch(), incident::samples());
    record(&path, &RetentionArgs { keep: Some(SECOND * 40), max_size: None }, &samples[..120], 20);
    assert_eq!(read_all(&path), samples[80..120]);
    append(&path, &samples[120..]);
    assert_eq!(read_all(&path), samples[200..]);
}

#[test]
fn downtime_does_not_age_a_recording() {
    let ((_folder, path), mut samples) = (scratch(), incident::samples());
    samples[120..].iter_mut().for_each(|sample| sample.end += SECOND * 86_400 * 30);
    samples.chunks(120).for_each(|run| append(&path, run));
    assert_eq!(read_all(&path).len(), 240);
}

#[test]
fn the_file_stays_below_its_size_and_shrinks_to_a_lower_one() {
    let ((_folder, path), samples) = (scratch(), any::samples(&mut Rng::with_seed(1), 400));
    let limit = |bytes| RetentionArgs { keep: None, max_size: Some(bytes) };
    let mut writer = record(&path, &limit(200_000), &[], 1);
    for batch in samples[..399].chunks(7) {
        batch.iter().for_each(|sample| writer.push(sample).unwrap());
        writer.flush().unwrap();
        assert!(size(&path) <= 200_000);
    }
    writer.finish().unwrap();
    let kept = read_all(&path);
    assert!(size(&path) > 100_000 && kept.len() < 399 && samples[..399].ends_with(&kept));

    record(&path, &limit(64_000), &samples[399..], 1);
    assert!(size(&path) <= 64_000);
    assert_eq!(read_all(&path).last().unwrap().end, samples[399].end);
}

#[test]
fn a_chunk_that_outlives_the_limit_is_dropped_whole() {
    let ((_folder, path), samples) = (scratch(), incident::samples());
    record(&path, &RetentionArgs::default(), &samples[..100], 10);
    record(&path, &RetentionArgs { keep: Some(SECOND * 16), max_size: None }, &samples[100..110], 10);
    assert_eq!(read_all(&path).len(), 110);
    append(&path, &samples[110..120]);
    assert_eq!(read_all(&path).iter().map(|sample| sample.end).next(), Some(samples[104].end));
}

#[test]
fn a_slow_reader_goes_on_from_the_oldest_sample_left() {
    let ((_folder, path), samples) = (scratch(), incident::samples());
    let mut writer = record(&path, &RetentionArgs { keep: Some(SECOND * 40), max_size: None }, &samples[..40], 40);
    let selection = select(&path, "", "").unwrap();
    samples[40..60].iter().for_each(|sample| writer.push(sample).unwrap());
    writer.flush().unwrap();
    assert_eq!(drain(selection).unwrap(), samples[20..40]);
}

#[test]
fn an_idle_workload_takes_next_to_nothing() {
    let ((_folder, path), mut samples) = (scratch(), incident::samples());
    let mut rng = Rng::with_seed(2);
    let mut idle = samples[0].roster.clone();
    idle.extend((10..1010).map(|id| (PartId(id), incident::part(&format!("{:x}", rng.u128(..)), None))));
    samples.iter_mut().for_each(|sample| sample.roster = idle.clone());
    append(&path, &samples);
    assert!(size(&path) < 1000 * 240 / 2, "{} bytes", size(&path));
}
