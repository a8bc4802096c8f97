//! A benchmark of the costs that stay attached: each goes on and off many times within one run of a workload, so that
//! the machine's drift cancels. It sets what it finds beside what boxtop charges itself.

use std::io::{BufRead, BufReader, Write};
use std::mem::MaybeUninit;
use std::process::{Command, Stdio};
use std::time::Duration;

use libbpf_rs::{MapCore, MapFlags, RingBufferBuilder};

use crate::bpf::Bpf;
use crate::cgroups::Mounts;
use crate::perf::{self, Scope};
use crate::{calibration, cpus};

const PAIRS: usize = 400;
const PHASE_SECONDS: f64 = 0.04;
/// For the kernel to free the last phase's threads.
const REST: Duration = Duration::from_millis(25);
const FAST_HZ: u32 = 999;

struct Found {
    /// What being attached adds to an operation: the median over pairs, between the ends of its 95% interval.
    added_ns: [f64; 3],
    bare_ns: f64,
    operations_attached: f64,
}

fn alternate<T>(mode: &str, cpu: u32, tidy: impl Fn(), attach: impl Fn() -> T) -> Found {
    let mut workload = Command::new("taskset");
    workload.args(["-c", &cpu.to_string()]).arg(boxtop_lab::workload("paced")).args([mode, "on-demand"]);
    let mut workload = workload.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut orders, mut results) = (workload.stdin.take().unwrap(), BufReader::new(workload.stdout.take().unwrap()));
    let mut phase = |is_on: bool| {
        let (_attached, mut line) = (is_on.then(&attach), String::new());
        std::thread::sleep(REST);
        writeln!(orders, "{PHASE_SECONDS}").and_then(|()| results.read_line(&mut line)).unwrap();
        tidy();
        let result: serde_json::Value = serde_json::from_str(&line).unwrap();
        ["ns", "operations"].map(|field| result[field].as_f64().unwrap())
    };
    let (mut differences, mut bare_ns, mut operations_attached) = (Vec::new(), 0.0, 0.0);
    for _ in 0..PAIRS {
        let on_first = fastrand::bool();
        let (first, second) = (phase(on_first), phase(!on_first));
        let ([on_ns, operations], [off_ns, _]) = if on_first { (first, second) } else { (second, first) };
        differences.push(on_ns - off_ns);
        bare_ns += off_ns / PAIRS as f64;
        operations_attached += operations;
    }
    drop(orders);
    workload.wait().unwrap();
    differences.sort_by(f64::total_cmp);
    let ranks = [PAIRS / 2 - PAIRS.isqrt(), PAIRS / 2, PAIRS / 2 + PAIRS.isqrt()];
    Found { added_ns: ranks.map(|rank| differences[rank]), bare_ns, operations_attached }
}

#[test]
#[ignore = "it measures speed"]
fn unit_costs() {
    let (online, mut storage) = (cpus::online().unwrap(), MaybeUninit::uninit());
    let bpf = Bpf::load(&mut storage, online.len() as u32, 0, Mounts::find().mask()).unwrap();
    let costs = calibration::calibrate(&bpf, &online).unwrap();
    let mut ring = RingBufferBuilder::new();
    ring.add(&bpf.maps().records, |_| 0).unwrap();
    let (ring, cpu, wards) = (ring.build().unwrap(), online[online.len() - 1], &bpf.maps().wards);
    let tidy = || {
        ring.consume().unwrap();
        // Nothing releases the wards that are freed after a detach.
        (0..wards.max_entries()).for_each(|slot| wards.update(&slot.to_ne_bytes(), &[0; 16], MapFlags::ANY).unwrap());
    };
    let print = |event: String, [low, ns, high]: [f64; 3], charged_ns: f64| {
        println!("| {event} | {ns:.0} ({low:.0} to {high:.0}) | {charged_ns:.0} |");
    };

    println!("| Event | Found, ns | Charged, ns |\n|---|---|---|");
    let timer = || perf::attach(perf::timer(FAST_HZ), Scope::Cpu(cpu), &bpf.programs().boxtop_sample).unwrap();
    let found = alternate("pingpong", cpu, tidy, timer);
    let tick_ns = found.added_ns.map(|ns| ns / (found.bare_ns + ns) * 1e9 / f64::from(FAST_HZ));
    print("A tick of the timer".to_owned(), tick_ns, costs.sample.as_nanos() as f64);

    let charged = || bpf.cpu_states().unwrap().iter().map(|cpu| costs.of_lifecycle(cpu)).sum::<Duration>();
    for (mode, event) in [("forks", "process"), ("threads", "thread")] {
        let before = charged();
        let found = alternate(mode, cpu, tidy, || bpf.attach_lifecycle().unwrap());
        let charged_ns = (charged() - before).as_nanos() as f64 / found.operations_attached;
        print(format!("A {event} that lives for {:.0} µs", found.bare_ns / 1e3), found.added_ns, charged_ns);
    }
}
