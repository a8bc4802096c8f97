use boxtop_lab::*;

use crate::daemon::{RulesFile, rule, throttled};

#[test]
fn the_exit_status_tells_fine_from_fired_from_not_evaluated() {
    require_root!();
    let (_spinner, cgroup) = throttled("check");
    let check = |body| run(RulesFile::new(rule(&cgroup, body)).command("check --duration 2s --json"));

    let fired = check("name = 'slow'; metric = 'throttled_share'; above = '20%'; for = '1h'; severity = 'critical'");
    assert_eq!(fired.status.code(), Some(1), "{fired:?}");
    let alert = &fired.json()["alerts"][0];
    assert_eq!([&alert["rule"], &alert["severity"], &alert["cgroup"]], ["slow", "critical", cgroup.path()]);
    assert!(alert["value"].as_f64().unwrap() > 0.2);

    assert_eq!(check("metric = 'cpu_cores'; above = 0.5").success().json()["alerts"], json!([]));

    let missing = check("metric = 'vm_exits_per_s'; below = 1");
    assert_eq!((missing.status.code(), &missing.json()["alerts"]), (Some(2), &json!([])));
    assert!(missing.stderr.contains("cannot evaluate rule `vm_exits_per_s`"), "{missing:?}");
}

#[test]
fn a_recording_is_checked_by_built_in_rules_and_against_a_baseline() {
    require_root!();
    let ((_slow, slow), free) = (throttled("slow"), Cgroup::new("free"));
    let _free = free.spawn(load("spin"));
    let rules =
        RulesFile::new(rule(&slow, &format!("metric = 'cpu_cores'; baseline = '{}'; below = '0.9x'", free.target())));
    let recording = rules.folder.path().join("history");
    let mut daemon = crate::daemon::Daemon::start("built_in = true", &format!("--record {}", recording.display()));
    daemon.measure(4.0);
    daemon.process.stop().success();

    let built_in = run(boxtop("check --json --from").arg(&recording));
    let document = built_in.json();
    let fired = |cgroup: &Cgroup| {
        let alerts = document["alerts"].as_array().unwrap();
        alerts.iter().any(|alert| alert["rule"] == "cpu-throttled" && alert["cgroup"] == cgroup.path())
    };
    assert_eq!((built_in.status.code(), fired(&slow), fired(&free)), (Some(1), true, false), "{built_in:?}");

    let ratio = run(rules.command("check").arg("--from").arg(&recording));
    assert!(ratio.status.code() == Some(1) && ratio.stdout.starts_with("WARNING [cpu_cores]"), "{ratio:?}");
}

#[test]
fn a_mistake_is_placed_alike_however_the_file_was_saved() {
    let text = "# café\n[[rule]]\nmetric = \"cpu_cores\"\nabvoe = 1\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect::<Vec<_>>();
    let latin1 = text.chars().map(|letter| letter as u8).collect();
    for bytes in [text.into(), windows.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1] {
        let file = RulesFile::new(bytes);
        for command in ["check", "serve --listen 0"] {
            let refused = run(file.command(command));
            assert_eq!(refused.status.code(), Some(2));
            assert!(refused.stderr.ends_with("rules.toml: line 4: unknown key `abvoe`; did you mean `above`?\n"));
        }
    }
    assert!(run(boxtop("check --rules /dev/zero")).stderr.contains("1 MiB at most"));
}

#[test]
fn the_rules_in_the_package_and_the_manual_are_valid() {
    let read = |path| std::fs::read_to_string(repository().join(path)).unwrap();
    let manual = read("docs/alerts.md");
    let examples: Vec<_> = manual.split("```toml").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(!examples.is_empty());
    let uncommented = read("packaging/rules.toml").replace("# [[", "[[");
    let (head, example) = uncommented.split_once("[[rule]]").unwrap();
    let packaged = format!("{head}[[rule]]{}", example.replace("# ", ""));
    for text in examples.into_iter().chain([&*packaged]) {
        run(RulesFile::new(text).command("check --validate")).success();
    }
}
