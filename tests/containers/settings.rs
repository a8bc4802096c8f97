use std::process::Command;

use boxtop_lab::*;

use crate::{row, total, watch};

#[test]
fn compare_shows_where_limits_and_isolation_differ() {
    require_root!();
    require_program!("runc");
    let plain = Cgroup::new("plain");
    let _process = plain.spawn(load("sleep"));
    let mut spec = ContainerSpec::new(Runtime::Runc, "boxed").confined();
    spec.config["process"]["rlimits"] = json!([{"type": "RLIMIT_NOFILE", "soft": 77, "hard": 77}]);
    spec.config["linux"]["resources"] =
        json!({"cpu": {"quota": 50_000, "period": 100_000}, "memory": {"limit": 32 << 20}});
    let mut container = spec.start(load("sleep --wait"));
    container.process.ready();
    let text = run(boxtop(&format!("compare --duration 1s {} {}", plain.target(), container.spec.id))).success().stdout;
    for shown in ["0.5 cores per 100ms", "32.0MiB", "77", "ipc mnt net pid uts", "1 filter"] {
        assert!(text.contains(shown), "no {shown} in\n{text}");
    }
}

#[test]
fn a_shared_networks_traffic_and_drops_count_once() {
    require_root!();
    require_program!("ip");
    let pod = Cgroup::new("kubepods/pod0a1b2c3d-1111-4222-8333-444455556666");
    let [first, second] = ['1', '2'].map(|digit| pod.child(&digit.to_string().repeat(64)));
    // The far end's MTU is too small for the frames, so each is dropped.
    let script = "sysctl -qw net.ipv6.conf.default.disable_ipv6=1 2>/dev/null || true
        ip link add near type veth peer far && ip link set far mtu 200 up && ip link set near up
        ip address add 192.0.2.1/24 dev near && ip neighbour add 192.0.2.2 lladdr 2:0:0:0:0:2 dev near
        echo ready && read -r _
        busybox ping -q -W 1 -i 0.001 -c 50 -s 1000 192.0.2.2 >/dev/null || true
        echo ready && read -r _";
    let mut sender = first.spawn(Command::new("unshare").args(["--net", "sh", "-ec", script]));
    let target = sender.ready().pid().to_string();
    let _sidecar = second.spawn(Command::new("nsenter").args(["--net", "--target", &target, "sleep", "300"]));
    let mut export = watch();
    let in_pod = |row: &Value| row["cgroup"].as_str().unwrap().starts_with(pod.path());
    row(&mut export, "its network", |row| in_pod(row) && row["metrics"]["network_drops_per_s"].is_number());
    sender.go().ready();
    let counters = std::fs::read_to_string(format!("/proc/{target}/net/dev")).unwrap();
    let drops = |line: &str| [4, 12].map(|column| line.split_whitespace().nth(column).unwrap().parse::<f64>().unwrap());
    let dropped: f64 = counters.lines().skip(2).flat_map(drops).sum();
    let counted = total(&export.catch_up(), "network_drops_per_s", in_pod);
    assert!(dropped >= 50.0 && (counted - dropped).abs() < 0.5, "counted {counted} of {dropped}");
}
