//! Turns records into each crew's usage.

use std::sync::Arc;

use boxtop_model::blocked::{Sleep, Wait};
use boxtop_model::settings::{Seccomp, SeccompMode};
use boxtop_model::{Activity, Key};

use crate::attribution::Attribution;
use crate::bpf::types::{
    filter_record, record_kind, sample_mode, sample_record, scan_record, sleep_flag, tally, thread_flag, thread_record,
};
use crate::kernel_frames::KernelFrames;
use crate::records::{self, Record};
use crate::stack_feed::StackFeed;
use crate::tallies;
use crate::tasks::{CrewId, Tasks, has_flag};

/// Scans stay frequent for this long after a thread was seen blocked.
const EAGER_NS: u64 = 5_000_000_000;

pub struct Collector {
    pub tasks: Tasks,
    pub attribution: Attribution,
    pub stacks: StackFeed,
    pub kernel_frames: KernelFrames,
    pub sample_period_ns: u64,
    pub efficiency_cores: std::collections::BTreeSet<u32>,
    pub scan: ScanClock,
    /// Some CPU has spent its allowance.
    pub alarmed: bool,
}

#[derive(Default)]
pub struct ScanClock {
    /// When the latest scan and the one before it began.
    pub began_ns: u64,
    previous_ns: u64,
    blocked_ns: u64,
}

impl ScanClock {
    pub fn begin(&mut self, now_ns: u64) {
        self.previous_ns = if self.began_ns == 0 { now_ns } else { self.began_ns };
        self.began_ns = now_ns;
    }

    pub fn saw_blocking_lately(&self) -> bool {
        self.blocked_ns > 0 && self.began_ns < self.blocked_ns + EAGER_NS
    }
}

impl Collector {
    pub fn take(&mut self, record: Record) {
        match record {
            Record::Thread(thread) => {
                let crew = self.see(&thread);
                if thread.kind != record_kind::RECORD_EXIT.0 {
                    self.attribution.expect_news();
                }
                self.stacks.lifecycle(crew, &thread);
            }
            Record::Wards(wards) => self.tasks.see_wards(&wards),
            Record::Free(record) => self.tasks.free(&record),
            Record::Scan(scan, frames) => self.take_scan(&scan, &frames),
            Record::Sample(sample, frames) => self.take_sample(&sample, &frames),
            Record::Filter(filters) => self.take_filters(&filters),
            Record::Tally(tally) => self.take_tally(&tally),
            Record::CgroupMade(record, name) => self.attribution.cgroups.made(&record, name),
            Record::CgroupRemoved(record, name) => self.attribution.cgroups.removed(&record, name),
            Record::Alarm => self.alarmed = true,
        }
    }

    /// Forgets all usage so far.
    pub fn discard_slot(&mut self) {
        self.tasks.settle_sleep(self.scan.began_ns);
        self.tasks.discard_usage();
    }

    pub fn after_closing_scan(&mut self, was_full: bool) {
        self.tasks.settle_sleep(self.scan.began_ns);
        if was_full {
            self.tasks.forget_unseen(self.scan.began_ns);
        }
    }

    /// A ward's first record is not of its fork, and a scan may overtake the one that is.
    fn see(&mut self, thread: &thread_record) -> CrewId {
        if has_flag(thread, thread_flag::THREAD_ENDED_WARD) {
            return self.tasks.crew_of(thread.parent_pid, thread.cgroups);
        }
        let is_newborn = self.tasks.is_newborn(thread);
        let crew = self.tasks.see(thread);
        if is_newborn {
            self.tasks.crew_mut(crew).usage.add(Key::Forks, 1);
            self.stacks.birth(crew, thread);
        }
        crew
    }

    fn take_tally(&mut self, tally: &tally) {
        let crew = self.tasks.crew_of(tallies::pid(tally), tally.cgroups);
        tallies::add(tally, &mut self.tasks.crew_mut(crew).usage);
    }

    fn take_filters(&mut self, record: &filter_record) {
        let trimmed =
            |words: &[u64]| words[..words.iter().rposition(|word| *word != 0).map_or(0, |last| last + 1)].to_vec();
        let seccomp = Seccomp {
            mode: SeccompMode::Filter,
            filters: record.filters,
            instructions: Some(record.instructions).filter(|count| *count > 0),
            cached_native: trimmed(&record.cached_native),
            cached_compat: trimmed(&record.cached_compat),
        };
        // Threads may differ; the longest chain stands for the process.
        let is_news = |known: &Arc<Seccomp>| known.filters <= seccomp.filters && **known != seccomp;
        if let Some(process) =
            self.tasks.process_mut(record.pid).filter(|process| process.seccomp.as_ref().is_none_or(is_news))
        {
            process.seccomp = Some(Arc::new(seccomp));
            let crews = process.crews.clone();
            self.tasks.changed.extend(crews);
        }
    }

    fn take_sample(&mut self, sample: &sample_record, frames: &[u64]) {
        let crew = self.see(&sample.thread);
        let (kernel, user) = frames.split_at(sample.kernel_frames.into());
        let meaning = self.kernel_frames.meaning(kernel);
        let syscall = records::syscall(sample.syscall.into());
        let activity = match sample_mode(sample.mode.into()) {
            // First, or a busy guest would read as one long ioctl.
            _ if has_flag(&sample.thread, thread_flag::THREAD_IN_GUEST) => Activity::Guest,
            sample_mode::SAMPLE_USER => Activity::OwnCode,
            sample_mode::SAMPLE_SYSCALL_RETURN => Activity::Syscall,
            _ => meaning.activity.unwrap_or(if syscall.is_some() { Activity::Syscall } else { Activity::Kernel }),
        };
        let activity = self.attribution.activity(&mut self.tasks, crew, sample, activity);

        let usage = &mut self.tasks.crew_mut(crew).usage;
        usage.add(Key::Samples(activity), 1);
        if let Some(syscall) = syscall.filter(|_| !matches!(activity, Activity::Guest | Activity::VmExit)) {
            usage.add(Key::SamplesIn(syscall), 1);
        }
        meaning.through.iter().for_each(|subsystem| usage.add(Key::SamplesThrough(*subsystem), 1));
        usage.add(Key::SamplesOnEfficiencyCores, self.efficiency_cores.contains(&sample.cpu).into());

        for waiter in sample.waiters.iter().filter(|pid| **pid != 0) {
            if let Some(waiter) = self.tasks.main_crew(*waiter) {
                *self.tasks.crew_mut(waiter).behind.entry(crew).or_default() += self.sample_period_ns;
            }
        }
        self.stacks.on_cpu(crew, sample, self.sample_period_ns, kernel, user);
    }

    fn take_scan(&mut self, scan: &scan_record, kernel: &[u64]) {
        let crew = self.see(&scan.thread);
        let is_kernel = has_flag(&scan.thread, thread_flag::THREAD_KERNEL);
        if let Some(process) = self.tasks.process_mut(scan.thread.pid).filter(|_| !is_kernel) {
            // The kernel's counters are approximate, and may dip below zero.
            process.resident_bytes = (scan.resident_pages as i64).max(0) as u64 * rustix::param::page_size() as u64;
            process.open_files_limit = Some(scan.open_files_limit);
        }
        let is = |flag: sleep_flag| u32::from(scan.sleep) & flag.0 != 0;
        let blocker = is(sleep_flag::SLEEP_ASLEEP).then(|| {
            let sleep = Sleep {
                syscall: records::syscall(scan.syscall.into()),
                uninterruptible: is(sleep_flag::SLEEP_UNINTERRUPTIBLE),
                in_iowait: is(sleep_flag::SLEEP_IOWAIT),
                in_memstall: is(sleep_flag::SLEEP_MEMSTALL),
                on_output: is(sleep_flag::SLEEP_ON_OUTPUT),
                through: self.kernel_frames.meaning(kernel).through,
            };
            sleep.blocker()
        });
        let gap_ns = self.scan.began_ns - self.scan.previous_ns;
        self.tasks.see_sleep(&scan.thread, blocker, self.scan.previous_ns, gap_ns);
        if let Some(blocker) = blocker {
            if blocker.wait != Wait::Idle && !is_kernel {
                self.scan.blocked_ns = self.scan.began_ns;
            }
            self.stacks.off_cpu(crew, scan, blocker, gap_ns, kernel);
        }
    }
}
