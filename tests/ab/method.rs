//! Verdicts, gates, saved results and failures.

use std::fs;

use boxtop_lab::*;

use crate::{Ab, BRIEFLY, ab, assert_refused, results};

/// A command whose figure is known, so that no noise can turn a verdict.
const RATE: &str = "echo ${RATE:-1,000} per second";
const FIGURE: &str = r"--no-ledger --figure (\S+)\sper";

fn verdicts(results: &[Value]) -> Vec<&str> {
    results.iter().map(|result| result["verdict"].as_str().unwrap()).collect()
}

#[test]
fn each_environment_gets_its_ratio_and_verdict() {
    let environments = ["host", "env RATE=500", "env RATE=2000", "env RATE=990"];
    let finished = ab(&environments, FIGURE).script(RATE).success();
    let results = results(&finished);
    assert_eq!(verdicts(&results), ["baseline", "slower", "faster", "same"]);
    assert!((results[1]["ratio_low"].as_f64().unwrap() - 2.0).abs() < 1e-9);
    assert_eq!((&finished.json()["ended"], &finished.json()["rounds"]), (&json!("settled"), &json!(5)));
}

#[test]
fn the_gate_fails_only_past_its_threshold() {
    let status =
        |options| ab(&["host", "env RATE=800"], &format!("{FIGURE} --rounds 2 {options}")).script(RATE).status.code();
    let gates = ["--fail-over 20%", "--fail-over 30%", "--fail-over 20% --lower-is-better"];
    assert_eq!(gates.map(status), [Some(1), Some(0), Some(0)]);
}

#[test]
fn rounds_are_shuffled_after_a_warm_up() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let script = format!("printf $ARM >> {}", log.path().display());
    ab(&["env ARM=a", "env ARM=b"], "--no-ledger --rounds 28 --warmup 2").script(&script).success();
    let log = fs::read(log.path()).unwrap();
    let count = |order: &[u8]| log.chunks(2).filter(|round| *round == order).count();
    assert!(count(b"ab") > 0 && count(b"ba") > 0 && count(b"ab") + count(b"ba") == 30, "{log:?}");
}

#[test]
fn a_wrappers_start_up_is_not_run_time() {
    let slow_to_start = r#"sh -c 'sleep 0.5; exec "$@"' sh"#;
    let results = results(&ab(&["host", slow_to_start], BRIEFLY).script("sleep 0.05").success());
    let seconds = |arm: usize, name: &str| results[arm][name].as_f64().unwrap();
    assert!(seconds(0, "run_s") >= 0.05 && seconds(1, "run_s") < seconds(1, "startup_s"), "{results:?}");
}

#[test]
fn a_saved_result_shows_what_changed() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("before.json");
    let options = |option| format!("{FIGURE} --rounds 5 {option} {}", file.display());
    ab(&[], &options("--save")).script(RATE).success();
    let mut saved: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    saved["host"]["vulnerabilities"]["meltdown"] = json!("Unpatched");
    fs::write(&file, saved.to_string()).unwrap();

    let slower = ab(&[], &options("--fail-over 10% --against")).env("RATE", "500").script(RATE);
    let against = &slower.json()["against"];
    assert_eq!((slower.status.code(), &against["results"][0]["verdict"]), (Some(1), &json!("slower")));
    let changes = against["changes"].as_array().unwrap();
    assert_eq!(
        (changes.len(), &changes[0]["name"], &changes[0]["before"]),
        (1, &json!("meltdown"), &json!("Unpatched"))
    );

    assert!(ab(&[], &options("--save")).script("exit 1").stderr.contains("nothing was saved"));
    assert_eq!(fs::read_to_string(&file).unwrap(), saved.to_string());
    assert_refused(&ab(&["seccomp"], &options("--against")).script(RATE), "no usable runs under `seccomp`");
}

#[test]
fn a_failure_is_reported_with_its_output_and_the_others_go_on() {
    let hides_status = r#"env CODE=4 sh -c '"$@"; true' sh"#;
    let finished =
        ab(&["host", "env CODE=3", hides_status, "host"], BRIEFLY).script(r"printf 'oops\033[2J' >&2; exit ${CODE:-0}");
    let results = results(&finished);
    assert_eq!(finished.status.code(), Some(2));
    assert_eq!(results[1]["failure"], json!({"reason": "it ended with exit status: 3", "output": ["oops\\u{1b}[2J"]}));
    assert_eq!(results[2]["failure"]["reason"], "it ended with exit status: 4");
    assert!(results[1]["ratio"].is_null() && results[2]["ratio"].is_null() && results[3]["ratio"].is_f64());
}

#[test]
fn what_cannot_be_provided_is_refused_before_anything_runs() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(": > {}/ran", folder.path().display());
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("sh")).unwrap();
    assert_refused(&ab(&["host", "bwrap"], "").env("PATH", folder.path()).script(&script), "`bwrap` is not installed");
    for (environment, cause) in [
        ("secomp", "did you mean `seccomp`"),
        ("seccomp:/no/such.json", "cannot read /no/such.json"),
        ("seccomp:/etc/passwd", "is no seccomp profile"),
        ("wrap:false", "the wrapper cannot run `true`"),
        ("wrap:true", "the wrapper did not run the command"),
    ] {
        assert_refused(&ab(&["host", environment], "").script(&script), cause);
    }
    assert_refused(&ab(&["host"], "").script(&script), "two environments");
    assert_refused(&ab(&[], "--save /no/such/file").script(&script), "cannot write /no/such/file");
    assert!(!folder.path().join("ran").exists());
}

#[test]
fn people_get_a_table_or_markdown() {
    let shown = |format| {
        let options = format!("ab {FIGURE} --rounds 2 {format} --under host");
        boxtop(&options).args(["--under", "env RATE=500 A=|"]).script(RATE).success().stdout
    };
    let table = shown("");
    let row: Vec<_> = table.lines().nth(2).unwrap().split_whitespace().take(8).collect();
    assert_eq!(row, ["env", "RATE=500", "A=|", "500.0", "████████████", "2.00×", "2.00–2.00", "slower"]);
    assert!(
        shown("--markdown").contains("\n| env RATE=500 A=\\| | 500.0 | ████████████ | 2.00× | 2.00–2.00 | slower |")
    );
}

#[test]
fn the_ledger_names_a_quota() {
    require_root!();
    let mut command = ab(&["host", "cpus:0.1"], "--rounds 2 --warmup 0 --ledger-time 1s");
    let results = results(&run(command.arg("--").arg(workload("load")).args(["spin", "--seconds", "0.3"])).success());
    let findings = results[1]["findings"].as_array().unwrap();
    assert!(findings.iter().any(|finding| finding["id"] == "cpu-throttled"), "{results:?}");
    assert!(results[0]["ledger"]["throttled"].is_null() && results[1]["ledger_per_run_s"]["throttled"].is_f64());
}
