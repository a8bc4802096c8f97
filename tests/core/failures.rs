//! When boxtop cannot run it says why in one line, and however it ends nothing stays attached.

use std::collections::BTreeSet;
use std::process::Command;

use boxtop_lab::*;

#[track_caller]
fn assert_refused(command: Command, words: &str) {
    let finished = run(command);
    assert_eq!(
        (finished.status.code(), finished.stderr.lines().count(), &*finished.stdout),
        (Some(2), 1, ""),
        "{}",
        finished.stderr
    );
    assert!(finished.stderr.contains(words), "{}", finished.stderr);
}

fn wrapped(wrapper: &[&str], arguments: &str) -> Command {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(boxtop_path()).args(arguments.split(' '));
    command
}

#[test]
fn each_obstacle_gets_one_line() {
    require_root!();
    if is_guest() {
        skip!("the guests have no util-linux");
    }
    assert_refused(wrapped(&["setpriv", "--bounding-set=-all"], "export"), "sudo");
    assert_refused(wrapped(&["unshare", "--pid", "--fork", "--mount-proc"], "export"), "--pid=host");
    let hide_btf = "mount -t tmpfs none /sys/kernel/btf && exec \"$0\" \"$@\"";
    assert_refused(wrapped(&["unshare", "--mount", "sh", "-c", hide_btf], "export"), "BTF");
    assert_refused(boxtop("export --counter page-fault"), "page-faults");
    assert_refused(boxtop("export --interval 100ms no-such-workload-anywhere"), "no workload matches");
    assert_refused(boxtop("export --interval 100ms cgroup:/no/such/cgroup"), "no workload matches");
    assert_refused(boxtop(""), "terminal");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    require_root!();
    let finished =
        run(wrapped(&["sh", "-c", "{ \"$0\" \"$@\"; echo status $? >&2; } | head -c 1"], "export --interval 100ms"));
    assert_eq!((&*finished.stdout, finished.stderr.trim()), ("{", "status 0"));
}

fn bpf_objects(kind: &str) -> Vec<Value> {
    run(Command::new("bpftool").args(["--json", kind, "show"])).json().as_array().expect("a list").clone()
}

/// The ids of the programs, maps or links that a process holds.
fn held(pid: u32, kind: &str) -> BTreeSet<u64> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap().flatten();
    let id =
        |text: String| text.lines().find_map(|line| line.strip_prefix(&format!("{kind}_id:"))?.trim().parse().ok());
    descriptors.filter_map(|file| id(std::fs::read_to_string(file.path()).ok()?)).collect()
}

#[test]
fn nothing_outlives_sigkill() {
    require_root!();
    require_program!("bpftool");
    let mut export = Export::start("--exact --interval 100ms");
    let objects = ["prog", "map", "link"].map(|kind| (kind, held(export.process.pid(), kind)));
    let left = |(kind, ids): &(&str, BTreeSet<u64>)| {
        bpf_objects(kind).iter().filter(|object| ids.contains(&object["id"].as_u64().unwrap())).count()
    };
    assert!(objects.iter().all(|kind| left(kind) >= 5), "{objects:?}");
    export.process.signal(libc::SIGKILL);
    wait_until("the kernel has freed everything", || objects.iter().all(|kind| left(kind) == 0));
}

#[test]
fn kernel_memory_follows_the_cpus() {
    require_root!();
    require_program!("bpftool");
    let export = Export::start("--exact --interval 100ms");
    let maps = held(export.process.pid(), "map");
    let bytes: u64 = bpf_objects("map")
        .iter()
        .filter(|map| maps.contains(&map["id"].as_u64().unwrap()))
        .map(|map| map["bytes_memlock"].as_u64().unwrap())
        .sum();
    let possible = std::fs::read_to_string("/sys/devices/system/cpu/possible").unwrap();
    let cpus = possible.trim().rsplit('-').next().unwrap().parse::<u64>().unwrap() + 1;
    assert!((100_000..=cpus * (256 << 10)).contains(&bytes), "{bytes} bytes on {cpus} CPUs");
}
