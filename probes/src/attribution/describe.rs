//! A part's threads, processes and settings at the end of a slot.

use std::collections::{BTreeMap, BTreeSet};

use boxtop_model::settings::{Seccomp, ThreadGroup, ThreadState};
use boxtop_model::text::clean;
use boxtop_model::{Key, Role, Settings, Usage};

use crate::records::until_nul;
use crate::tasks::{Crew, Process, Tasks};

/// Processes whose time is kept in a slot; a few idle ones are named so that the list is not empty.
const TOP_PROCESSES: usize = 16;
const IDLE_PROCESSES: usize = 3;

pub struct Description {
    /// Without what its cgroup's files say.
    pub settings: Settings,
    pub threads: u32,
    pub resident_bytes: u64,
}

/// All of gVisor's processes are called `exe`.
fn name(process: &Process) -> String {
    match process.traits.role() {
        Some(Role::Sentry) => "gvisor-sentry".to_owned(),
        Some(Role::Gofer) => "gvisor-gofer".to_owned(),
        Some(Role::Stub) => "gvisor-stub".to_owned(),
        _ => clean(until_nul(&process.name)),
    }
}

/// Adds its busiest processes to `usage`. Names from `before` are kept while there is room, for sums over many slots.
pub fn describe(tasks: &Tasks, crews: &[&Crew], before: Option<&Settings>, usage: &mut Usage) -> Description {
    let mut settings = Settings::default();
    let mut groups = BTreeMap::<ThreadState, (u32, BTreeSet<u32>)>::new();
    let mut cpu_by_process = BTreeMap::new();
    let mut resident = BTreeMap::new();
    for crew in crews {
        *cpu_by_process.entry(crew.process).or_insert(0) += crew.usage.get(Key::CpuNs);
        if !crew.threads.is_empty() && !crew.is_vcpu {
            resident.insert(crew.process, tasks.processes[&crew.process].resident_bytes);
        }
        for thread in crew.threads.iter().map(|task| &tasks.threads[task]) {
            let (count, tids) = groups.entry(thread.state).or_default();
            *count += 1;
            if tids.len() < ThreadGroup::LISTED || tids.last().is_some_and(|last| thread.tid < *last) {
                tids.insert(thread.tid);
                (tids.len() > ThreadGroup::LISTED).then(|| tids.pop_last());
            }
            settings.limits.allowed_cpus = settings.limits.allowed_cpus.max(Some(thread.allowed_cpus.into()));
        }
    }
    settings.threads = groups
        .into_iter()
        .map(|(state, (count, tids))| ThreadGroup { state, count, tids: tids.into_iter().collect() })
        .collect();
    settings.threads.shrink_to_fit();

    let mut busiest: Vec<_> = cpu_by_process.into_iter().filter(|(id, _)| id.pid != 0).collect();
    busiest.sort_by_key(|(id, cpu_ns)| (std::cmp::Reverse(*cpu_ns), !resident.contains_key(id)));
    let ran = busiest.partition_point(|(_, cpu_ns)| *cpu_ns > 0);
    let mut names = BTreeMap::new();
    for (id, cpu_ns) in busiest.iter().take(ran.clamp(IDLE_PROCESSES, TOP_PROCESSES)) {
        usage.add(Key::ProcessCpuNs(id.pid), *cpu_ns);
        names.insert(id.pid, name(&tasks.processes[id]));
    }
    let mut earlier: Vec<_> = before.iter().flat_map(|before| &before.processes).collect();
    earlier.sort_by_key(|(pid, _)| (tasks.process_of(*pid).is_none(), std::cmp::Reverse(*pid)));
    for (pid, name) in earlier {
        if names.len() < TOP_PROCESSES {
            names.entry(*pid).or_insert_with(|| name.clone());
        }
    }
    settings.processes = names.into_iter().collect();
    let unfiltered = || Seccomp { instructions: Some(0), ..Seccomp::default() };
    let processes = || busiest.iter().map(|(id, _)| &tasks.processes[id]);
    settings.seccomp = processes().next().map(|process| process.seccomp.as_deref().cloned().unwrap_or_else(unfiltered));
    settings.limits.open_files = processes().find_map(|process| process.open_files_limit);
    Description {
        threads: settings.threads.iter().map(|group| group.count).sum(),
        resident_bytes: resident.values().sum(),
        settings,
    }
}
