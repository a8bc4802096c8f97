//! dockerd, containerd and Podman, each in mount and network namespaces of its own, with all its state in memory.

use std::fs;
use std::process::Command;

use boxtop_lab::*;

pub const IMAGE: &str = "localhost/lab:1";
const PODMAN_OPTIONS: &str = "--runtime runc --cgroup-manager cgroupfs --events-backend none";

pub struct Engine {
    client: Vec<String>,
    holder: Process,
    daemon: Option<Process>,
    /// Holds the engine's own processes, so that none outlives the test.
    home: Cgroup,
    /// Of the containers that are started next.
    pub parent: Cgroup,
}

impl Engine {
    fn new(client: String) -> Self {
        let home = Cgroup::new("engine");
        let script = r#"
            for folder in /run /dev/shm /etc/docker /opt /etc/cni /var/lib/containers /var/cache; do
                [ ! -d $folder ] || mount -t tmpfs lab $folder
            done
            mkdir -p /run/image/bin && cd /run/image/bin && cp /bin/busybox "$0" . && ./busybox --install .
            tar -C /run/image -cf /run/image.tar . && ip link set lo up && echo ready && read -r _"#;
        let unshare = ["--mount", "--net", "--propagation", "private", "sh", "-ec", script];
        let mut holder = home.spawn(Command::new("unshare").args(unshare).arg(workload("load")));
        holder.ready();
        let client = client.split_whitespace().map(str::to_owned).collect();
        Self { client, holder, daemon: None, home, parent: Cgroup::new("containers") }
    }

    pub fn docker() -> Self {
        let engine = Self::new("docker -H unix:///run/lab.sock".into());
        let config = json!({
            "data-root": "/run/elsewhere",
            "storage-driver": "vfs",
            "cgroup-parent": engine.parent.path(),
            "exec-opts": ["native.cgroupdriver=cgroupfs"],

            "iptables": false,
            "runtimes": {"runsc": {"path": "runsc", "runtimeArgs": ["--network=none"]}},
        });
        fs::write(format!("/proc/{}/root/run/lab.json", engine.holder.pid()), config.to_string()).unwrap();
        engine.serve("dockerd --config-file /run/lab.json -H unix:///run/lab.sock").with_image()
    }

    pub fn containerd() -> Self {
        Self::new("ctr --address /run/lab.sock".into())
            .serve("containerd --config /dev/null --root /run/elsewhere --state /run/running --address /run/lab.sock")
    }

    fn serve(mut self, daemon: &str) -> Self {
        let mut daemon = Process::spawn(self.inside(daemon.split(' ')));
        wait_until("the daemon to answer", || {
            assert!(daemon.is_running(), "the daemon ended: {}", daemon.stderr());
            run(self.command("version")).status.success()
        });
        self.daemon = Some(daemon);
        self
    }

    /// As `nobody`, who can make no cgroup. It has no image, but `--rootfs /run/image`.
    pub fn rootless_podman() -> Self {
        let user = "setpriv --reuid 65534 --regid 65534 --clear-groups env HOME=/run/home XDG_RUNTIME_DIR=/run/home";
        let engine = Self::new(format!("{user} podman --storage-driver vfs {PODMAN_OPTIONS}"));
        run(engine.inside(["sh", "-ec", "mkdir -m 700 /run/home; chown -R 65534:65534 /run/home /run/image"]))
            .success();
        engine
    }

    pub fn podman() -> Self {
        let storage = "--root /run/elsewhere --runroot /run/running --storage-driver vfs --network-config-dir /run/net";
        Self::new(format!("podman {storage} {PODMAN_OPTIONS}")).with_image()
    }

    fn with_image(self) -> Self {
        self.ask(&format!("import /run/image.tar {IMAGE}"));
        self
    }

    fn inside<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--mount", "--net", "--target", &self.holder.pid().to_string()]).args(words);
        self.home.enter(&mut command);
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.inside(self.client.iter().map(String::as_str).chain(arguments.split_whitespace()))
    }

    #[track_caller]
    pub fn ask(&self, arguments: &str) -> String {
        run(self.command(arguments)).success().stdout.trim().to_owned()
    }

    /// `run` with these options, ready for the container's command.
    pub fn run(&self, options: &str) -> Command {
        let network = if options.contains("--network") { "" } else { "--network none" };
        // Podman's defaults are above this machine's own limits where those are low.
        let limits = "--ulimit nofile=1000 --ulimit nproc=4000";
        self.command(&format!("run --cgroup-parent {} {limits} {network} {options} {IMAGE}", self.parent.path()))
    }

    /// Starts a shell script in the background, and gives the container's id.
    #[track_caller]
    pub fn start(&self, options: &str, script: &str) -> String {
        run(self.run(&format!("--detach {options}")).args(["/bin/sh", "-c", script])).success().stdout.trim().to_owned()
    }
}
