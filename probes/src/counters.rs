//! Perf events counted on every CPU, which the BPF side credits to whoever ran.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use boxtop_model::counter::{BRANCH_MISSES, BRANCHES, BUILT_IN, CYCLES, INSTRUCTIONS};
use boxtop_model::text::nearest;
use libbpf_rs::{MapCore, MapFlags};
use perf_event_open_sys::bindings::{
    self as sys, PERF_TYPE_HARDWARE as HARDWARE, PERF_TYPE_SOFTWARE as SOFTWARE, perf_event_attr,
};

use crate::bpf::Bpf;
use crate::bpf::types::limit;
use crate::clock::cpu_time_of;
use crate::cpus;
use crate::perf::{self, Scope};

const EVENTS: &[(&str, u32, u32)] = &[
    (CYCLES, HARDWARE, sys::PERF_COUNT_HW_CPU_CYCLES),
    (INSTRUCTIONS, HARDWARE, sys::PERF_COUNT_HW_INSTRUCTIONS),
    (BRANCHES, HARDWARE, sys::PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
    (BRANCH_MISSES, HARDWARE, sys::PERF_COUNT_HW_BRANCH_MISSES),
    ("cache-references", HARDWARE, sys::PERF_COUNT_HW_CACHE_REFERENCES),
    ("cache-misses", HARDWARE, sys::PERF_COUNT_HW_CACHE_MISSES),
    ("bus-cycles", HARDWARE, sys::PERF_COUNT_HW_BUS_CYCLES),
    ("ref-cycles", HARDWARE, sys::PERF_COUNT_HW_REF_CPU_CYCLES),
    ("stalled-cycles-frontend", HARDWARE, sys::PERF_COUNT_HW_STALLED_CYCLES_FRONTEND),
    ("stalled-cycles-backend", HARDWARE, sys::PERF_COUNT_HW_STALLED_CYCLES_BACKEND),
    ("cpu-clock", SOFTWARE, sys::PERF_COUNT_SW_CPU_CLOCK),
    ("page-faults", SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS),
    ("minor-faults", SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS_MIN),
    ("major-faults", SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ),
    ("context-switches", SOFTWARE, sys::PERF_COUNT_SW_CONTEXT_SWITCHES),
    ("cpu-migrations", SOFTWARE, sys::PERF_COUNT_SW_CPU_MIGRATIONS),
    ("alignment-faults", SOFTWARE, sys::PERF_COUNT_SW_ALIGNMENT_FAULTS),
    ("emulation-faults", SOFTWARE, sys::PERF_COUNT_SW_EMULATION_FAULTS),
];

/// The two halves of a ratio share a group, so that multiplexing counts them over the same time.
const GROUPED_UNDER: [(&str, &str); 2] = [(INSTRUCTIONS, CYCLES), (BRANCH_MISSES, BRANCHES)];

#[derive(Clone)]
pub struct Event {
    pub name: String,
    kind: u32,
    config: u64,
}

impl Event {
    pub fn named(name: &str) -> Result<Self> {
        let name = name.to_lowercase();
        if let Some(&(_, kind, config)) = EVENTS.iter().find(|(known, ..)| *known == name) {
            return Ok(Self { name, kind, config: config.into() });
        }
        if let Some(config) = name.strip_prefix('r').and_then(|code| u64::from_str_radix(code, 16).ok()) {
            return Ok(Self { name, kind: sys::PERF_TYPE_RAW, config });
        }
        let all = || EVENTS.iter().map(|(name, ..)| *name);
        let near = Some(nearest(&name, all())).filter(|near| !near.is_empty()).unwrap_or_else(|| all().collect());
        bail!("`{name}` is no perf event; try {}, or a raw code such as r01c2", near.join(", "))
    }

    /// On a hybrid CPU each kind of core has a PMU of its own.
    pub fn attributes(&self, cpu: u32) -> perf_event_attr {
        let hybrid_pmu = ["cpu_core", "cpu_atom"].into_iter().find_map(|pmu| {
            let read = |file| fs::read_to_string(format!("/sys/bus/event_source/devices/{pmu}/{file}")).ok();
            cpus::parse_list(&read("cpus")?).contains(&cpu).then(|| read("type")?.trim().parse::<u32>().ok())?
        });
        let mut attributes = match (self.kind, hybrid_pmu) {
            (HARDWARE, Some(pmu)) => perf::attributes(HARDWARE, u64::from(pmu) << 32 | self.config),
            (sys::PERF_TYPE_RAW, Some(pmu)) => perf::attributes(pmu, self.config),
            _ => perf::attributes(self.kind, self.config),
        };
        // Counting guests would keep VMs with a mediated PMU from starting.
        attributes.set_exclude_guest((self.kind != SOFTWARE).into());
        attributes
    }

    /// Why it cannot be counted here.
    fn obstacle(&self, cpu: u32) -> Option<String> {
        let name = &self.name;
        let open = |event: &Self| perf::open(event.attributes(cpu), Scope::Cpu(cpu), None);
        match open(self) {
            Ok(_) if BUILT_IN.contains(&name.as_str()) && !self.advances() => {
                Some(format!("the {name} counter opens but does not count, as under some hypervisors"))
            }
            Ok(_) => None,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Some(format!("not allowed to count {name}"))
            }
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                Some("another program has the hardware counters to itself".to_owned())
            }
            Err(error) if self.kind == SOFTWARE => Some(format!("cannot count {name}: {error}")),
            Err(_) if open(&Self::named(CYCLES).ok()?).is_err() => {
                Some("this machine exposes no hardware counters".to_owned())
            }
            Err(_) => Some(format!("this CPU's counters have no {name} event")),
        }
    }

    /// Whether it moves while this thread makes unpredictable branches, as every built-in event must.
    fn advances(&self) -> bool {
        // A hybrid CPU's event counts on its own kind of core only, and the thread may move.
        let kinds = cpus::online().unwrap_or_default().into_iter().map(|cpu| self.attributes(cpu));
        let kinds: BTreeMap<_, _> = kinds.map(|attributes| (attributes.config, attributes)).collect();
        let open = |attributes| perf::open(attributes, Scope::ThisThread, None).ok().map(File::from);
        any_advances(&kinds.into_values().filter_map(open).collect::<Vec<_>>())
    }
}

/// Long enough for an event to get its turn on a PMU that others are sharing.
const TRIAL: Duration = Duration::from_millis(30);

fn any_advances(counters: &[File]) -> bool {
    let has_counted = |mut counter: &File| {
        let mut count = [0; 8];
        counter.read_exact(&mut count).is_ok() && count != [0; 8]
    };
    let mut spent = Duration::ZERO;
    while spent < TRIAL {
        spent += cpu_time_of(|| (0..2000).filter(|_| fastrand::bool()).for_each(|round| _ = black_box(round))).1;
        if counters.iter().any(has_counted) {
            return true;
        }
    }
    false
}

pub struct Counters {
    pub events: Vec<Event>,
    /// Why each of the others cannot be counted.
    pub missing: BTreeMap<String, String>,
    open: BTreeMap<u32, Vec<OwnedFd>>,
}

impl Counters {
    /// The built-in events and `added`, as far as `cpu` has them.
    pub fn choose(added: &[String], cpu: u32) -> Result<Self> {
        let mut wanted = Vec::<Event>::new();
        for name in BUILT_IN.into_iter().chain(added.iter().map(String::as_str)) {
            let event = Event::named(name)?;
            if wanted.iter().all(|other| other.name != event.name) {
                wanted.push(event);
            }
        }
        let room = limit::MAX_COUNTERS.0 as usize - BUILT_IN.len();
        ensure!(wanted.len() - BUILT_IN.len() <= room, "--counter can add at most {room} events");
        let missing: BTreeMap<_, _> =
            wanted.iter().filter_map(|event| Some((event.name.clone(), event.obstacle(cpu)?))).collect();
        wanted.retain(|event| !missing.contains_key(&event.name));
        Ok(Self { events: wanted, missing, open: BTreeMap::new() })
    }

    /// Starts counting on a CPU, or starts again after it was offline.
    pub fn open_on(&mut self, cpu: u32, bpf: &Bpf) -> Result<()> {
        let open = self.open.entry(cpu).or_default();
        open.clear();
        for (index, event) in self.events.iter().enumerate() {
            let leader = GROUPED_UNDER.iter().find(|(member, _)| *member == event.name);
            let leader = leader.and_then(|(_, leader)| self.events.iter().position(|event| event.name == *leader));
            let open_under = |leader| perf::open(event.attributes(cpu), Scope::Cpu(cpu), leader);
            // A PMU with a single free counter refuses the group, and takes turns between the two.
            let counter = open_under(leader.map(|leader| open[leader].as_fd())).or_else(|_| open_under(None))?;
            let slot = cpu * limit::MAX_COUNTERS.0 + index as u32;
            bpf.maps().counters.update(&slot.to_ne_bytes(), &counter.as_raw_fd().to_ne_bytes(), MapFlags::ANY)?;
            open.push(counter);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_opens_but_stands_still_is_told_from_one_that_counts() {
        let open = |name| {
            let mut attributes = Event::named(name).unwrap().attributes(0);
            attributes.set_exclude_kernel(1);
            perf::open(attributes, Scope::ThisThread, None).map(File::from)
        };
        let (Ok(moving), Ok(still)) = (open("cpu-clock"), open("emulation-faults")) else {
            return drop(io::Write::write_all(&mut io::stderr(), b"SKIPPED counters: perf events need root here\n"));
        };
        assert_eq!([any_advances(&[moving]), any_advances(&[still])], [true, false]);
    }

    #[test]
    fn events_are_found_by_name_or_raw_code() {
        assert_eq!(Event::named("R01C2").unwrap().config, 0x1c2);
        assert_eq!(Event::named("ref-cycles").unwrap().kind, HARDWARE);
        assert!(Event::named("cache-mises").err().unwrap().to_string().contains("try cache-misses"));
    }
}
