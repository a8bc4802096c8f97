//! Each kind of isolation, as the command itself sees it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use boxtop_lab::*;

use crate::{Ab, BRIEFLY, ab, assert_refused, figures, results};

const NOBODY: u32 = 65_534;

#[test]
fn the_kernel_enforces_a_profile() {
    let profile = tempfile::NamedTempFile::new().unwrap();
    let rule = json!({"names": ["kill"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 1, "value": 18, "op": "SCMP_CMP_EQ"}]});
    fs::write(&profile, json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}).to_string()).unwrap();
    let from_file = format!("seccomp:{}+spec-allow", profile.path().display());
    // The default profile denies the personality that turns address randomisation off; the file denies SIGCONT.
    let script = "setarch -R true || a=10; kill -CONT $$ || b=100; kill -0 $$ && echo =$((1 + ${a:-0} + ${b:-0}))";
    assert_eq!(figures(&mut ab(&["host", "seccomp", &from_file], BRIEFLY), script), [1.0, 11.0, 101.0]);
}

#[test]
fn podmans_own_profile_is_read() {
    let profile = "/usr/share/containers/seccomp.json";
    if !fs::exists(profile).unwrap() {
        skip!("{profile} is not installed");
    }
    let script = "setarch -R true && echo =1 || echo =2";
    assert_eq!(figures(&mut ab(&["host", &format!("seccomp:{profile}")], BRIEFLY), script), [1.0, 2.0]);
}

/// The command needs 64 MiB.
fn check_limits() {
    let finished = run(ab(&["host", "cpus:1.5+memory:256M", "memory:32M"], BRIEFLY)
        .arg("--")
        .arg(workload("load"))
        .args(["touch", "--pages", "16384", "--count", "1"]));
    let results = results(&finished);
    assert_eq!(results[1]["verified"], json!(["a quota of 1.5 CPUs", "a memory limit of 256MiB"]), "{results:?}");
    assert!((64 << 20..128 << 20).contains(&results[1]["memory_bytes"].as_u64().unwrap()), "{results:?}");
    assert!(results[2]["failure"]["reason"].as_str().unwrap().contains("out of memory"), "{results:?}");
}

#[test]
fn limits_hold_on_this_hosts_cgroups() {
    require_root!();
    check_limits();
}

#[test]
fn mitigations_and_limits_hold_in_a_guest_with_cgroup_v2() {
    in_guest!(Guest::mitigating_seccomp());
    let script = "s=$(cat /proc/self/status) n=1
        case $s in *'force mitigated'*) n=$((n + 10)) ;; esac
        case $s in *'force disabled'*) n=$((n + 100)) ;; esac; echo =$n";
    let environments = ["seccomp+spec-allow", "ssbd", "stibp", "seccomp"];
    assert_eq!(figures(&mut ab(&environments, BRIEFLY), script), [1.0, 11.0, 101.0, 111.0]);
    check_limits();
}

#[test]
fn mitigations_are_refused_in_a_guest_that_has_them_off() {
    in_guest!(Guest::new("5.10").append("mitigations=off"));
    assert_refused(&ab(&["host", "ssbd"], "").script("true"), "SSBD cannot be set");
    assert_refused(&ab(&["host", "stibp"], "").script("true"), "STIBP cannot be set");
    // This kernel keeps no peak of a cgroup's memory.
    let result = &results(&ab(&["host", "cpus:2+memory:64M"], BRIEFLY).script("true").success())[1];
    assert!(result["memory_is_sampled"] == true && result["memory_bytes"].is_u64(), "{result}");
}

/// As under sudo, from a folder in `/tmp`, which the sandbox's own `/tmp` would hide.
fn check_sandbox(environment: &str, runtime: Option<Runtime>) {
    let [work, hidden, shared] = [(); 3].map(|()| tempfile::tempdir_in("/tmp").unwrap());
    let elsewhere = tempfile::tempdir_in("/var/tmp").unwrap();
    for folder in [&work, &shared, &elsewhere] {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o777)).unwrap();
    }
    let [hidden_path, shared_path, elsewhere_path] =
        [&hidden, &shared, &elsewhere].map(|folder| folder.path().display());
    let script = format!(
        "set -ex; test $(id -u) = {NOBODY}; env | sort > {shared_path}/$$; echo > /dev/stdout
         if test -e {hidden_path}; then echo =1; exit; fi
         test ! -e /tmp/left; : > /tmp/left
         if touch ./file || touch {elsewhere_path}/file; then exit 1; fi; echo =2"
    );
    fs::write(work.path().join("check.sh"), script).unwrap();
    let mut command = ab(&["host", environment], &format!(r"{BRIEFLY} --share {shared_path} --figure ^=(\d)"));
    if let Some(runtime) = runtime {
        command.prefer(runtime.program().parent().unwrap());
    }
    command.current_dir(&work).env("SUDO_UID", NOBODY.to_string()).args(["--", "sh", "check.sh"]);
    let results = results(&run(command).success());
    assert_eq!((&results[0]["values"], &results[1]["values"]), (&json!([1.0, 1.0]), &json!([2.0, 2.0])));
    let mut variables: Vec<_> =
        fs::read_dir(&shared).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    assert!(variables.len() > 1);
    variables.dedup();
    assert!(variables.len() == 1, "the variables differ");
}

#[test]
fn bwrap_shows_the_hosts_files_read_only() {
    require_root!();
    require_program!("bwrap");
    check_sandbox("bwrap+seccomp", None);
}

#[test]
fn runc_shows_the_hosts_files_read_only() {
    require_root!();
    require_program!("runc");
    check_sandbox("runc+seccomp+cpus:1+memory:256M", None);
}

#[test]
fn gvisor_shows_the_hosts_files_read_only() {
    require_root!();
    require_program!("runsc");
    check_sandbox("runsc:systrap+seccomp", Some(Runtime::RunscSystrap));
    ab(&["host", "runsc:ptrace"], BRIEFLY).script("true").success();
    assert_refused(&ab(&["host", "runsc:nonesuch"], "").script("true"), "unknown platform");
}

#[test]
fn a_runtime_that_isolates_nothing_is_caught() {
    let folder = tempfile::tempdir().unwrap();
    let mock = folder.path().join("bwrap");
    // Written by a child, so that no thread of this process holds it open when it is run.
    let script = r#"printf '#!/bin/sh\nshift $(($# - 3)); exec "$@"\n' > "$0"; chmod +x "$0""#;
    run(Command::new("sh").args(["-c", script]).arg(&mock)).success();
    assert_refused(&ab(&["host", "bwrap"], "").prefer(folder.path()).script("true"), "did not take effect");
}

#[test]
fn another_user_can_be_asked_for() {
    require_root!();
    let uid = |options| {
        figures(ab(&["host", "seccomp"], &format!("{BRIEFLY} {options}")).env("SUDO_UID", "4321"), "echo =1$(id -u)")
    };
    assert_eq!([uid(""), uid("--user root"), uid("--user 77")], [[14_321.0; 2], [10.0; 2], [177.0; 2]]);
}

#[test]
fn without_privilege_it_times_what_it_can() {
    require_root!();
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let copy = folder.path().join("boxtop");
    run(Command::new("cp").arg(boxtop_path()).arg(&copy)).success();
    let unprivileged = |environment| {
        let mut command = Command::new(&copy);
        std::os::unix::process::CommandExt::uid(&mut command, NOBODY).current_dir("/").env("TMPDIR", "/tmp");
        command.args(["ab", "--json", "--rounds", "2", "--under", "host", "--under", environment]).script("true")
    };
    let result = &results(&unprivileged("seccomp").success())[1];
    assert!(result["ratio"].is_f64() && result["memory_bytes"].is_null() && result["ledger"].is_null());
    assert!(result["missing"]["memory_bytes"].is_string() && result["missing"]["ledger"].is_string());
    assert_refused(&unprivileged("cpus:1"), "needs a cgroup");
}
