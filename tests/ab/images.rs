//! Docker and Podman, each started for the test, with an image that has no libc.

use std::fs;
use std::process::Command;

use boxtop_lab::*;

use crate::engine::{Engine, IMAGE};
use crate::{Ab, BRIEFLY, ab, assert_refused, results};

fn check(name: &str, engine: &Engine) {
    // boxtop finds a client of this name, which talks only to the test's engine.
    let folder = tempfile::tempdir().unwrap();
    let client = engine.command("");
    let words: Vec<_> = client.get_args().map(|word| word.to_str().unwrap()).collect();
    let script = format!("#!/bin/sh\nPATH=/usr/sbin:/usr/bin:/sbin:/bin exec nsenter {} \"$@\"", words.join(" "));
    run(Command::new("sh")
        .args(["-c", r#"echo "$1" > "$0"; chmod +x "$0""#])
        .arg(folder.path().join(name))
        .arg(script))
    .success();
    fs::write(folder.path().join("rate.sh"), "[ $(id -u) = 4321 ] || exit; echo =${RATE:-1}${SECRET:-}").unwrap();
    run(Command::new("chmod").arg("755").arg(folder.path())).success();

    let options = format!("--cgroup-parent {} --ulimit nofile=1000 --ulimit nproc=4000", engine.parent.path());
    let image = format!("{name}:{IMAGE} {options} --env RATE=5+cpus:1.5+memory:64M");
    let mut command = ab(&["host", &image], &format!(r"{BRIEFLY} --network none --figure =(\d+)"));
    command.prefer(folder.path()).current_dir(&folder).envs([("SUDO_UID", "4321"), ("SECRET", "0")]);
    let results = results(&run(command.args(["--", "sh", "rate.sh"])).success());
    assert_eq!((&results[0]["values"], &results[1]["values"]), (&json!([10.0, 10.0]), &json!([5.0, 5.0])));
    assert_eq!(
        json!(results[1]["verified"].as_array().unwrap()[..3]),
        json!(["its own mount namespace", "a quota of 1.5 CPUs", "a memory limit of 64.0MiB"])
    );
    assert!(results[1]["memory_bytes"].is_u64());

    let absent = format!("{name}:localhost/absent:1");
    assert_refused(&ab(&["host", &absent], "").prefer(folder.path()).script("true"), "did not start");
    wait_until("the containers to be removed", || engine.ask("ps --all --quiet").is_empty());
}

#[test]
fn docker_runs_it_in_an_image() {
    require_root!();
    require_program!("dockerd");
    check("docker", &Engine::docker());
}

#[test]
fn podman_runs_it_in_an_image() {
    require_root!();
    require_program!("podman");
    check("podman", &Engine::podman());
}
