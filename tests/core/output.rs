//! The shape of what `export` prints.

use boxtop_lab::*;

const SCHEMA: &str = "docs/export.schema.json";

#[test]
fn reports_follow_the_published_schema() {
    require_root!();
    let generated = run(boxtop("generate schema")).json();
    if !is_guest() {
        let published: Value = serde_json::from_slice(&std::fs::read(repository().join(SCHEMA)).unwrap()).unwrap();
        assert!(published == generated, "out of date: run scripts/update-docs");
    }
    let validator = jsonschema::validator_for(&generated).unwrap();
    let cgroup = Cgroup::new("filtered");
    let _running = cgroup.set_quota(0.3).spawn(load("--filter uncached fail"));
    let mut report = Export::start("--counter page-faults").report();
    assert_eq!(
        validator.iter_errors(&report).map(|error| format!("{}: {error}", error.instance_path())).collect::<Vec<_>>(),
        [""; 0]
    );

    for row in report.rows() {
        for (name, value) in row["metrics"].as_object().unwrap() {
            let has_reason = row["missing"][name].is_string() || report["unavailable"][name].is_string();
            assert_eq!(value.is_null(), has_reason, "{name} of {row}");
        }
    }
    report.0["workloads"][0]["metrics"]["syscall_share"] = json!(1.5);
    assert!(!validator.is_valid(&report));
}

#[test]
fn csv_has_a_row_for_each_workload_and_hostile_names_stay_text() {
    require_root!();
    let cgroup = Cgroup::new("a,\"b\"\u{1b}[2J");
    let _running = cgroup.spawn(load("spin"));
    let directory = tempfile::tempdir().unwrap();
    let formula = directory.path().join("=1+1");
    std::fs::copy(workload("load"), &formula).unwrap();
    let named = Process::spawn(std::process::Command::new(formula).arg("sleep"));

    let mut command = boxtop(&format!("export --format csv --count 2 --interval 300ms pid:{}", named.pid()));
    command.arg(cgroup.target());
    let text = run(command).success().stdout;
    assert!(!text.contains('\u{1b}'));
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 4);
    assert_eq!((&*rows[0]["name"], &*rows[0]["syscall_share"]), ("'=1+1", ""));
    assert!(
        rows[1]["cgroup"].ends_with("a,\"b\"\\u{1b}[2J") && rows[1]["cpu_cores"].parse::<f64>().unwrap() > 0.1,
        "{:?}",
        rows[1]
    );
    assert!(rows[0]["time"] == rows[1]["time"] && rows[1]["time"] < rows[2]["time"]);
}

#[test]
fn the_metric_reference_is_current() {
    if is_guest() {
        skip!("the guests have no checkout");
    }
    let page = std::fs::read_to_string(repository().join("docs/metrics.md")).unwrap();
    for metric in boxtop_model::metrics::ALL {
        assert!(
            page.contains(&format!("| `{}` | {} |", metric.name, metric.help)),
            "out of date: run scripts/update-docs"
        );
    }
}
