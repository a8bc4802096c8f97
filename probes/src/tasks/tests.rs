//! A seeded simulation of a kernel that reuses pids and addresses as fast as it can.

use std::collections::BTreeMap;

use super::*;

struct Simulation {
    tasks: Tasks,
    now_ns: u64,
    /// CPU time by cgroup: what really ran, and what was credited.
    ran: BTreeMap<u64, u64>,
    credited: BTreeMap<u64, u64>,
}

impl Simulation {
    fn send(&mut self, thread: &mut thread_record, kind: record_kind) {
        self.now_ns += 1;
        (thread.kind, thread.time_ns) = (kind.0, self.now_ns);
        self.tasks.see(thread);
    }

    fn run(&mut self, thread: &mut thread_record, ns: u64) {
        thread.accounts[CPU_NS] += ns;
        *self.ran.entry(thread.cgroups[0]).or_default() += ns;
    }

    fn exit(&mut self, mut thread: thread_record) {
        thread.flags |= thread_flag::THREAD_EXITING.0 as u16;
        self.send(&mut thread, record_kind::RECORD_EXIT);
        self.run(&mut thread, 7);
        self.tasks.free(&free_record { task: thread.task, cpu_ns: thread.accounts[CPU_NS], ..Default::default() });
    }

    fn end_slot(&mut self) {
        for crew in self.tasks.changed.iter().map(|id| &self.tasks.crews[id]) {
            *self.credited.entry(crew.cgroups[0]).or_default() += crew.usage.get(Key::CpuNs);
        }
        self.tasks.next_slot();
    }
}

#[test]
fn each_cgroup_gets_exactly_its_time_and_nothing_is_left() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut kernel =
            Simulation { tasks: Tasks::starting(0), now_ns: 0, ran: BTreeMap::new(), credited: BTreeMap::new() };
        let mut alive: [Option<thread_record>; 6] = [None; 6];
        for _ in 0..2000 {
            let place = random.usize(..alive.len());
            let Some(thread) = &mut alive[place] else {
                let (pid, start_ns) = (place as u32 + 1, kernel.now_ns + 1);
                let mut born = thread_record {
                    task: pid.into(),
                    tid: pid,
                    pid,
                    start_ns,
                    process_start_ns: start_ns,
                    ..Default::default()
                };
                born.cgroups[0] = random.u64(1..5);
                kernel.send(&mut born, record_kind::RECORD_FORK);
                alive[place] = Some(born);
                continue;
            };
            let earlier = *thread;
            kernel.run(thread, random.u64(1..1000));
            match random.u8(..6) {
                0 => kernel.exit(alive[place].take().unwrap()),
                1 => {
                    thread.cgroups[0] = random.u64(1..5);
                    kernel.send(thread, record_kind::RECORD_MOVE);
                }
                2 => {
                    // A scan overtakes a record that is still in the ring.
                    kernel.send(thread, record_kind::RECORD_SCAN);
                    kernel.tasks.see(&earlier);
                }
                3 => kernel.end_slot(),
                _ => {}
            }
        }
        alive.into_iter().flatten().for_each(|thread| kernel.exit(thread));
        (0..=SLOTS_KEPT + 1).for_each(|_| kernel.end_slot());

        assert_eq!(kernel.credited, kernel.ran, "seed {seed}");
        let Tasks { threads, processes, crews, latest, .. } = &kernel.tasks;
        assert_eq!([threads.len(), processes.len(), crews.len(), latest.len()], [0; 4], "seed {seed}");
    }
}

#[test]
fn a_child_that_is_scanned_before_its_parent_is_linked_to_it() {
    let mut tasks = Tasks::starting(100);
    for (pid, parent_pid, start_ns) in [(7, 900, 50), (900, 0, 10)] {
        let process_start_ns = start_ns;
        tasks.see(&thread_record {
            task: pid.into(),
            pid,
            parent_pid,
            start_ns,
            process_start_ns,
            ..Default::default()
        });
    }
    tasks.link_orphans();
    assert_eq!(tasks.process_mut(7).unwrap().parent, Some(ProcessId { pid: 900, start_ns: 10 }));
}
