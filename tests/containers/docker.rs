use boxtop_lab::*;

use crate::engine::{Engine, IMAGE};
use crate::{has_outside, row, summary, total, unique, watch};

const BUSY: &str = "exec load spin";

#[test]
fn containers_are_named_grouped_and_found_as_targets() {
    require_root!();
    require_program!("dockerd");
    let docker = Engine::docker();
    let [web, db, project] = ["web", "db", "shop"].map(unique);
    let compose = format!("--label com.docker.compose.project={project} --env TOKEN=hunter2");
    let web_id = docker.start(&format!("--name {web} --cpus 0.2 --memory 64m {compose}"), BUSY);
    let mut export = watch();
    // One was there before boxtop, and one comes after.
    let first = export.first.by_name(&web).expect("named in the first report").clone();
    assert_eq!(summary(&first), format!("container docker {web} {project}"));
    assert_eq!((&first["id"], &first["image"]), (&json!(web_id), &json!(IMAGE)));
    docker.start(&format!("--name {db} --cpus 0.1 {compose}"), BUSY);
    row(&mut export, "the later container", |row| row["name"] == *db);

    let seen = row(&mut export, "its process", |row| row["name"] == *web && row["processes"][0]["name"] == "load");
    assert_eq!(seen["processes"][0]["pid"].to_string(), docker.ask(&format!("inspect -f {{{{.State.Pid}}}} {web}")));
    assert!(has_outside(&seen, "monitor", "containerd-shim"), "{seen}");
    assert_eq!((&seen["limits"]["quota"]["cores"], &seen["limits"]["memory_bytes"]), (&json!(0.2), &json!(64 << 20)));
    assert!(!export.report().to_string().contains("hunter2"));

    let targets = format!("export --count 1 {} {db} {project}", &web_id[..8]);
    let report = Report(run(boxtop(&targets)).success().json());
    let [web_cpu, db_cpu, both] =
        [&web, &db, &project].map(|name| report.by_name(name).unwrap()["metrics"]["cpu_cores"].as_f64().unwrap());
    assert!(both > 0.0 && (web_cpu + db_cpu - both).abs() < 1e-9, "{web_cpu} + {db_cpu} is not {both}");
}

#[test]
fn a_short_life_keeps_its_name_and_a_reused_name_finds_the_new_one() {
    require_root!();
    require_program!("dockerd");
    let docker = Engine::docker();
    let name = unique("brief");
    let mut export = Export::start("");
    let own =
        run(docker.run(&format!("--rm --name {name}")).args(["load", "spin", "--seconds", "0.5"])).success().json();
    let reports = export.catch_up();
    let (counted, own) = (total(&reports, "cpu_cores", |row| row["name"] == *name), own["cpu_s"].as_f64().unwrap());
    assert!(counted >= own && counted < own + 0.3, "counted {counted} s of {own} s");

    docker.start(&format!("--name {name}"), "exec sleep 300");
    let mut followed = Export::start(&format!("--interval 200ms {name}"));
    let old_key = followed.first.rows()[0]["key"].clone();
    docker.ask(&format!("rm --force {name}"));
    let id = docker.start(&format!("--name {name}"), "exec sleep 300");
    assert_ne!(row(&mut followed, "the new container", |row| row["id"] == *id)["key"], old_key);
}

#[test]
fn a_nested_container_is_named_through_its_shim_and_keeps_its_proxy() {
    require_root!();
    require_program!("dockerd");
    let mut docker = Engine::docker();
    docker.parent = Cgroup::new("lxc.payload.outer/docker");
    let [bystander, name] = ["bystander", "inner"].map(unique);
    docker.start(&format!("--name {bystander} --network bridge"), "exec sleep 300");
    docker.start(&format!("--name {name} --network bridge --publish 127.0.0.1:8080:80"), "exec sleep 300");
    let seen = row(&mut watch(), "the proxy", |row| {
        row["name"] == *name && has_outside(row, "network-helper", "docker-proxy")
    });
    assert_eq!((summary(&seen), &seen["image"]), (format!("container docker {name} outer"), &json!(IMAGE)));
}

#[test]
fn gvisor_takes_its_name_from_docker() {
    require_root!();
    require_program!("dockerd");
    require_program!("runsc");
    let docker = Engine::docker();
    let name = unique("sandboxed");
    docker.start(&format!("--name {name} --runtime runsc"), "exec sleep 300");
    let seen = row(&mut watch(), "the sandbox", |row| row["name"] == *name && row["sandbox"] != "gvisor");
    assert_eq!(summary(&seen), format!("sandbox docker {name} -"));
    assert!(seen["sandbox"].as_str().unwrap().starts_with("gvisor-"), "{seen}");
}

#[test]
fn boxtop_works_from_a_privileged_container() {
    require_root!();
    require_program!("dockerd");
    let docker = Engine::docker();
    let name = unique("watched");
    let id = docker.start(&format!("--name {name} --cpus 0.2"), BUSY);
    let libraries = ["/lib", "/lib64", "/usr"].into_iter().filter(|folder| std::path::Path::new(folder).exists());
    let mounts: String = libraries.map(|folder| format!("-v {folder}:{folder}:ro ")).collect();
    // `--privileged` fails on a machine that itself lacks a capability.
    let privileged = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --cap-add SYS_ADMIN \
        --cap-add SYS_PTRACE --cap-add SYSLOG --cap-add DAC_READ_SEARCH --cap-add IPC_LOCK";
    for namespace in ["private", "host"] {
        let options = format!(
            "--rm {privileged} --pid host --cgroupns {namespace} {mounts} -v {}:/boxtop:ro",
            boxtop_path().display()
        );
        let report = run(docker.run(&options).args(["/boxtop", "export", "--count", "1", &name])).success().json();
        let seen = &report["workloads"][0];
        assert_eq!(seen["cgroup"], format!("{}/{id}", docker.parent.path()), "with the {namespace} cgroup namespace");
        assert_eq!(seen["limits"]["quota"]["cores"], 0.2);
        assert!(seen["metrics"]["cpu_cores"].as_f64().unwrap() > 0.0 && seen["metrics"]["memory_bytes"].is_number());
        assert!(seen["namespaces"].as_array().unwrap().contains(&json!("net")), "{seen}");
    }
}
