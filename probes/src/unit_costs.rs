//! A benchmark of the costs that stay attached: each goes on and off many times within one run of a workload, so that
//! the machine's drift cancels. It sets what it finds beside what boxtop charges itself.

use std::io::{BufRead, BufReader, Write};
use std::mem::MaybeUninit;
use std::process::{Command, Stdio};
use std::time::Duration;

use libbpf_rs::{MapCore, MapFlags, RingBufferBuilder};

use crate::bpf::Bpf;
use crate::bpf::types::gate_action;
use crate::cgroups::Mounts;
use crate::clock::cpu_time_of;
use crate::hooks::{self, Allowance, Hooks};
use crate::perf::{self, Scope};
use crate::{calibration, cpus};

const PAIRS: usize = 300;
const PHASE_SECONDS: f64 = 0.04;
/// For the kernel to free the last phase's threads.
const REST: Duration = Duration::from_millis(25);
const FAST_HZ: u32 = 999;

struct Found {
    /// What being attached adds to an operation.
    added_ns: [f64; 3],
    bare_ns: f64,
    operations_attached: f64,
}

fn median_within_interval(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    let (middle, margin) = (values.len() / 2, values.len().isqrt());
    [middle - margin, middle, middle + margin].map(|rank| values[rank])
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
    Found { added_ns: median_within_interval(differences), bare_ns, operations_attached }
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
    let print = |event: String, [low, ns, high]: [f64; 3], charged_ns: Option<f64>| {
        let charged = charged_ns.map(|ns| format!("{ns:.0}")).unwrap_or_default();
        println!("| {event} | {ns:.0} ({low:.0} to {high:.0}) | {charged} |");
    };

    println!("| Event | Found, ns | Charged, ns |\n|---|---|---|");
    let timer = || perf::attach(perf::timer(FAST_HZ), Scope::Cpu(cpu), &bpf.programs().boxtop_sample).unwrap();
    let found = alternate("pingpong", cpu, tidy, timer);
    let tick_ns = found.added_ns.map(|ns| ns / (found.bare_ns + ns) * 1e9 / f64::from(FAST_HZ));
    print("A tick of the timer".to_owned(), tick_ns, Some(costs.sample.as_nanos() as f64));

    let attached = Hooks::attach(&bpf).unwrap();
    let windows = |work: &dyn Fn()| {
        let gate = |action| cpu_time_of(|| hooks::gate(&bpf, cpu, action, Allowance::UNLIMITED)).1;
        let window = |_| {
            let opening = gate(gate_action::GATE_OPEN);
            work();
            ring.consume().unwrap();
            (opening + gate(gate_action::GATE_CLOSE)).as_nanos() as f64
        };
        median_within_interval((0..PAIRS).map(window).collect())
    };
    print("A window on a CPU that ran nothing".to_owned(), windows(&|| {}), None);
    let run_there = || _ = Command::new("taskset").args(["-c", &cpu.to_string(), "true"]).status().unwrap();
    print("A window on a CPU that ran a process".to_owned(), windows(&run_there), None);
    drop(attached);

    let charged = || bpf.cpu_states().unwrap().iter().map(|cpu| costs.of_lifecycle(cpu)).sum::<Duration>();
    for (mode, event) in [("forks", "process"), ("threads", "thread")] {
        let before = charged();
        let found = alternate(mode, cpu, tidy, || bpf.attach_lifecycle().unwrap());
        let charged_ns = (charged() - before).as_nanos() as f64 / found.operations_attached;
        print(format!("A {event} that lives for {:.0} µs", found.bare_ns / 1e3), found.added_ns, Some(charged_ns));
    }
}
