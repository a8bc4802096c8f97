//! A made-up machine whose workloads have known troubles.

use std::collections::BTreeMap;
use std::sync::Arc;

use boxtop_model::blocked::{Blocker, Wait};
use boxtop_model::histogram::Bucket;
use boxtop_model::profile::{Event, Stack, Weight};
use boxtop_model::settings::{Account, Limits, Quota, Restriction, Seccomp, SeccompMode, ThreadGroup, ThreadState};
use boxtop_model::speculation::Modes;
use boxtop_model::syscall::Abi;
use boxtop_model::vm_exit::{ExitReason, Isa};
use boxtop_model::{Activity, Host, Identity, Key, Kind, Part, PartId, Sample, Settings, Syscall, counter};
use jiff::Timestamp;

const SECOND: u64 = 1_000_000_000;
const START: i64 = 1_798_858_800;

/// A workload, and what it does in an ordinary second.
#[derive(Clone)]
pub struct Job {
    pub identity: Identity,
    settings: Settings,
    usage: Vec<(Key, f64)>,
    stacks: Vec<(Stack, f64)>,
    cores: f64,
}

fn call(name: &str) -> Syscall {
    Syscall::named(Abi::X86_64, name).unwrap()
}

impl Job {
    pub fn new(name: &str, kind: Kind, cores: f64) -> Self {
        let contained = matches!(kind, Kind::Container | Kind::Sandbox);
        let (key, cgroup) = (format!("key:{name}"), format!("/jobs/{name}"));
        let runtime = contained.then(|| "docker".to_owned());
        let identity = Identity { key, name: name.to_owned(), kind, runtime, cgroup, ..Identity::default() };
        let settings = Settings {
            seccomp: Some(Seccomp::default()),
            threads: vec![ThreadGroup { count: 4, tids: vec![410, 411, 412, 413], ..ThreadGroup::default() }],
            limits: Limits { allowed_cpus: Some(8), ..Limits::default() },
            namespaces: Some(["mnt", "net", "pid"].into_iter().filter(|_| contained).map(String::from).collect()),
            processes: [(410, "main".to_owned())].into(),
            accounts: [Account::Throttling, Account::Pressure, Account::Memory].into(),
            ..Settings::default()
        };
        let ns = cores * 1e9;
        let usage = vec![(Key::CpuNs, ns), (Key::ProcessCpuNs(410), ns), (Key::VoluntarySwitches, cores * 900.0)];
        Self { identity, settings, usage, stacks: Vec::new(), cores }
    }

    fn with(mut self, usage: impl IntoIterator<Item = (Key, f64)>) -> Self {
        self.usage.extend(usage);
        self
    }

    pub fn in_group(mut self, group: &str) -> Self {
        self.identity.group = Some(group.to_owned());
        self
    }

    pub fn doing(self, shares: &[(Activity, f64)]) -> Self {
        let samples = self.cores * 49.0;
        self.with(shares.iter().map(|(activity, share)| (Key::Samples(*activity), share * samples)))
    }

    pub fn calling(self, name: &str, per_s: f64, ns: f64) -> Self {
        let call = call(name);
        let spread = [(0.6, 0.1), (0.8, 0.25), (1.0, 0.33), (1.25, 0.17), (1.6, 0.08), (2.0, 0.04), (9.0, 0.03)];
        let buckets =
            spread.map(|(factor, share)| (Key::Latency(call, Bucket::of((ns * factor) as u64)), per_s * share));
        let totals = [(Key::Calls(call), per_s), (Key::Timed(call), per_s), (Key::LatencyNs(call), per_s * ns * 1.25)];
        let samples = (per_s * ns / 1e9).min(self.cores / 3.0) * 49.0;
        self.with(buckets).with(totals).with([(Key::SamplesIn(call), samples)])
    }

    fn counting(self, ipc: f64, miss_ratio: f64) -> Self {
        let cycles = self.cores * 3e9;
        let counts = [cycles, cycles * ipc, cycles * ipc / 5.0, cycles * ipc / 5.0 * miss_ratio];
        self.with((0..).zip(counts).map(|(index, count)| (Key::Count(index), count)))
    }

    fn filtered(mut self, filters: u32, restriction: Restriction, cached: bool) -> Self {
        let (mode, cached_native) = (SeccompMode::Filter, vec![if cached { u64::MAX } else { 0 }; 8]);
        let instructions = Some(filters * 1140);
        self.settings.seccomp = Some(Seccomp { mode, filters, instructions, cached_native, ..Seccomp::default() });
        self.settings.threads[0].state =
            ThreadState { store_bypass: restriction, indirect_branch: restriction, seccomp: mode };
        let ns = self.cores * 1e9;
        let bits = if restriction == Restriction::None { 0.0 } else { ns };
        self.with([(Key::FilteredNs, ns), (Key::StoreBypassBitNs, bits), (Key::IndirectBranchBitNs, bits)])
    }

    fn in_stacks(mut self, stacks: &[(&str, f64)]) -> Self {
        let root = "ruby;_start;main;rb_vm_exec;vm_exec_core";
        self.stacks
            .extend(stacks.iter().map(|(names, share)| (Stack::from_folded(&format!("{root};{names}")), *share)));
        self
    }
}

pub fn jobs() -> Vec<Job> {
    use Activity::*;
    let read = "rb_io_read;read;entry_SYSCALL_64_[k];do_syscall_64_[k]";
    let (in_file, in_filter) = (
        format!("{read};ksys_read_[k];vfs_read_[k];filemap_read_[k]"),
        format!("{read};syscall_trace_enter_[k];__seccomp_filter_[k];bpf_prog_run_[k]"),
    );
    let ruby = |name, kind, cores: f64, filter: f64| {
        let rest = 1.0 - filter;
        let job =
            Job::new(name, kind, cores).doing(&[(OwnCode, 0.75 * rest), (Syscall, 0.25 * rest), (Seccomp, filter)]);
        let job = job.calling("read", 120e3 * cores * rest, 900.0).calling("write", 41e3 * cores * rest, 2100.0);
        job.calling("epoll_wait", 3e3 * cores, 48e3).with([(Key::Errors(call("read"), 11), 4e3 * cores)]).in_stacks(&[
            ("json_parse;parse_object;parse_string", 0.3 * rest),
            ("json_parse;parse_object;rb_hash_aset;st_insert", 0.15 * rest),
            ("gc_start;gc_marks;gc_mark_children", 0.18 * rest),
            ("gc_start;gc_sweep", 0.12 * rest),
            (&in_file, 0.25 * rest),
            (&in_filter, filter),
        ])
    };
    let mut capped = ruby("worker", Kind::Container, 0.4, 0.0).filtered(1, Restriction::None, true).with([
        (Key::WaitNs, 0.9e9),
        (Key::Waits, 40.0),
        (Key::ThrottledNs, 0.85e9),
        (Key::ThrottledPeriods, 10.0),
        (Key::QuotaPeriods, 10.0),
        (Key::BehindNs(PartId(3)), 0.06e9),
        (Key::Stalls(Bucket::of(60_000_000)), 10.0),
        (Key::Stalls(Bucket::of(2_000_000)), 24.0),
    ]);
    capped.settings.limits.quota = Some(Quota { cores: 0.4, period_us: 100_000, cgroup: "/jobs/worker".to_owned() });
    let mut sandbox = Job::new("thumbnailer", Kind::Sandbox, 1.6).calling("futex", 88e3, 3500.0);
    sandbox.identity.sandbox = Some("gvisor-systrap".to_owned());
    let exit = |code, per_s, ns: f64| {
        let reason = ExitReason { isa: Isa::Vmx, code };
        [(Key::VmExits(reason), per_s), (Key::VmExitsTimed(reason), per_s), (Key::VmExitNs(reason), per_s * ns)]
    };
    let fsync = Blocker { wait: Wait::Storage, syscall: Some(call("fdatasync")) };
    let mut jobs = vec![
        ruby("ruby-host", Kind::Process, 0.82, 0.0).counting(3.2, 0.0003),
        ruby("web", Kind::Container, 1.0, 0.38)
            .filtered(3, Restriction::Forced, false)
            .counting(1.2, 0.117)
            .in_group("shop"),
        capped.counting(3.0, 0.0004).in_group("shop"),
        sandbox.doing(&[(OwnCode, 0.35), (Interception, 0.2), (Sentry, 0.37), (Gofer, 0.08)]).counting(0.9, 0.021),
        (Job::new("suricata", Kind::Vm, 2.1).doing(&[(Guest, 0.52), (VmExit, 0.43), (Vmm, 0.05)]).counting(0.6, 0.012))
            .with(exit(10, 410e3, 2000.0).into_iter().chain(exit(12, 900.0, 80e3)).chain(exit(48, 7e3, 9e3))),
        (Job::new("postgres", Kind::Container, 0.3).doing(&[(OwnCode, 0.6), (Syscall, 0.3), (PageFault, 0.1)]))
            .calling("fdatasync", 190.0, 2.4e6)
            .with([(Key::BlockedNs(fsync), 0.55e9), (Key::BlockedSeen(fsync), 30.0)])
            .counting(1.4, 0.009)
            .in_group("shop"),
        (Job::new("redis.service", Kind::Service, 0.25).doing(&[(OwnCode, 0.2), (Syscall, 0.55), (Softirq, 0.25)]))
            .calling("read", 21e3, 1500.0)
            .counting(1.1, 0.006)
            .in_group("system.slice"),
        Job::new("検索サービス", Kind::Container, 0.12).doing(&[(OwnCode, 1.0)]).counting(2.0, 0.004),
    ];
    jobs.extend(
        ["sshd.service", "cron.service"].map(|name| Job::new(name, Kind::Service, 0.0).in_group("system.slice")),
    );
    jobs.push(Job::new("/user.slice/user-1000.slice/session-4.scope", Kind::Host, 0.0));
    jobs
}

pub fn host(with_counters: bool) -> Host {
    let vulnerabilities: BTreeMap<_, _> = [
        ("meltdown", "Mitigation: PTI"),
        ("spec_store_bypass", "Mitigation: Speculative Store Bypass disabled via prctl and seccomp"),
        ("spectre_v2", "Mitigation: Retpolines, IBPB: conditional, IBRS_FW, STIBP: conditional, RSB filling"),
    ]
    .map(|(file, words)| (file.to_owned(), words.to_owned()))
    .into();
    let events = counter::BUILT_IN.map(String::from).into_iter();
    let missing = events.clone().map(|event| (event, "this machine exposes no hardware counters".to_owned()));
    Host {
        name: "node7".to_owned(),
        kernel: "5.15.0".to_owned(),
        cpus: 8,
        speculation: Modes::parse(&vulnerabilities),
        vulnerabilities,
        seccomp_cache: true,
        sample_hz: 49,
        null_syscall_ns: 170,
        counters: events.filter(|_| with_counters).collect(),
        missing_counters: missing.filter(|_| !with_counters).collect(),
        unavailable: [(boxtop_model::Source::HybridCores, "its cores are all alike".to_owned())].into(),
        ..Host::default()
    }
}

/// One a second from 03:00:00 UTC on, each job's load swaying in its own way.
pub fn samples(host: Host, jobs: &[Job]) -> impl Iterator<Item = Sample> {
    let part = |(index, job): (u32, &Job)| {
        let (identity, settings) = (Arc::new(job.identity.clone()), Arc::new(job.settings.clone()));
        let (cgroup, memory_bytes) = (identity.cgroup.clone(), Some((job.cores * 7e8 + 3e6) as u64));
        (PartId(index), Arc::new(Part { identity, settings, cgroup, threads: 4, memory_bytes, ..Part::default() }))
    };
    let empty = Sample {
        span_ns: SECOND,
        host: Arc::new(host),
        roster: (0..).zip(jobs).map(part).collect(),
        ..Sample::default()
    };
    (1..).map(move |second| {
        let mut sample = Sample { end: Timestamp::from_second(START + second).unwrap(), ..empty.clone() };
        for (index, job) in (0..).zip(jobs).filter(|(_, job)| job.cores > 0.0) {
            let period = 14 + 6 * i64::from(index % 8);
            let sway = 0.85 + 0.6 * ((second + period / 4) % period - period / 2).abs() as f64 / period as f64;
            let usage = job.usage.iter().map(|(key, amount)| (*key, (amount * sway).round() as u64));
            sample.usage.insert(PartId(index), usage.collect());
            sample.totals.busy_ns += (job.cores * sway * 1e9) as u64;
            for (stack, share) in job.stacks.iter().filter(|(_, share)| *share > 0.0) {
                let samples = (job.cores * share * 49.0).round() as u64;
                sample.stacks.add(
                    PartId(index),
                    Event::Cpu,
                    stack.clone(),
                    Weight { amount: samples * SECOND / 49, samples },
                );
            }
        }
        let totals = &mut sample.totals;
        (totals.traced_ns, totals.overhead_ns, totals.agent_cpu_ns) = (SECOND, 6_200_000, 3_100_000);
        sample
    })
}
