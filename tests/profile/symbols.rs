//! Names, wherever the code came from.

use std::fs;
use std::path::Path;

use boxtop_lab::*;
use tempfile::tempdir;

use crate::support::*;

fn profile_in(runtime: Runtime, script: impl Fn(&Path) -> String) -> Folded {
    let mut spec = ContainerSpec::new(runtime, "profiled");
    let program = compile("known.c", WITHOUT_FRAME_POINTERS, &spec.shared());
    spec.config["mounts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"destination": "/mnt", "source": "tmpfs", "type": "tmpfs"}));
    let mut container = spec.start(command("sh", &["-c", &script(&program)]));
    container.process.ready();
    Folded::of(container.cgroup(), "", 100.0 * SAMPLE_US)
}

#[test]
fn a_file_that_only_its_container_has_is_read() {
    require_root!();
    require_program!("runc");
    let profile = profile_in(Runtime::Runc, |program| format!("cp {} /mnt/own; exec /mnt/own", program.display()));
    profile.assert_mostly(";main;outer;");
}

#[test]
fn code_under_gvisor_has_its_names() {
    require_root!();
    require_program!("runsc");
    for runtime in [Runtime::RunscPtrace, Runtime::RunscSystrap] {
        let profile = profile_in(runtime, |program| format!("exec {}", program.display()));
        assert!(profile.share(";main;outer;heavy") > 0.3, "{runtime:?}: {profile:#?}");
    }
}

#[test]
fn processes_that_live_for_milliseconds_have_their_names() {
    require_root!();
    require_program!("runc");
    let profile = profile_in(Runtime::Runc, |program| {
        format!("cp {} /mnt/brief; echo ready; while :; do /mnt/brief cpu 0.01 >/dev/null; done", program.display())
    });
    assert!(profile.share("brief;_start;") > 0.5 && profile.share("[unknown]") < 0.1, "{profile:#?}");
    assert!(profile.share(";main;outer;heavy") > 0.3, "{profile:#?}");
}

#[test]
fn a_seccomp_filter_is_named() {
    require_root!();
    let cgroup = Cgroup::new("filtered");
    let _process = cgroup.spawn(load("getppid --filter uncached"));
    let profile = Folded::of(&cgroup, "", 100.0 * SAMPLE_US);
    assert!(profile.share("seccomp") > 0.05 && profile.share("seccomp_filter_[k];bpf_prog_") == 0.0, "{profile:#?}");
}

#[test]
fn a_stripped_go_program_is_named_by_its_own_table() {
    require_root!();
    require_program!("/usr/lib/go/bin/gofmt");
    let folder = tempdir().unwrap();
    let (program, source) = (folder.path().join("gofmt"), folder.path().join("long.go"));
    run(command("objcopy", &["--strip-all", "/usr/lib/go/bin/gofmt"]).arg(&program)).success();
    fs::write(&source, "package long\n".to_owned() + &"func f(a int) int { return a + 1 }\n".repeat(5000)).unwrap();
    let script = format!("echo ready; while :; do {} {} >/dev/null; done", program.display(), source.display());
    let profile = Running::start("sh", &["-c", &script]).profile(100);
    assert!(profile.share(";main.processFile;") > 0.2, "{profile:#?}");
}

#[test]
fn cpp_is_demangled() {
    require_root!();
    require_program!("c++");
    let folder = tempdir().unwrap();
    Running::start(compile("cart.cc", "-O0", folder.path()), &[])
        .profile(20)
        .assert_mostly(";main;shop::Cart<int>::total");
}

#[test]
fn a_stripped_frame_shows_its_offset_until_there_is_a_debug_file() {
    require_root!();
    let folder = tempdir().unwrap();
    let program = compile("known.c", WITHOUT_FRAME_POINTERS, folder.path());
    let tool = |name, arguments: &[&str]| run(command(name, arguments).current_dir(folder.path())).success().stdout;
    let listing = tool("objdump", &["--disassemble=heavy", "--file-offsets", "known"]);
    let offset = listing.split_once("<heavy> (File Offset: ").unwrap().1.split_once(')').unwrap().0;
    tool("objcopy", &["--only-keep-debug", "known", "known.debug"]);
    tool("objcopy", &["--strip-all", "--add-gnu-debuglink=known.debug", "known"]);
    let debug = fs::read(folder.path().join("known.debug")).unwrap();
    // Under the right name, but of another build.
    fs::rename(compile("known.c", "-O0", tempdir().as_ref().unwrap().path()), folder.path().join("known.debug"))
        .unwrap();

    let running = Running::start(&program, &[]);
    let profile = running.profile(50);
    assert!(profile.share(&format!(";known+{offset}")) > 0.45 && profile.share("heavy") == 0.0, "{profile:#?}");
    fs::write(folder.path().join("known.debug"), debug).unwrap();
    running.profile(30).assert_mostly(";main;outer;");
}

#[test]
fn a_program_with_wrecked_section_headers_shows_offsets() {
    require_root!();
    let folder = tempdir().unwrap();
    let program = compile("known.c", WITHOUT_FRAME_POINTERS, folder.path());
    let mut bytes = fs::read(&program).unwrap();
    let headers = u64::from_ne_bytes(bytes[0x28..0x30].try_into().unwrap()) as usize;
    bytes[headers..].fill(0xff);
    bytes.truncate(headers + 100);
    fs::write(&program, bytes).unwrap();
    wait_until("every copy of the file's descriptor to be closed", || {
        command(&program, &["cpu", "0"]).output().is_ok()
    });
    Running::start(&program, &[]).profile(30).assert_mostly(";known+0x");
}

/// Removes a process's perf map.
struct PerfMap(String);

impl PerfMap {
    fn of(running: &Running) -> Self {
        Self(format!("/tmp/perf-{}.map", running.process.pid()))
    }
}

impl Drop for PerfMap {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

const JAVASCRIPT: &str =
    "function crunch(n) { let x = 0; for (let i = 0; i < n; i++) x = (x * 31 + i) % 1009; return x; }
    let sum = 0; for (let i = 0; i < 300; i++) sum += crunch(1e4); require('fs').writeSync(1, 'ready\\n');
    for (;;) sum += crunch(1e6);";

#[test]
fn node_in_a_container_is_named_by_its_own_perf_map() {
    require_root!();
    require_program!("node");
    let mut spec = ContainerSpec::new(Runtime::Runc, "profiled");
    spec.config["mounts"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"destination": "/tmp", "source": "tmpfs", "type": "tmpfs"}));
    spec.config["process"]["cwd"] = "/tmp".into();
    let mut container = spec.start(command("node", &["--perf-basic-prof", "--no-turbo-inlining", "-e", JAVASCRIPT]));
    container.process.ready();
    Folded::of(container.cgroup(), "", 50.0 * SAMPLE_US).assert_mostly("crunch");
}

#[test]
fn a_perf_map_that_is_a_pipe_or_a_link_is_left_alone() {
    require_root!();
    require_program!("node");
    let running = Running::start("node", &["-e", JAVASCRIPT]);
    let (map, folder) = (PerfMap::of(&running), tempdir().unwrap());
    run(command("mkfifo", &[&map.0])).success();
    running.profile(20).assert_mostly("[anonymous code]");

    let secret = folder.path().join("secret");
    fs::write(&secret, "0 7fffffffffffffff secret\n").unwrap();
    fs::remove_file(&map.0).unwrap();
    std::os::unix::fs::symlink(&secret, &map.0).unwrap();
    running.profile(20).assert_mostly("[anonymous code]");
    fs::remove_file(&map.0).unwrap();
    fs::copy(&secret, &map.0).unwrap();
    running.profile(20).assert_mostly(";secret");
}

#[test]
fn python_3_12_shows_its_own_functions() {
    require_root!();
    let has_trampolines = |python: &String| {
        let probe = command(python, &["-c", "import sys; sys.activate_stack_trampoline"]).output();
        probe.is_ok_and(|output| output.status.success())
    };
    let mut candidates =
        std::env::var("BOXTOP_PYTHON").into_iter().chain(["python3", "python3.12", "python3.13"].map(String::from));
    let Some(python) = candidates.find(has_trampolines) else {
        skip!("no Python 3.12 or later; BOXTOP_PYTHON names one")
    };
    let script = "def inner():\n return sum(range(9999))\ndef outer():\n while True: inner()\nprint('ready', flush=True)\nouter()";
    let running = Running::start(python, &["-X", "perf", "-c", script]);
    let _map = PerfMap::of(&running);
    let profile = running.profile(50);
    let is_whole = |stack: &str| {
        stack.contains(";_start;") && stack.split_once("py::outer").is_some_and(|(_, rest)| rest.contains("py::inner"))
    };
    assert!(profile.share_where(is_whole) > 0.7, "{profile:#?}");
}
