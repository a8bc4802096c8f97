//! What is read is what was written.

use boxtop_model::{Key, PartId, Report};
use fastrand::Rng;
use jiff::SignedDuration;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::recording::Scrollback;
use crate::recording::tests::incident::{BATCH, CRON, WEB};

/// Random samples, with gaps that end chunks.
fn with_gaps(seed: u64, count: usize) -> Vec<Sample> {
    let mut rng = Rng::with_seed(seed);
    let (mut samples, mut gaps) = (any::samples(&mut rng, count), Duration::ZERO);
    for sample in &mut samples {
        gaps += SECOND * if rng.u8(..12) == 0 { 60 } else { 0 };
        sample.end += gaps;
    }
    samples
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(6), failure_persistence: None, max_shrink_iters: 50, ..Default::default()
    })]

    #[test]
    fn samples_come_back_in_any_order(seed: u64, count in 1..50usize, per_commit in 4..30usize, finished: bool) {
        let ((_folder, path), samples) = (scratch(), with_gaps(seed, count));
        let writer = record(&path, &RetentionArgs::default(), &samples, per_commit);
        if finished {
            writer.finish().unwrap();
        }
        prop_assert_eq!(&read_all(&path), &samples);
        let (mut reader, mut rng) = (Reader::open(&path).unwrap(), Rng::with_seed(seed));
        for number in (0..8).map(|_| rng.usize(..count)) {
            prop_assert_eq!(&reader.get(number as u64).unwrap(), &samples[number]);
            let shown = format!("{:.3}", samples[number].end);
            prop_assert_eq!(reader.find(&shown.parse().unwrap()).unwrap(), number as u64);
        }
    }

    #[test]
    fn a_span_sums_to_what_a_live_run_would(seed: u64, first in 0..20usize, count in 1..70usize) {
        let ((_folder, path), samples) = (scratch(), with_gaps(seed, first + count + 3));
        append(&path, &samples);
        let wanted = &samples[first..first + count];
        let [since, until] = [0, count - 1].map(|index| format!("{:.3}", wanted[index].end));
        let slices = select(&path, &since, &until).unwrap().slices().unwrap();
        prop_assert!(slices.len() <= 30);
        prop_assert_eq!(Sample::sum(&slices), Sample::sum(wanted));
    }
}

#[test]
fn an_interval_sums_samples_but_not_across_a_gap() {
    let ((_folder, path), mut samples) = (scratch(), incident::samples());
    samples.drain(150..170);
    record(&path, &RetentionArgs { keep: Some(SECOND * 300), max_size: None }, &samples, 100);
    let sums = drain(select(&path, "", "").unwrap().every(SECOND * 60)).unwrap();
    let expected = [0..60, 60..120, 120..150, 150..210, 210..220].map(|range| Sample::sum(&samples[range]).unwrap());
    assert_eq!(sums, expected);
}

#[test]
fn trailing_samples_stop_at_a_gap() {
    let ((_folder, path), mut samples) = (scratch(), incident::samples());
    samples.drain(100..110);
    append(&path, &samples);
    let mut reader = Reader::open(&path).unwrap();
    for (last, first) in [(2, 0), (50, 41), (103, 100)] {
        assert_eq!(reader.trailing(last as u64, SECOND * 10).unwrap(), samples[first..=last]);
    }
}

#[test]
fn a_reader_follows_the_writer() {
    let ((_folder, path), samples) = (scratch(), incident::samples());
    let mut writer = record(&path, &RetentionArgs { keep: Some(SECOND * 40), max_size: None }, &samples[..1], 1);
    let mut reader = Reader::open(&path).unwrap();
    for (sample, number) in samples[1..14].iter().zip(1..) {
        writer.push(sample).unwrap();
        writer.flush().unwrap();
        assert_eq!((reader.extent().unwrap().last, &reader.get(number).unwrap()), (number, sample));
    }
}

#[test]
fn after_a_reboot_old_ids_mean_other_parts() {
    let ((_folder, path), samples) = (scratch(), incident::samples());
    append(&path, &samples[..100]);
    // `batch` now has the id that `web` had, and `web` queues behind it.
    let swapped = |id| if id == WEB { BATCH } else { [WEB, CRON][usize::from(id == CRON)] };
    let mut later = samples[150].clone();
    std::sync::Arc::make_mut(&mut later.host).boot_id = "second".to_owned();
    later.usage.get_mut(&WEB).unwrap().add(Key::BehindNs(WEB), 7);
    later.roster = later.roster.iter().map(|(id, part)| (swapped(*id), part.clone())).collect();
    later.usage = later.usage.into_iter().map(|(id, usage)| (swapped(id), usage)).collect();
    append(&path, &[later]);

    let report = Report::new(Sample::sum(&select(&path, "", "").unwrap().slices().unwrap()).unwrap());
    let [web, batch] = ["container:web", "container:batch"].map(|key| report.workload(key).unwrap());
    assert_eq!([web.cpu_ns(), batch.cpu_ns()], [20_500_000_000, 1_000_000_000]);
    assert_eq!((web.threads(), web.memory_bytes()), (1, Some(64 << 20)));
    let batch_id: PartId = batch.parts[0].0;
    assert_eq!(web.usage.get(Key::BehindNs(batch_id)), 7);
    assert_eq!(report.stacks.profile(batch, Default::default()).total.amount, 500_000_000);
}

#[test]
fn counters_are_matched_by_name_across_restarts() {
    let ((_folder, path), mut samples) = (scratch(), incident::samples());
    for (sample, counters) in samples.iter_mut().zip([["faults", "migrations"], ["switches", "faults"]]) {
        std::sync::Arc::make_mut(&mut sample.host).counters = counters.map(str::to_owned).into();
        for (index, name) in (0..).zip(counters) {
            let usage = sample.usage.get_mut(&WEB).unwrap();
            usage.add(Key::Count(index), if name == "faults" { 10 } else { 500 });
            usage.add(Key::CountedNs(index), usage.get(Key::CpuNs));
        }
        append(&path, std::slice::from_ref(sample));
    }
    let report = Report::new(Sample::sum(&select(&path, "", "").unwrap().slices().unwrap()).unwrap());
    let [faults, switches] = ["faults", "switches"].map(|event| report.workloads[0].counter_rate(event));
    assert_eq!((faults.value(), faults.is_estimate()), (Some(10.0), false));
    assert_eq!((switches.value(), switches.is_estimate()), (Some(500.0), true));
}

#[test]
fn a_clock_that_jumps_loses_and_reorders_nothing() {
    let ((_folder, path), mut samples) = (scratch(), incident::samples());
    samples.truncate(90);
    samples[30..60].iter_mut().for_each(|sample| sample.end += SignedDuration::from_hours(24 * 3650));
    samples[60..].iter_mut().for_each(|sample| sample.end -= SECOND * 50);
    record(&path, &RetentionArgs { keep: Some(SECOND * 3600), max_size: None }, &samples, 20);
    assert_eq!(read_all(&path), samples);

    let twice = drain(select(&path, "2027-01-02T02:58:20Z", "2027-01-02T02:58:21Z").unwrap()).unwrap();
    assert_eq!(twice, [&samples[19..21], &samples[69..71]].concat());
    let mut reader = Reader::open(&path).unwrap();
    let found = ["2027-01-02T02:58:05Z", "2027-01-02T02:58:20Z", "2040-01-01T00:00:00Z", "2000-01-01T00:00:00Z"]
        .map(|time| reader.find(&time.parse().unwrap()).unwrap());
    assert_eq!(found, [4, 69, 59, 0]);
}

#[test]
fn text_in_a_recording_cannot_steer_a_terminal() {
    let ((_folder, path), mut samples) = (scratch(), incident::samples());
    samples[0].roster.insert(WEB, incident::part("a\u{1b}[2J\u{202e}", None));
    append(&path, &samples[..1]);
    assert_eq!(read_all(&path)[0].roster[&WEB].identity.name, "a\\u{1b}[2J\\u{202e}");
}

#[test]
fn scrollback_keeps_the_recent_past_and_saves_it() {
    let ((_folder, path), samples) = (scratch(), incident::samples());
    let mut scrollback = Scrollback::new(SECOND * 80).unwrap();
    samples.iter().for_each(|sample| scrollback.push(sample).unwrap());
    let extent = scrollback.reader().extent().unwrap();
    assert_eq!((extent.first, extent.last), (160, 239));
    scrollback.reader().save(&path, extent.first..=extent.last).unwrap();
    assert!(failure(scrollback.reader().save(&path, extent.last..=extent.last)).ends_with("it exists already"));
    assert_eq!(read_all(&path), samples[160..]);
}
