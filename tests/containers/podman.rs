use boxtop_lab::*;

use crate::engine::{Engine, IMAGE};
use crate::{has_outside, outside, row, summary, total, unique, watch};

#[test]
fn conmons_time_is_shown_with_its_container_and_kept_apart() {
    require_root!();
    require_program!("podman");
    let podman = Engine::podman();
    let name = unique("chatty");
    let id = podman.start(&format!("--rm --name {name} --cpus 0.1 --log-driver none"), "exec yes");
    let mut export = watch();
    let seen = row(&mut export, "conmon at work", |row| {
        row["name"] == *name && outside(row, "monitor").is_some_and(|cost| cost["cpu_cores"].as_f64() > Some(0.0))
    });
    assert_eq!(summary(&seen), format!("container podman {name} -"));
    assert_eq!((&seen["id"], &seen["image"]), (&json!(id), &json!(IMAGE)));
    assert!(has_outside(&seen, "monitor", "conmon"), "{seen}");
    assert!(seen["processes"].as_array().unwrap().iter().all(|process| process["name"] != "conmon"), "{seen}");
}

#[test]
fn a_network_helper_and_its_traffic_go_to_the_container() {
    require_root!();
    require_program!("podman");
    require_program!("slirp4netns");
    let podman = Engine::podman();
    let name = unique("pinger");
    let mut export = watch();
    podman.start(&format!("--name {name} --network slirp4netns --cap-add NET_RAW"), "exec sleep 300");
    let seen = row(&mut export, "the helper", |row| row["name"] == *name && outside(row, "network-helper").is_some());
    assert!(has_outside(&seen, "network-helper", "slirp4netns"), "{seen}");

    // slirp4netns answers for its gateway itself.
    podman.ask(&format!("exec {name} ping -q -A -c 200 -s 1000 10.0.2.2"));
    let reports = export.catch_up();
    for metric in ["network_sent_bytes_per_s", "network_received_bytes_per_s"] {
        let bytes = total(&reports, metric, |row| row["name"] == *name);
        assert!((208_399.0..220_000.0).contains(&bytes), "200 frames of 1,042 bytes gave {bytes} for {metric}");
    }
    assert!(total(&reports, "outside_cpu_cores", |row| row["name"] == *name) > 0.0);
}

#[test]
fn a_rootless_container_is_named_without_a_cgroup() {
    require_root!();
    require_program!("podman");
    let podman = Engine::rootless_podman();
    let name = unique("rootless");
    let started =
        run(podman.command(&format!("run --detach --name {name} --network none --rootfs /run/image /bin/sleep 300")));
    if !started.status.success() {
        skip!("rootless Podman does not run here: {}", started.stderr);
    }
    let seen = row(&mut watch(), "the container", |row| row["name"] == *name && has_outside(row, "monitor", "conmon"));
    assert_eq!((summary(&seen), &seen["id"]), (format!("container podman {name} -"), &json!(started.stdout.trim())));
    assert_eq!(seen["processes"][0]["name"], "sleep");
}
