//! An invented night on an invented host. From 03:00 to 03:01 UTC a quota throttles `web`, which spends its time in
//! `compress`. `batch` lives only in that minute, and `cron` never runs.

use std::sync::Arc;

use boxtop_model::profile::{Event, Stack, Weight};
use boxtop_model::sample::Totals;
use boxtop_model::settings::{Account, Limits, Quota};
use boxtop_model::syscall::Abi;
use boxtop_model::{Activity, Host, Identity, Key, Kind, Part, PartId, Sample, Settings, Syscall, Usage};
use jiff::Timestamp;

use super::SECOND;

pub const WEB: PartId = PartId(1);
pub const CRON: PartId = PartId(2);
pub const BATCH: PartId = PartId(3);
const MS: u64 = 1_000_000;

pub fn part(name: &str, quota_cores: Option<f64>) -> Arc<Part> {
    let cgroup = format!("/docker/{name}");
    let quota = quota_cores.map(|cores| Quota { cores, period_us: 100_000, cgroup: cgroup.clone() });
    let identity = Identity {
        key: format!("container:{name}"),
        name: name.to_owned(),
        kind: Kind::Container,
        runtime: Some("docker".to_owned()),
        cgroup: cgroup.clone(),
        ..Identity::default()
    };
    let settings = Settings {
        limits: Limits { quota, ..Limits::default() },
        accounts: [Account::Throttling, Account::Memory].into(),
        ..Settings::default()
    };
    let (identity, settings) = (identity.into(), settings.into());
    Part { identity, cgroup, settings, threads: 1, memory_bytes: Some(64 << 20), ..Part::default() }.into()
}

fn usage(cpu_ms: u64, throttled_ms: u64) -> Usage {
    Usage::from_iter([
        (Key::CpuNs, cpu_ms * MS),
        (Key::WaitNs, throttled_ms * MS),
        (Key::Waits, 10),
        (Key::ThrottledNs, throttled_ms * MS),
        (Key::ThrottledPeriods, throttled_ms.min(10)),
        (Key::QuotaPeriods, 10),
        (Key::Samples(Activity::OwnCode), cpu_ms / 20),
        (Key::Calls(Syscall { abi: Abi::X86_64, number: 0 }), cpu_ms),
    ])
}

/// One sample a second, ending from 02:58:01 to 03:02:00.
pub fn samples() -> Vec<Sample> {
    let start: Timestamp = "2027-01-02T02:58:00Z".parse().unwrap();
    let host = Arc::new(Host {
        name: "example".to_owned(),
        boot_id: "first".to_owned(),
        kernel: "6.12.0".to_owned(),
        arch: "x86_64".to_owned(),
        cpus: 4,
        sample_hz: 49,
        null_syscall_ns: 100,
        ..Host::default()
    });
    let [web, cron, batch] = [part("web", Some(0.5)), part("cron", None), part("batch", None)];
    let sample = |second: u32| {
        let is_slow = (121..=180).contains(&second);
        let mut sample = Sample {
            end: start + SECOND * second,
            span_ns: 1000 * MS,
            host: host.clone(),
            totals: Totals { traced_ns: 1000 * MS, busy_ns: 1500 * MS, idle_ns: 2500 * MS, ..Totals::default() },
            roster: [(WEB, web.clone()), (CRON, cron.clone())].into_iter().collect(),
            usage: [(WEB, if is_slow { usage(500, 500) } else { usage(200, 0) })].into(),
            ..Sample::default()
        };
        let weight = |ms| Weight { amount: ms * MS, samples: ms / 20 };
        sample.stacks.add(WEB, Event::Cpu, Stack::from_folded("web;main;render"), weight(200));
        if is_slow {
            sample.stacks.add(WEB, Event::Cpu, Stack::from_folded("web;main;compress"), weight(300));
            sample.roster.insert(BATCH, batch.clone());
            sample.usage.insert(BATCH, usage(1000, 0));
        }
        sample
    };
    (1..=240).map(sample).collect()
}
