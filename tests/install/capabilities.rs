//! Each test runs boxtop as `nobody`, beside a workload of root's.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use boxtop_lab::*;
use tempfile::TempDir;

const NAME: &str = "named-by-docker";

struct Bench {
    _workload: Process,
    cgroup: Cgroup,
    folder: TempDir,
}

/// Those of the systemd unit, in the DaemonSet's spelling.
fn shipped() -> Vec<String> {
    let unit = fs::read_to_string(repository().join("packaging/boxtop.service")).unwrap();
    let line = unit.lines().find_map(|line| line.strip_prefix("AmbientCapabilities=")).unwrap();
    assert!(unit.contains(&format!("\nCapabilityBoundingSet={line}\n")));
    line.split(' ').map(|name| name.replace("CAP_", "")).collect()
}

/// CAP_SYS_ADMIN is shipped only for kernels that keep perf events to it.
fn least() -> impl Iterator<Item = String> {
    shipped().into_iter().filter(|name| name != "SYS_ADMIN")
}

impl Bench {
    /// A filtered workload in a cgroup like Docker's, with its name in a file that only root can read.
    fn new() -> Self {
        let id = format!("{:064x}", fastrand::u128(..));
        let cgroup = Cgroup::new(&format!("docker/{id}"));
        let mut workload = cgroup.spawn(load("getppid --filter uncached --wait"));
        workload.ready().go();
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        fs::copy(boxtop_path(), folder.path().join("boxtop")).unwrap();
        let state = folder.path().join(format!("lib/docker/containers/{id}"));
        fs::create_dir_all(&state).unwrap();
        fs::set_permissions(folder.path().join("lib"), Permissions::from_mode(0o777)).unwrap();
        fs::set_permissions(&state, Permissions::from_mode(0o700)).unwrap();
        fs::write(state.join("config.v2.json"), json!({"ID": id, "Name": format!("/{NAME}")}).to_string()).unwrap();
        Self { _workload: workload, cgroup, folder }
    }

    fn without(&self, missing: &str, arguments: &str) -> Finished {
        let list: String =
            least().filter(|name| name != missing).map(|name| format!(",+{}", name.to_lowercase())).collect();
        let script = format!(
            "mount --bind lib /var/lib && exec setpriv --reuid 65534 --regid 65534 --clear-groups \
             --inh-caps -all{list} --ambient-caps -all{list} ./boxtop {arguments}"
        );
        run(Command::new("unshare").args(["--mount", "sh", "-c", &script]).current_dir(&self.folder))
    }

    fn export_without(&self, missing: &str) -> (Value, Value) {
        let report = Report(self.without(missing, "export --count 1").success().json());
        (report.by_cgroup(self.cgroup.path()).unwrap().clone(), report["unavailable"].clone())
    }
}

#[test]
fn the_daemonset_asks_for_what_the_unit_does() {
    let daemonset = fs::read_to_string(repository().join("packaging/daemonset.yaml")).unwrap();
    assert!(daemonset.contains(&format!("add: [{}]", shipped().join(", "))));
}

#[test]
fn each_shipped_capability_is_needed_and_together_they_suffice() {
    require_root!();
    require_program!("setpriv");
    let paranoid: i32 = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse().unwrap();
    if paranoid > 2 {
        skip!("this kernel may keep perf events to CAP_SYS_ADMIN");
    }
    let bench = Bench::new();
    let (row, unavailable) = bench.export_without("");
    assert_eq!(row["name"], NAME);
    assert!(row["namespaces"].is_array() && row["metrics"]["cpu_cores"].as_f64() > Some(0.0), "{row}");
    assert!(unavailable.get("seccomp_share").is_none(), "{unavailable}");
    let profile = format!("profile {} --duration 2s -o lib/profile.folded", bench.cgroup.target());
    bench.without("", &profile).success();
    let stacks = fs::read_to_string(bench.folder.path().join("lib/profile.folded")).unwrap();
    assert!(stacks.contains(";main;") && stacks.contains("seccomp"), "{stacks}");

    for name in least() {
        match &*name {
            "BPF" | "PERFMON" => {
                let refused = bench.without(&name, "export --count 1");
                assert!(refused.status.code() == Some(2) && refused.stderr.contains(&format!("CAP_{name}")));
            }
            "SYSLOG" => {
                let reason = bench.export_without(&name).1["seccomp_share"].to_string();
                // At 1 or less the kernel may show its addresses to everyone.
                assert!(reason.contains("CAP_SYSLOG") || paranoid <= 1, "{reason}");
            }
            "DAC_READ_SEARCH" => assert_ne!(bench.export_without(&name).0["name"], NAME),
            "SYS_PTRACE" => assert_eq!(bench.export_without(&name).0["namespaces"], Value::Null),
            _ => panic!("nothing shows that CAP_{name} is needed"),
        }
    }
}
