//! The rules against made-up samples, for what a test cannot plant on any one machine.

mod mitigations;
mod rules;
mod weighing;

use std::sync::Arc;

use crate::blocked::{Blocker, Wait};
use crate::settings::{Account, Quota};
use crate::syscall::Abi;
use crate::{Activity, Host, Identity, Key, Part, PartId, Report, Sample, Settings, Syscall, Usage, Workload};

const SECONDS: f64 = 5.0;
const HZ: u32 = 49;
const OWN: PartId = PartId(1);
const NEIGHBOUR: PartId = PartId(2);

/// One workload on a host with four CPUs, beside another called `hog`.
#[derive(Clone)]
struct Scene {
    host: Host,
    identity: Identity,
    settings: Settings,
    usage: Usage,
    idle_cores: f64,
}

fn ns(cores: f64) -> u64 {
    (cores * SECONDS * 1e9) as u64
}

fn samples(cores: f64) -> u64 {
    (cores * SECONDS * f64::from(HZ)).round() as u64
}

fn call(name: &str) -> Syscall {
    Syscall::named(Abi::X86_64, name).unwrap()
}

impl Scene {
    fn new() -> Self {
        Self {
            host: Host { cpus: 4, sample_hz: HZ, seccomp_cache: true, ..Host::default() },
            identity: Identity { key: "web".into(), name: "web".into(), cgroup: "/web".into(), ..Identity::default() },
            settings: Settings { accounts: [Account::Throttling].into(), ..Settings::default() },
            usage: Usage::default(),
            idle_cores: 0.0,
        }
    }

    fn with(mut self, key: Key, amount: u64) -> Self {
        self.usage.add(key, amount);
        self
    }

    fn running(self, activity: Activity, cores: f64) -> Self {
        self.with(Key::CpuNs, ns(cores)).with(Key::Samples(activity), samples(cores))
    }

    fn calling(self, name: &str, per_s: u64, cores: f64) -> Self {
        let scene = self.running(Activity::Syscall, cores).with(Key::SamplesIn(call(name)), samples(cores));
        scene.with(Key::Calls(call(name)), per_s * SECONDS as u64)
    }

    fn queued_behind(self, part: PartId, cores: f64) -> Self {
        self.with(Key::WaitNs, ns(cores)).with(Key::BehindNs(part), ns(cores))
    }

    fn under_quota(mut self, quota: f64, throttled_cores: f64) -> Self {
        self.settings.limits.quota = Some(Quota { cores: quota, period_us: 100_000, cgroup: "/web".into() });
        self.with(Key::WaitNs, ns(throttled_cores)).with(Key::ThrottledNs, ns(throttled_cores))
    }

    fn asleep(self, wait: Wait, syscall: &str, cores: f64) -> Self {
        let blocker = Blocker { wait, syscall: Syscall::named(Abi::X86_64, syscall) };
        self.with(Key::BlockedNs(blocker), ns(cores)).with(Key::BlockedSeen(blocker), samples(cores))
    }

    fn workload(&self) -> Workload {
        let own = Part {
            identity: Arc::new(self.identity.clone()),
            settings: Arc::new(self.settings.clone()),
            threads: 8,
            ..Part::default()
        };
        let hog = Identity { key: "hog".into(), name: "hog".into(), ..Identity::default() };
        let hog = Part { identity: Arc::new(hog), ..Part::default() };
        let mut sample = Sample {
            span_ns: ns(1.0),
            host: Arc::new(self.host.clone()),
            roster: [(OWN, Arc::new(own)), (NEIGHBOUR, Arc::new(hog))].into_iter().collect(),
            usage: [(OWN, self.usage.clone())].into(),
            ..Sample::default()
        };
        sample.totals.idle_ns = ns(self.idle_cores);
        Report::new(sample).workload("web").unwrap().clone()
    }

    /// Each finding's id and its cost in whole percent.
    fn costs(&self, baseline: Option<&Self>) -> Vec<(&'static str, Option<u8>)> {
        let findings = self.workload().findings(baseline.map(Self::workload).as_ref());
        findings.iter().map(|it| (it.id, it.cost_share.map(|share| (share * 100.0).round() as u8))).collect()
    }

    fn evidence(&self) -> String {
        self.workload().findings(None).remove(0).evidence
    }
}
