use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::selector::wildcard;
use super::*;
use crate::settings::{Account, Quota};
use crate::{Activity, Host, Identity, Key, Kind, Part, PartId, Report, Sample, Settings, Source};

const SECOND: u64 = 1_000_000_000;
const TICK: Duration = Duration::from_secs(10);

type Row<'a> = (&'a str, Vec<(Key, u64)>);

/// Ten seconds of containers under a quota.
fn sample(rows: &[Row]) -> Sample {
    let host = Arc::new(Host { sample_hz: 49, cpus: 4, ..Host::default() });
    let mut sample = Sample { span_ns: 10 * SECOND, host, ..Sample::default() };
    for (index, (name, usage)) in rows.iter().enumerate() {
        let identity =
            Identity { key: name.to_string(), name: name.to_string(), kind: Kind::Container, ..Identity::default() };
        let mut settings = Settings { accounts: [Account::Throttling].into(), ..Settings::default() };
        settings.limits.quota = Some(Quota { cores: 0.2, period_us: 100_000, cgroup: format!("/{name}") });
        let part = Part { identity: identity.into(), settings: settings.into(), threads: 1, ..Part::default() };
        sample.roster.insert(PartId(index as u32), part.into());
        sample.usage.insert(PartId(index as u32), usage.iter().copied().collect());
    }
    sample
}

fn report(rows: &[Row]) -> Report {
    Report::new(sample(rows))
}

fn busy(name: &str, cores: f64) -> Row<'_> {
    (name, vec![(Key::CpuNs, (cores * 1e10) as u64)])
}

fn sampled(name: &str, in_syscalls: u64, all: u64) -> Row<'_> {
    let samples =
        [(Key::Samples(Activity::Syscall), in_syscalls), (Key::Samples(Activity::OwnCode), all - in_syscalls)];
    (name, [(Key::CpuNs, SECOND)].into_iter().chain(samples).collect())
}

fn throttled(name: &str) -> Row<'_> {
    let periods = [(Key::ThrottledPeriods, 100), (Key::QuotaPeriods, 100), (Key::Samples(Activity::OwnCode), 98)];
    let times = [(Key::CpuNs, 2 * SECOND), (Key::WaitNs, 8 * SECOND), (Key::ThrottledNs, 8 * SECOND)];
    (name, times.into_iter().chain(periods).collect())
}

fn rule(body: &str) -> Vec<Arc<Rule>> {
    parse(&format!("[[rule]]\n{}", body.replace("; ", "\n"))).unwrap()
}

fn check(body: &str, rows: &[Row]) -> Check {
    Check::new(&rule(body), &report(rows))
}

fn fired(check: &Check) -> Vec<&str> {
    check.alerts.iter().map(|alert| &*alert.workload.name).collect()
}

fn tracker(body: &str) -> Tracker {
    let mut tracker = Tracker::default();
    tracker.set_rules(rule(body));
    tracker
}

/// A character an evaluation: `F` fired, `R` resolved, `.` neither.
fn follow<'a>(tracker: &mut Tracker, rows: impl IntoIterator<Item = Row<'a>>) -> String {
    let mut step = |row| match tracker.evaluate(&report(&[row]), TICK).pop().map(|event| event.status) {
        Some(Status::Firing) => 'F',
        Some(Status::Resolved) => 'R',
        None => '.',
    };
    rows.into_iter().map(&mut step).collect()
}

#[test]
fn a_mistake_names_its_line_and_the_nearest_word() {
    for (body, line, message) in [
        ("metric = 'throtled_share'\nabove = 0.2", 2, "did you mean `throttled_share`?"),
        ("metric = 'ipc'\n\nbellow = 1", 4, "unknown key `bellow`; did you mean `below`?"),
        ("finding = 'cpu-throtled'", 2, "did you mean `cpu-throttled`?"),
        ("finding = 'ssbd'\nseverity = 'critcal'", 3, "did you mean `critical`?"),
        ("finding = 'ssbd'\n[rule.select]\nkind = ['vm',\n 'contaner']", 5, "did you mean `container`?"),
        ("finding = 'ssbd'\nselect.imgae = 'x'", 3, "did you mean `image`?"),
        ("finding = 'ssbd'\nfor = 'soon'", 3, "no length of time"),
        ("finding = 'ssbd'\nfor = '-1m'", 3, "no length of time"),
        ("finding = 'ssbd'\n[[rule]]\nfinding = 'ssbd'", 3, "already named"),
        ("metric = 'syscall_share'\nabove = 25", 3, "more than the whole"),
        ("metric = 'cpu_cores'\nabove = nan", 3, "no threshold"),
        ("metric = 'cpu_cores'\nabove = '5ms'", 3, "no threshold"),
        ("metric = 'cpu_cores'\nabove = 1\nrecover = 2", 4, "cannot lie above"),
        ("metric = 'cpu_cores'", 1, "either `above` or `below`"),
        ("above = 1", 1, "either `metric` or `finding`"),
        ("metric = cpu_cores", 2, "quoted"),
    ] {
        let error = parse(&format!("[[rule]]\n{body}")).unwrap_err();
        assert!(error.line == line && error.message.contains(message), "{body}: {error}");
    }
    assert!(parse("# nothing\n").unwrap_err().message.contains("no rules"));
    assert!(parse(&"[[rule]]\n".repeat(1001)).unwrap_err().message.contains("at most 1000"));
}

#[test]
fn line_ends_case_and_quotes_change_nothing() {
    let plain = "[[rule]]\nmetric = 'cpu_cores'\nabove = 0.5\nfor = 90\nselect.kind = 'vm'\nfix = '''a\nb'''\n";
    let saved = "\u{feff}[[Rule]]\r\n\tMETRIC='CPU_Cores' \r\nAbove\u{a0}=\"50 %\"\rFor='1M 30S'\r\n\
                 Fix='''a\r\nb'''\r\n[Rule.Select]\r\nKind=['VM']";
    assert_eq!(format!("{:?}", parse(saved).unwrap()), format!("{:?}", parse(plain).unwrap()));
}

#[test]
fn thresholds_take_their_metrics_units() {
    for (metric, threshold, value) in [
        ("stall_p99_ns", "'5ms'", 5e6),
        ("stall_p99_ns", "'2 s'", 2e9),
        ("memory_bytes", "'1.5GiB'", 1_610_612_736.0),
        ("network_sent_bytes_per_s", "'2MB/s'", 2e6),
        ("syscalls_per_s", "'100k/s'", 1e5),
        ("syscalls_per_s", "100_000", 1e5),
        ("syscalls_per_s", "0x10", 16.0),
        ("syscall_share", "'2x'; baseline = 'db'", 2.0),
    ] {
        assert_eq!(rule(&format!("metric = '{metric}'; above = {threshold}"))[0].limit.unwrap().fire, value);
    }
}

#[test]
fn every_metric_and_finding_can_be_named() {
    for metric in metrics::ALL {
        assert_eq!(rule(&format!("metric = '{}'; above = 0", metric.name))[0].name, metric.name);
    }
    let rules = parse("built_in = true\n[[rule]]\nfinding = 'cpu-throttled'").unwrap();
    assert_eq!(rules.len(), findings::RULES.iter().filter(|rule| !rule.needs_baseline()).count());
    assert_eq!(rules.iter().filter(|rule| !rule.built_in).count(), 1);
}

#[test]
fn selectors_take_images_and_pods_as_people_name_them() {
    let identity = Identity {
        name: "web-1".into(),
        image: Some("registry.example:5000/shop/web:1.2".into()),
        pod: Some("prod/web-7d9".into()),
        ..Identity::default()
    };
    let selects = |select| rule(&format!("finding = 'ssbd'; select = {{ {select} }}"))[0].selects(&identity);
    let chosen = ["image = 'web'", "image = 'shop/web:1.*'", "pod = 'prod/*'", "pod = 'web-*'", "name = ['a', '*-1']"];
    let others = ["image = 'eb'", "image = 'web:2'", "pod = 'dev/*'", "name = 'web'", "name = 'web*', kind = 'vm'"];
    assert_eq!((chosen.map(selects), others.map(selects)), ([true; 5], [false; 5]));
    let check = check("metric = 'cpu_cores'; above = 0.5; except.name = 'ci'", &[busy("ci", 2.0), busy("web", 1.0)]);
    assert_eq!(fired(&check), ["web"]);
}

#[test]
fn a_ratio_is_to_the_baseline_which_is_not_itself_judged() {
    let rows = [busy("slow", 1.0), busy("alike", 0.3), busy("host", 0.25), busy("zero", 0.0)];
    let ratio = check("metric = 'cpu_cores'; baseline = 'host'; above = 0.9", &rows);
    assert_eq!((fired(&ratio), ratio.alerts[0].value), (vec!["slow", "alike"], Some(4.0)));
    assert_eq!(ratio.alerts[0].summary, "slow: cpu_cores is 1.00 against host's 0.25 (alert above 0.90x)");
    let infinite = check("metric = 'cpu_cores'; baseline = 'zero'; above = 9", &rows);
    assert_eq!((infinite.alerts.len(), infinite.alerts[0].value), (3, None));
    let absent = &check("metric = 'cpu_cores'; baseline = 'hots'; above = 2", &rows).rules[0];
    assert!(absent.failed && absent.to_string().contains("did you mean host"), "{absent}");
}

#[test]
fn a_missing_metric_neither_fires_nor_passes() {
    for side in ["above", "below"] {
        let check = check(&format!("metric = 'oom_kills_per_s'; {side} = 1"), &[busy("web", 1.0)]);
        assert!(check.alerts.is_empty() && check.rules[0].failed);
        assert!(check.rules[0].to_string().ends_with("web: it has no memory cgroup of its own, or that was not read"));
    }
    let rows = [sampled("web-1", 0, 99), busy("web-2", 1.0)];
    let coverage = |select| check(&format!("metric = 'syscall_share'; above = 0.5; {select}"), &rows).rules.remove(0);
    assert!(coverage("").to_string().contains("left out 1 of 2") && !coverage("").failed);
    assert!(coverage("select.name = 'web-*'").failed);
    assert!(coverage("select.name = 'wbe-1'").to_string().ends_with("selects no workload; did you mean `web-1`?"));
}

#[test]
fn an_estimate_fires_only_beyond_its_noise() {
    let check = check("metric = 'syscall_share'; above = 0.5", &[sampled("few", 2, 3), sampled("many", 200, 300)]);
    assert_eq!((fired(&check), check.rules[0].unknown), (vec!["many"], 1));
    assert!(check.alerts[0].estimated.is_some_and(|[low, high]| low > 0.5 && high < 0.75));
}

#[test]
fn built_in_rules_carry_the_findings_evidence_and_fix() {
    let report = report(&[throttled("web"), sampled("healthy", 0, 49)]);
    let (alerts, finding) = (Check::new(&built_in(), &report).alerts, &report.workloads[0].findings(None)[0]);
    assert_eq!((alerts.len(), &*alerts[0].rule, alerts[0].value), (1, "cpu-throttled", finding.cost_share));
    assert_eq!((&alerts[0].evidence, &alerts[0].fix), (&finding.evidence, &finding.fix));
    assert_eq!(check("metric = 'throttled_share'; above = '25%'", &[throttled("web")]).alerts[0].fix, finding.fix);
    assert!(check("finding = 'cpu-throttled'; above = '90%'", &[throttled("web")]).alerts.is_empty());
}

#[test]
fn a_finding_that_the_host_cannot_show_is_skipped_despite_idle_workloads() {
    let mut sample = sample(&[throttled("web"), busy("idle", 0.0)]);
    Arc::make_mut(&mut sample.host).unavailable.insert(Source::SchedInfo, "no sched_info".into());
    let check = Check::new(&built_in(), &Report::new(sample));
    let skipped = check.rules.iter().find(|rule| rule.rule == "cpu-throttled").unwrap();
    assert_eq!(skipped.to_string(), "skipped the built-in rule `cpu-throttled`: web: no sched_info");
}

#[test]
fn it_fires_after_an_unbroken_for_and_resolves_after_an_unbroken_recovery() {
    let mut tracker = tracker("metric = 'cpu_cores'; above = 1; for = '20s'");
    let cores = [2.0, 2.0, 0.95, 2.0, 2.0, 2.0, 0.5, 0.5, 2.0, 0.5, 0.5, 0.5, 2.0];
    assert_eq!(follow(&mut tracker, cores.map(|cores| busy("web", cores))), ".....F.....R.");
}

#[test]
fn a_value_that_hovers_at_the_threshold_does_not_flap() {
    let cores = [1.01, 0.99, 1.01, 0.91, 1.01, 0.89, 0.99].map(|cores| busy("web", cores));
    assert_eq!(follow(&mut tracker("metric = 'cpu_cores'; above = 1"), cores.clone()), "F....R.");
    assert_eq!(follow(&mut tracker("metric = 'cpu_cores'; below = 1"), cores), ".F.....");
}

#[test]
fn a_figure_that_goes_missing_holds_its_alert_for_five_minutes() {
    let mut tracker = tracker("metric = 'syscall_share'; above = 0.5; for = '20s'");
    let (past, missing) = (sampled("web", 99, 99), busy("web", 1.0));
    let rows = [&past, &missing, &missing, &past, &past].map(Clone::clone);
    assert_eq!(follow(&mut tracker, rows), "....F");
    assert_eq!(follow(&mut tracker, vec![missing.clone(); 29]), ".".repeat(29));
    let reason = tracker.evaluate(&report(&[missing]), TICK).remove(0).reason.unwrap();
    assert!(reason.starts_with("it can no longer be evaluated"), "{reason}");
}

#[test]
fn an_alert_ends_with_its_workload_its_work_or_its_rule() {
    const RULE: &str = "name = 'a'; finding = 'cpu-throttled'";
    let after = |body, rows: &[Row]| {
        let mut tracker = tracker(RULE);
        assert_eq!(follow(&mut tracker, [throttled("web")]), "F");
        tracker.set_rules(rule(body));
        let events = tracker.evaluate(&report(rows), TICK);
        (
            events.into_iter().map(|event| event.reason.unwrap_or_default()).collect::<Vec<_>>().join("|"),
            tracker.firing().count(),
        )
    };
    assert_eq!(after(RULE, &[throttled("web")]), (String::new(), 1));
    assert_eq!(after(RULE, &[]), ("the workload ended".into(), 0));
    assert_eq!(after(RULE, &[busy("web", 0.0)]), ("the workload is idle".into(), 0));
    assert_eq!(after("finding = 'ssbd'", &[throttled("web")]), ("its rule no longer applies".into(), 0));
    let critical = "name = 'a'; finding = 'cpu-throttled'; severity = 'critical'";
    assert_eq!(after(critical, &[throttled("web")]), ("its rule no longer applies|".into(), 1));
}

fn backtracking(pattern: &[u8], text: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty(),
        [b'*', rest @ ..] => (0..=text.len()).any(|skip| backtracking(rest, &text[skip..])),
        [first, rest @ ..] => text.first() == Some(first) && backtracking(rest, &text[1..]),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

    #[test]
    fn wildcards_agree_with_backtracking(pattern in "[ab*]{0,6}", text in "[ab]{0,6}") {
        prop_assert_eq!(wildcard(&pattern, &text), backtracking(pattern.as_bytes(), text.as_bytes()));
    }

    #[test]
    fn firing_and_resolving_alternate(cores in prop::collection::vec(0.0..2.0, 0..40), wait in 0..30) {
        let mut tracker = tracker(&format!("metric = 'cpu_cores'; above = 1; for = {wait}"));
        let events = follow(&mut tracker, cores.into_iter().map(|cores| busy("web", cores))).replace('.', "");
        prop_assert!("FR".repeat(40).starts_with(&events));
        prop_assert_eq!(tracker.firing().count(), events.len() % 2);
    }
}
