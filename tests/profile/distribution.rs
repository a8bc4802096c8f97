//! Debian's own builds, which keep no frame pointers, beside `perf record`.

use std::collections::HashMap;

use boxtop_lab::*;

use crate::support::*;

const SAMPLES: f64 = 300.0;

/// Each named function's own share, and the number of samples.
fn by_perf(pid: u32, during: impl FnOnce()) -> (HashMap<String, f64>, f64) {
    let folder = tempfile::tempdir().unwrap();
    let perf = |arguments: &str| {
        let mut perf = command("perf", &arguments.split(' ').collect::<Vec<_>>());
        perf.current_dir(folder.path()).env("HOME", folder.path());
        perf
    };
    let mut recording =
        Process::spawn(perf(&format!("record -q -N -B --no-bpf-event -e cpu-clock -F 499 -o data -p {pid}")));
    wait_until("perf to start", || folder.path().join("data").metadata().is_ok_and(|file| file.len() > 0));
    during();
    recording.signal(libc::SIGINT);
    recording.finish();
    let listing = run(perf("script -i data -F ip,sym")).success().stdout;
    let (mut shares, samples) = (HashMap::new(), listing.lines().count() as f64);
    for name in listing.lines().filter_map(|line| line.split_whitespace().nth(1)).filter(|name| *name != "[unknown]") {
        *shares.entry(function(name).to_owned()).or_default() += 1.0 / samples;
    }
    (shares, samples)
}

/// Without the decorations that tell aliases and copies of one function apart.
fn function(name: &str) -> &str {
    let name = name.split(['.', '@']).next().unwrap().trim_end_matches("_[k]").trim_start_matches('_');
    name.trim_start_matches("GI_").trim_start_matches('_').trim_start_matches("libc_")
}

fn check(cgroup: &Cgroup, pid: u32) {
    let mut profile = Folded::default();
    let (expected, perf_samples) = by_perf(pid, || profile = Folded::of(cgroup, "", SAMPLES * SAMPLE_US));
    assert!(profile.share("[cut short]") < 0.05, "{profile:#?}");
    // Debian strips these programs, but the C library's first frame has a name.
    assert!(profile.share(";__libc_start_main") > 0.9, "{profile:#?}");
    assert!(expected.values().sum::<f64>() > 0.05, "perf named too little: {expected:?}");
    for (name, expected) in expected {
        let found = profile.share_where(|stack| function(stack.rsplit(';').next().unwrap()) == name);
        let deviation = (expected * (1.0 - expected) * (1.0 / SAMPLES + 1.0 / perf_samples)).sqrt();
        assert!((found - expected).abs() < 0.05 + 4.0 * deviation, "{name}: {found} against perf's {expected}");
    }
}

#[test]
fn redis_has_whole_stacks_and_agrees_with_perf() {
    require_root!();
    require_program!("perf");
    require_program!("redis-server");
    let cgroup = Cgroup::new("redis");
    let redis = Redis::start(&cgroup);
    let _clients = Process::spawn(redis.benchmark("-t set -r 10000 -P 32 -c 4 -n 2000000000"));
    check(&cgroup, redis.process.pid());
}

#[test]
fn python_has_whole_stacks_and_agrees_with_perf() {
    require_root!();
    require_program!("perf");
    require_program!("/usr/bin/python3");
    let script = "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nprint('ready', flush=True)\nwhile True: sorted(map(str, range(fib(18))))";
    let running = Running::start("/usr/bin/python3", &["-c", script]);
    check(&running.cgroup, running.process.pid());
}

#[test]
fn ruby_has_whole_stacks_and_agrees_with_perf() {
    require_root!();
    require_program!("perf");
    require_program!("ruby");
    let running =
        Running::start("ruby", &["-e", "puts 'ready'; $stdout.flush; loop { (1..5000).map { |n| n.to_s }.sort }"]);
    check(&running.cgroup, running.process.pid());
}
