use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Mutex;
use std::time::Duration;

use rustix::fs::{CWD, FileType, Mode, mknodat};
use serde_json::json;

use super::*;
use boxtop_model::naming::Reading;

const ID: &str = "5eed5eed5eed5eed5eed5eed5eed5eed5eed5eed5eed5eed5eed5eed5eed5eed";
const POD: &str = "/kubepods/pod0a1b2c3d-1111-4222-8333-444455556666";
const DOCKER: &str = "var/lib/docker/containers/ID/config.v2.json";

struct Host(tempfile::TempDir);

impl Host {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.0.path().join(path.replace("ID", ID));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn with(self, path: &str, text: impl ToString) -> Self {
        fs::write(self.place(path), text.to_string()).unwrap();
        self
    }

    fn identity(&self, cgroup: &str) -> Identity {
        let reading = Reading::of(&cgroup.replace("POD", POD).replace("ID", ID));
        let answer = Names::new(&[self.0.path().to_owned()], &[])
            .answer(&Question::about(&reading.identity, reading.outer_depth.is_some()));
        let mut identity = reading.identity;
        answer.record.apply(&mut identity);
        identity
    }

    /// Name, runtime, image and group.
    fn read(&self, cgroup: &str) -> String {
        let Identity { name, runtime, image, group, .. } = self.identity(cgroup);
        [Some(name), runtime, image, group].map(|field| field.unwrap_or("-".into())).join(" ")
    }
}

fn docker_config(name: &str, labels: serde_json::Value) -> serde_json::Value {
    json!({"Name": name, "Config": {"Image": "nginx:1", "Env": ["TOKEN=secret"], "Labels": labels}})
}

#[test]
fn docker_is_found_under_any_data_root() {
    let config = docker_config("/web", json!({"com.docker.compose.project": "blog"}));
    for root in [
        "var/lib/docker",
        "var/lib/docker/1000.1000",
        "var/snap/docker/common/var-lib-docker",
        "srv/d",
        "home/a/.local/share/docker",
    ] {
        let host = Host::new()
            .with("etc/docker/daemon.json", "\u{feff}{\r\n\"data-root\": \"/srv/d\"}\r\n")
            .with("etc/passwd", "a:x:1001:1001::/home/a:/bin/sh\n")
            .with(&format!("{root}/containers/ID/config.v2.json"), &config);
        assert_eq!(host.read("/user.slice/user-1001.slice/docker-ID.scope"), "web docker nginx:1 blog", "{root}");
    }
}

#[test]
fn an_images_labels_make_no_pod() {
    let labels = json!({
        "io.kubernetes.pod.name": "dns", "io.kubernetes.pod.namespace": "system", "io.kubernetes.container.name": "app"
    });
    let host = Host::new().with(DOCKER, docker_config("/web", labels));
    assert_eq!(host.read("/docker/ID"), "web docker nginx:1 -");
    assert_eq!(host.read("POD/ID"), "system/dns/app docker nginx:1 system/dns");
}

#[test]
fn ecs_and_nomad_are_read_from_dockers_labels() {
    let labels = json!({
        "com.amazonaws.ecs.container-name": "app", "com.amazonaws.ecs.task-definition-family": "shop",
        "com.amazonaws.ecs.task-arn": "arn:aws:ecs:r:1:task/blue/77"
    });
    let host = Host::new().with(DOCKER, docker_config("/ecs-shop-3-app-a0b1", labels));
    assert_eq!(host.read("/ecs/blue/ID"), "shop/app ecs nginx:1 task-77");
    let host =
        host.with(DOCKER, docker_config("/cache-0a1b", json!({"com.hashicorp.nomad.alloc_id": "0a1b2c3d-1111"})));
    assert_eq!(host.read("/nomad.slice/docker-ID.scope"), "cache-0a1b docker nginx:1 alloc-0a1b2c3d");
}

#[test]
fn containerds_bundles_name_pods_and_nerdctls_containers() {
    let mut annotations =
        json!({"io.kubernetes.cri.sandbox-name": "cart-7", "io.kubernetes.cri.sandbox-namespace": "shop"});
    let bundle = "run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/ID/config.json";
    let host = Host::new().with(bundle, json!({"annotations": annotations}));
    assert_eq!(host.read("POD/ID"), "shop/cart-7/pause containerd - shop/cart-7");
    assert_eq!(host.read("POD/kata_ID"), "shop/cart-7 kata - shop/cart-7");
    annotations["io.kubernetes.cri.container-name"] = "app".into();
    annotations["io.kubernetes.cri.image-name"] = "cart:2".into();
    let host = host.with(bundle, json!({"annotations": annotations}));
    assert_eq!(host.read("POD/ID"), "shop/cart-7/app containerd cart:2 shop/cart-7");
    let bundle = "run/containerd/io.containerd.runtime.v2.task/default/ID/config.json";
    let host = Host::new().with(bundle, json!({"annotations": {"nerdctl/name": "web"}}));
    assert_eq!(host.read("/default/ID"), "web nerdctl - -");
}

#[test]
fn podman_and_cri_o_share_a_storage() {
    let list = json!([{"id": 7}, {"id": ID, "names": ["web"], "metadata": r#"{"image-name": "nginx:1"}"#}]);
    for file in [
        "var/lib/containers/storage/vfs-containers/containers.json",
        "run/containers/storage/overlay-containers/volatile-containers.json",
    ] {
        assert_eq!(Host::new().with(file, &list).read("/libpod_parent/libpod-ID"), "web podman nginx:1 -");
    }
    let annotations = json!({
        "io.kubernetes.pod.name": "dns", "io.kubernetes.pod.namespace": "system", "io.kubernetes.container.name": "app",
        "io.kubernetes.cri-o.ImageName": "dns:1"
    });
    let bundle = "run/containers/storage/overlay-containers/ID/userdata/config.json";
    let host = Host::new().with(bundle, json!({"annotations": annotations}));
    assert_eq!(host.read("POD/crio-ID"), "system/dns/app cri-o dns:1 system/dns");
}

#[test]
fn a_kubelets_log_names_are_enough() {
    let host = Host::new().with("var/log/pods/shop_cart-7_0a1b2c3d-1111-4222-8333-444455556666/app/0.log", "");
    assert_eq!(host.read("POD/ID"), "5eed5eed5eed unknown-cri - shop/cart-7");
    assert_eq!(host.read("POD"), "shop/cart-7 kubernetes - shop/cart-7");
    let host = host.with("var/log/containers/cart-7_shop_side-car-ID.log", "");
    assert_eq!(host.read("POD/ID"), "shop/cart-7/side-car unknown-cri - shop/cart-7");
}

#[test]
fn proxmox_containers_go_by_their_host_name() {
    let host = Host::new().with("etc/pve/local/lxc/200.conf", "arch: amd64\nhostname: mail\n[old]\nhostname: was\n");
    assert_eq!(host.read("/lxc/200/ns"), "mail lxc - -");
}

#[test]
fn a_nested_cgroup_cannot_take_a_host_containers_name() {
    let host = Host::new().with(DOCKER, docker_config("/web", json!(null)));
    assert_eq!(host.read("/lxc.payload.guest/docker/ID"), "5eed5eed5eed docker - guest");
}

#[test]
fn hostile_text_is_cleaned_and_cut() {
    let name = format!("/\x1b]0;x\x07{}", "a".repeat(100_000));
    let identity = Host::new().with(DOCKER, docker_config(&name, json!({}))).identity("/docker/ID");
    assert!(identity.name.starts_with("\\u{1b}]0;x\\u{7}aaa") && identity.name.len() < 300, "{}", identity.name);
}

#[test]
fn a_bad_file_costs_only_the_name() {
    let config = docker_config("/web", json!({})).to_string();
    let outside = tempfile::NamedTempFile::new().unwrap();
    fs::write(&outside, &config).unwrap();
    let damages: [&dyn Fn(&Path); 6] = [
        &|path| fs::write(path, &config[..40]).unwrap(),
        &|path| fs::write(path, config.clone() + &" ".repeat(crate::root::LARGEST_FILE as usize)).unwrap(),
        &|path| fs::write(path, format!("{{\"Deep\":{}", "[".repeat(100_000))).unwrap(),
        &|path| mknodat(CWD, path, FileType::Fifo, Mode::RUSR, 0).unwrap(),
        &|path| symlink(&outside, path).unwrap(),
        &|path| symlink(path.file_name().unwrap(), path).unwrap(),
    ];
    for damage in damages {
        let host = Host::new();
        damage(&host.place(DOCKER));
        assert_eq!(host.read("/docker/ID"), "5eed5eed5eed docker - -");
    }
}

#[test]
fn a_read_that_hangs_costs_only_its_own_answer() {
    static STALL: Mutex<()> = Mutex::new(());
    let _held = STALL.lock();
    let read = |number: &u32| {
        if *number == 2 {
            drop(STALL.lock());
        }
        number * 10
    };
    assert_eq!(Guard::new(Duration::from_secs(2)).map(vec![1, 2, 3], move || read), [Some(10), None, Some(30)]);
}
