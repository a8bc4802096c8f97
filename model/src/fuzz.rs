//! Every parser of the model, fed mutations of valid input.

use std::collections::BTreeMap;

use boxtop_fuzz as fuzz;

use crate::experiment::environment::Environment;
use crate::experiment::saved::{Saved, Setting};
use crate::experiment::seccomp::{Machine, Profile};
use crate::naming::program::Program;
use crate::naming::records::{Bundle, Docker, Pod, Record, Stored};
use crate::naming::{Reading, label};
use crate::speculation::{Clues, Mitigation, Modes};
use crate::syscall::Abi;
use crate::target::Target;
use crate::text::{clean, truncate};
use crate::{Identity, alerts};

const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const UUID: &str = "01234567-89ab-cdef-0123-456789abcdef";

#[track_caller]
fn assert_harmless(text: &str) {
    assert!(!text.contains(|it: char| it.is_control() || it == '\u{202e}'), "{text:?}");
}

#[track_caller]
fn assert_harmless_identity(identity: &Identity) {
    let fields = serde_json::to_value(identity).unwrap();
    fields.as_object().unwrap().values().filter_map(|value| value.as_str()).for_each(assert_harmless);
}

#[test]
fn fuzz_text() {
    fuzz::bytes(&["plain", "箱 é\u{301} \u{1f600}"], |bytes| {
        [clean(bytes), label(bytes), truncate(&clean(bytes), 5)].iter().for_each(|text| assert_harmless(text));
        true
    });
}

#[test]
fn fuzz_cgroup_paths() {
    let paths = include_str!("naming/paths.txt").lines().filter(|line| line.starts_with('/'));
    let expand = |line: &str| {
        let path = line.split(' ').next().unwrap().replace('|', "").replace("{U_}", &UUID.replace('-', "_"));
        path.replace("{A}", ID).replace("{B}", ID).replace("{U}", UUID).replace("{H}", &ID[..32])
    };
    fuzz::text(&Vec::from_iter(paths.map(expand)), |path| {
        assert_harmless_identity(&Reading::of(path).identity);
        true
    });
}

#[test]
fn fuzz_command_lines() {
    let lines = [
        "runsc runsc-sandbox --platform=kvm boot --bundle=/b web",
        "qemu-system-x86_64 qemu -name guest=a,,b,debug-threads=on",
        "slirp4netns slirp4netns --mtu 1500 77 tap0",
        "pasta pasta --netns /run/netns/a",
        "docker-proxy docker-proxy -container-ip 172.17.0.2",
        "conmon conmon -c abc -n web -b /bundle",
        "containerd-shim-runc-v2 shim -id a",
        "dockerd dockerd --data-root /data",
        "runc runc run job --bundle /b",
    ];
    fuzz::text(&lines, |line| {
        let mut words = line.split(' ');
        Program::recognise(words.next().unwrap(), || words.map(str::to_owned).collect()).is_some()
    });
}

#[test]
fn fuzz_runtimes_records() {
    let labels = r#"{"com.amazonaws.ecs.task-arn": "arn/1", "com.hashicorp.nomad.alloc_id": "0123456789",
        "io.kubernetes.pod.name": "p", "io.kubernetes.pod.namespace": "n", "io.kubernetes.container.name": "c"}"#;
    let examples = [
        format!(r#"{{"Name": "/k8s_web", "Config": {{"Image": "redis:7", "Labels": {labels}}}}}"#),
        format!(r#"{{"annotations": {labels}, "mounts": [{{"source": "/data/containers/a/hosts"}}]}}"#),
        format!(r#"{{"annotations": {{"io.container.manager": "libpod", "io.kubernetes.cri-o.SandboxID": "{ID}"}}}}"#),
        r#"{"id": "a", "names": ["web"], "metadata": "{\"image-name\": \"redis\"}"}"#.to_owned(),
        format!("pod_space_box-{ID}.log"),
        format!("space_pod_{UUID}"),
    ];
    fuzz::text(&examples, |text| {
        let pods = [Pod::of_log_file(text), Pod::of_log_folder(text)];
        let records = [
            serde_json::from_str(text).ok().map(|docker: Docker| docker.record(true)),
            serde_json::from_str(text).ok().inspect(|bundle: &Bundle| _ = bundle.docker_root("a")).map(Bundle::record),
            serde_json::from_str(text).ok().map(Stored::record),
        ];
        let pods = pods.into_iter().flatten().map(|(_, pod)| Record { pod: Some(pod), ..Record::default() });
        let apply = |record: &Record| {
            let mut identity = Identity::default();
            record.apply(&mut identity);
            assert_harmless_identity(&identity);
        };
        records.into_iter().flatten().chain(pods).inspect(apply).count() > 0
    });
}

#[test]
fn fuzz_vulnerabilities() {
    let lines = include_str!("speculation/spectre_v2.tsv").lines().filter_map(|line| line.rsplit('\t').next());
    fuzz::text(&Vec::from_iter(lines), |line| {
        let files = BTreeMap::from(["spectre_v2", "spec_store_bypass", "mds"].map(|name| (name.into(), line.into())));
        Modes::settle(&files, &Clues { own_status: line, ..Clues::default() });
        files.keys().for_each(|name| drop(Mitigation::new(name, line)));
        true
    });
}

#[test]
fn fuzz_rules() {
    let rule = |body| format!("[[rule]]\nname = \"a\"\n{body}\n");
    let examples = [
        include_str!("../../packaging/rules.toml").to_owned(),
        rule("metric = \"cpu_cores\"\nabove = 1.5\nfor = \"1m30s\"\nselect = { kind = \"container\", name = \"w*\" }"),
        rule("metric = \"memory_bytes\"\nbelow = \"512MiB\"\nseverity = \"critical\""),
        rule("metric = \"throttled_share\"\nabove = \"20%\"\nfor = 30"),
        rule("metric = \"syscalls_per_s\"\nabove = \"2x\"\nbaseline = \"cgroup:/a\""),
    ];
    fuzz::text(&examples, |text| {
        alerts::parse(text).inspect_err(|error| error.to_string().lines().for_each(assert_harmless)).is_ok()
    });
}

#[test]
fn fuzz_targets() {
    fuzz::text(&["web", "pid:12", "cgroup:/a/b/", "pod:shop/cart"], |text| text.parse::<Target>().is_ok());
}

#[test]
fn fuzz_environments() {
    let examples = [
        "seccomp:a+b.json+spec-allow+cpus:0.5+memory:64m",
        "runsc:ptrace+ssbd+stibp",
        "docker:redis:7 --user '1:1'+seccomp",
        "taskset -c 0+bwrap",
    ];
    fuzz::text(&examples, |text| text.parse::<Environment>().is_ok());
}

#[test]
fn fuzz_seccomp_profiles() {
    let profile = r#"{"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 1, "architectures": ["SCMP_ARCH_X86"],
        "syscalls": [{"names": ["read", "clone"], "action": "SCMP_ACT_ALLOW", "includes": {"minKernel": "4.8"}},
        {"names": ["socket"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38,
         "args": [{"index": 0, "value": 40, "valueTwo": 8, "op": "SCMP_CMP_MASKED_EQ"},
                  {"index": 1, "value": 2, "op": "SCMP_CMP_GE"}]}]}"#;
    let machine = Machine { abi: Abi::X86_64, kernel: "6.1.0" };
    fuzz::text(&[profile], |text| Profile::parse(text).and_then(|profile| profile.compile(machine)).is_ok());
}

#[test]
fn fuzz_saved_experiments() {
    let mut saved = serde_json::to_value(Setting::default()).unwrap();
    saved["results"] = serde_json::json!([{"under": "host", "values": [1.5, 2.0]}]);
    fuzz::text(&[saved.to_string()], |text| Saved::parse(text, &Setting::default().measure, &["host"]).is_ok());
}
