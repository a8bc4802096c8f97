use std::collections::{HashMap, HashSet};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use boxtop_model::syscall::Abi;
use boxtop_model::{Identity, Key, Part, PartId, Sample, Syscall, metrics};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::exposition::{Scrape, series};
use super::queue::{Failure, Limits, Outcome, Queue};
use super::*;

const SECOND: u64 = 1_000_000_000;
const READ: Syscall = Syscall { abi: Abi::X86_64, number: 0 };
const CPU: &str = r#"boxtop_workload_cpu_seconds_total{workload="web",key="web"}"#;
const SYSCALLS: &str = r#"boxtop_workload_syscalls_total{workload="web",key="web"}"#;

fn state(max_workloads: usize) -> State {
    let interval = Duration::from_secs(1);
    State::new(interval, interval * 10, max_workloads, Receivers::start(&ReceiverArgs::default(), interval).unwrap())
}

/// A part's id, its workload's name and its usage.
type Row<'a> = (u32, &'a str, &'a [(Key, u64)]);

fn second(rows: &[Row]) -> Sample {
    let mut sample = Sample { span_ns: SECOND, ..Sample::default() };
    for (id, name, usage) in rows {
        let identity = Identity { key: name.to_string(), name: name.to_string(), ..Identity::default() };
        sample.roster.insert(PartId(*id), Arc::new(Part { identity: identity.into(), ..Part::default() }));
        sample.usage.insert(PartId(*id), usage.iter().copied().collect());
    }
    sample
}

fn scrape(state: &mut State) -> HashMap<String, f64> {
    let text: String = Scrape::new(state).unwrap().families().collect();
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    let series: HashMap<_, _> = lines.clone().map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect();
    assert_eq!(series.len(), lines.count(), "a series is repeated:\n{text}");
    series
}

#[test]
fn every_metric_has_a_name_of_its_own_in_base_units() {
    let names: HashSet<_> = metrics::ALL.iter().map(|metric| series(metric).0).collect();
    assert_eq!(names.len(), metrics::ALL.len());
    let endings = ["_ns", "_per_s", "_cores", "_share", "_sum", "_count", "_bucket"];
    assert!(names.iter().all(|name| endings.iter().all(|ending| !name.ends_with(ending))), "{names:?}");
    assert_eq!(series(metrics::Metric::named("stall_p99_ns").unwrap()), ("workload_stall_p99_seconds".into(), 1e-9));
}

#[test]
fn an_ended_workload_keeps_its_last_count_for_a_minute_and_then_goes() {
    let mut state = state(10);
    state.push(second(&[(1, "web", &[(Key::CpuNs, SECOND / 2)])]));
    let mut after = |seconds| {
        (0..seconds).for_each(|_| state.push(second(&[])));
        scrape(&mut state).into_iter().filter(|(name, _)| name.contains("\"web\"")).collect::<HashMap<_, _>>()
    };
    let lingering = after(30);
    assert_eq!(lingering[CPU], 0.5);
    assert!(lingering.keys().all(|name| name.contains("_total{") || name.contains("_info{")), "{lingering:?}");
    assert_eq!(after(40), HashMap::new());
}

#[test]
fn a_rate_that_is_unknown_is_absent_and_is_made_up_for() {
    let mut state = state(10);
    let untraced = [(Key::CpuNs, SECOND / 100), (Key::WindowedCpuNs, SECOND / 100)];
    for _ in 0..3 {
        state.push(second(&[(1, "web", &untraced)]));
        assert!(!scrape(&mut state).contains_key(SYSCALLS));
    }
    let traced = [(Key::WindowNs, SECOND / 1000), (Key::Windows, 1), (Key::WindowCalls(READ), 50)];
    state.push(second(&[(1, "web", &[&untraced[..], &traced].concat())]));
    assert_eq!(scrape(&mut state)[SYSCALLS].round(), 4.0 * 500.0);
}

#[test]
fn labels_are_escaped_and_cut_and_stay_distinct() {
    let mut state = state(10);
    let long = ["a", "b"].map(|end| "é".repeat(3000) + end);
    state.push(second(&[(1, "a\"} 1\\", &[]), (2, &long[0], &[]), (3, &long[1], &[])]));
    let series = scrape(&mut state);
    assert!(series.contains_key(r#"boxtop_workload_threads{workload="a\"} 1\\",key="a\"} 1\\"}"#));
    assert_eq!(series.keys().filter(|name| name.starts_with("boxtop_workload_threads")).count(), 3);
    assert!(series.keys().all(|name| name.len() < 400));
}

#[test]
fn churn_is_bounded_and_the_busiest_are_exported() {
    let mut state = state(3);
    for id in 1..=200 {
        state.push(second(&[(0, "web", &[(Key::CpuNs, SECOND)]), (id, &format!("job{id}"), &[(Key::CpuNs, 1)])]));
        assert!(state.counters.workloads.len() <= 9);
    }
    let series = scrape(&mut state);
    assert_eq!(series.keys().filter(|name| name.starts_with("boxtop_workload_info")).count(), 3);
    assert_eq!((series[CPU], series["boxtop_workloads_omitted"]), (200.0, 8.0));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn counters_are_exact_whenever_they_are_scraped(steps in prop::collection::vec((0..SECOND, any::<bool>()), 1..40)) {
        let (mut state, mut total) = (state(10), 0);
        for (index, (ns, scraped)) in steps.into_iter().enumerate() {
            state.push(second(&[(1, "web", &[(Key::CpuNs, ns)])]));
            total += ns;
            if scraped {
                prop_assert!((scrape(&mut state)[CPU] - total as f64 / 1e9).abs() < 1e-6);
                let seconds = state.report().unwrap().span.ns / SECOND;
                prop_assert!((10.min(index as u64 + 1)..15).contains(&seconds));
            }
        }
    }
}

#[test]
fn a_stuck_receiver_loses_the_overflow_and_it_is_counted() {
    let (gate, opened) = mpsc::channel::<()>();
    let limits = Limits { capacity: 4, batch: 1, patience: Duration::ZERO };
    let queue = Queue::start("stuck".into(), limits, move |_| opened.recv().map_or(Ok(()), Ok)).unwrap();
    (0..100).for_each(|number| queue.offer(number.to_string()));
    assert!((95..=96).contains(&queue.count(Outcome::Dropped)));
    drop(gate);
    assert_eq!(queue.drain(Instant::now() + Duration::from_secs(60)), 0);
    assert_eq!(queue.count(Outcome::Sent) + queue.count(Outcome::Dropped), 100);
}

#[test]
fn retries_end() {
    let counts = |patience, failure: fn() -> Failure| {
        let queue = Queue::start("dead".into(), Limits { capacity: 4, batch: 1, patience }, move |_| Err(failure()));
        let queue = queue.unwrap();
        queue.offer("alert");
        queue.drain(Instant::now() + Duration::from_secs(60));
        Outcome::ALL.map(|outcome| queue.count(outcome))
    };
    assert!(matches!(counts(Duration::from_millis(600), || Failure::Transient), [0, 0 | 1, 1]));
    assert_eq!(counts(Duration::from_secs(600), || Failure::Permanent), [0, 0, 1]);
}

#[test]
fn a_bare_port_is_on_loopback() {
    assert_eq!(address("9000"), Ok("127.0.0.1:9000".parse().unwrap()));
    assert!(address(":9000").is_err() && address("70000").is_err());
}
