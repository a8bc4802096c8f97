use std::fs;
use std::path::Path;
use std::process::Command;

use boxtop_lab::*;
use tempfile::TempDir;

use crate::daemon::{Daemon, get, get_json, rule};

/// Starts one of the two servers on loopback, and gives its URL once it is ready.
fn server(program: &str, folder: &Path, config: Value, flags: &[&str]) -> (Process, String) {
    let (file, address) = (folder.join(format!("{program}.yml")), format!("127.0.0.1:{}", free_port()));
    fs::write(&file, config.to_string()).unwrap();
    let mut command = Command::new(program);
    command.current_dir(folder).arg("--config.file").arg(file).args(["--web.listen-address", &address]).args(flags);
    let (mut process, url) = (Process::spawn(command), format!("http://{address}"));
    wait_until(program, || {
        assert!(process.is_running(), "{}", process.stderr());
        get(&format!("{url}/-/ready"), &[]).is_some_and(|(status, _)| status == 200)
    });
    (process, url)
}

fn dashboard_queries() -> Vec<String> {
    let dashboard = fs::read_to_string(repository().join("packaging/grafana-dashboard.json")).unwrap();
    let dashboard = dashboard.replace("$__rate_interval", "1m").replace("$instance", ".*").replace("$workload", ".*");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let targets = list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
    let variables = list(&dashboard["templating"]["list"]).into_iter().filter_map(|variable| {
        let (series, label) = variable["query"].as_str()?.strip_prefix("label_values(")?.rsplit_once(", ")?;
        Some(format!(r#"label_replace({series}, "x", "$1", "{}", "(.+)")"#, label.trim_end_matches(')')))
    });
    targets.map(|target| target["expr"].as_str().unwrap().to_owned()).chain(variables).collect()
}

#[test]
fn a_throttled_container_reaches_alertmanager_and_the_dashboard_and_then_resolves() {
    require_root!();
    require_program!("runc");
    require_program!("prometheus");
    require_program!("prometheus-alertmanager");
    let folder = TempDir::new().unwrap();
    let (hook, notifications) = crate::delivery::webhook(&[]);
    let routing = json!({
        "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "hook", "webhook_configs": [{"url": hook}]}],
    });
    let flags = ["--cluster.listen-address=", "--storage.path=alerts"];
    let (_alertmanager, alertmanager) = server("prometheus-alertmanager", folder.path(), routing, &flags);
    let notification = || notifications.recv_timeout(PATIENCE).unwrap()["alerts"][0].take();

    let mut container = ContainerSpec::new(Runtime::Runc, "web").start(load("spin"));
    container.pid();
    container.cgroup().set_quota(0.1);
    let awkward = Cgroup::new(r#"a "quoted" \ näme"#);
    let _sleeper = awkward.spawn(load("sleep"));
    let rules =
        rule(container.cgroup(), "finding = 'cpu-throttled'; for = '1s'; recover_for = '3s'; severity = 'critical'");
    let mut daemon = Daemon::start(&rules, &format!("--alertmanager {alertmanager}"));
    let scraping = json!({
        "global": {"scrape_interval": "2s"},
        "scrape_configs": [{"job_name": "boxtop", "static_configs": [{"targets": [daemon.address]}]}],
    });
    let (_prometheus, prometheus) = server("prometheus", folder.path(), scraping, &["--storage.tsdb.path=series"]);

    let (line, firing) = (daemon.event(), notification());
    assert_eq!([&firing["status"], &firing["labels"]["severity"]], ["firing", "critical"]);
    assert_eq!(firing["labels"]["cgroup"], container.cgroup().path());
    for text in ["evidence", "fix"] {
        assert!(line[text].as_str().unwrap().len() > 20 && firing["annotations"][text] == line[text], "{firing}");
    }

    let metrics = folder.path().join("metrics");
    fs::write(&metrics, daemon.metrics()).unwrap();
    run(Command::new("sh").args(["-c", r#"promtool check metrics <"$0""#]).arg(&metrics)).success();
    for query in dashboard_queries() {
        wait_until(&query, || {
            let answer = get_json(&format!("{prometheus}/api/v1/query"), &[("query", &query)]).unwrap();
            assert_eq!(answer["status"], "success", "{query}: {answer}");
            answer["data"]["result"] != json!([])
        });
    }

    container.cgroup().set_quota(1000.0);
    let resolved = std::iter::repeat_with(notification).find(|alert| alert["status"] == "resolved").unwrap();
    assert_eq!(resolved["fingerprint"], firing["fingerprint"]);
    assert_eq!(daemon.event()["status"], "resolved");
}

#[test]
fn promtool_tests_the_alert_rules() {
    require_program!("promtool");
    run(Command::new("promtool")
        .args(["test", "rules"])
        .arg(repository().join("packaging/prometheus/alerts.test.yml")))
    .success();
}

#[test]
fn the_alert_rules_name_only_series_that_are_exported() {
    require_root!();
    let (_spinner, cgroup) = crate::daemon::throttled("named");
    let folder = TempDir::new().unwrap();
    let recording = format!("--record {}", folder.path().join("history").display());
    let daemon = Daemon::start(&rule(&cgroup, "metric = 'threads'; above = 0"), &recording);
    let rules = fs::read_to_string(repository().join("packaging/prometheus/alerts.yml")).unwrap();
    for name in rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("boxtop_")) {
        wait_until(name, || daemon.metrics().contains(&format!("# TYPE {name} ")));
    }
}
