//! Cgroups that behave alike on v2, hybrid and v1 hosts.

use std::borrow::BorrowMut;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use aya::test_helpers::ChildCgroup;
use rustix::process::{Pid, Signal, kill_process};

use crate::{PATIENCE, Process, mounts};

/// Which of the host's trees a cgroup is made in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trees {
    All,
    V2Only,
    V1Only,
}

impl Trees {
    pub fn exist(self) -> bool {
        !self.mounts().is_empty()
    }

    fn mounts(self) -> Vec<&'static Path> {
        let v1 = ["cpu", "cpuacct", "cpuset", "memory"].into_iter().filter_map(mounts::v1);
        let mut found: Vec<_> = v1.filter(|_| self != Self::V2Only).collect();
        found.extend(mounts::v2().filter(|_| self != Self::V1Only));
        found.dedup();
        found
    }
}

/// On drop, everything in it and below it is killed, and it is removed.
pub struct Cgroup {
    path: String,
    trees: Trees,
    parent: Arc<Parent>,
}

/// The uniquely named top-level cgroup, which lives as long as any below it.
struct Parent {
    path: String,
    v2: Option<ChildCgroup<'static>>,
}

impl Cgroup {
    /// `/boxtop-lab-PID-N/NAME` in every tree. The name may have several levels.
    pub fn new(name: &str) -> Self {
        Self::in_trees(name, Trees::All)
    }

    pub fn in_trees(name: &str, trees: Trees) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        assert!(trees.exist(), "this host has no cgroup tree for {trees:?}");
        let top = format!("boxtop-lab-{}-{}", process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let v2 = mounts::V2.as_ref().map(|root| root.create_child(&top).expect("make a cgroup"));
        let parent = Arc::new(Parent { path: format!("/{top}"), v2 });
        Self { path: format!("/{top}/{name}"), trees, parent }.create()
    }

    /// On pure v2, a cgroup with children can hold no process itself.
    pub fn child(&self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path), trees: self.trees, parent: self.parent.clone() }.create()
    }

    fn create(self) -> Self {
        for mount in self.trees.mounts() {
            let mut folder = mount.to_owned();
            for level in self.path[1..].split('/') {
                let above = folder.clone();
                folder.push(level);
                if Some(mount) == mounts::v2() {
                    for controller in ["+cpu", "+cpuset", "+memory"] {
                        // A hybrid host has these in its v1 trees.
                        let _ = fs::write(above.join("cgroup.subtree_control"), controller);
                    }
                }
                if folder.exists() {
                    continue;
                }
                fs::create_dir(&folder).unwrap_or_else(|error| panic!("cannot make {folder:?}: {error}"));
                if Some(mount) == mounts::v1("cpuset") {
                    // A new v1 cpuset is empty, and takes no process.
                    for file in ["cpuset.cpus", "cpuset.mems"] {
                        fs::write(folder.join(file), fs::read(above.join(file)).expect(file)).expect(file);
                    }
                }
            }
        }
        self
    }

    /// As in a report's `cgroup` field.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// As a TARGET on boxtop's command line.
    pub fn target(&self) -> String {
        format!("cgroup:{}", self.path)
    }

    fn v1(&self, controller: &str) -> Option<&'static Path> {
        mounts::v1(controller).filter(|_| self.trees != Trees::V2Only)
    }

    /// A control file: in the v1 tree that its name begins with if it is there, or else in the v2 tree.
    pub fn file(&self, name: &str) -> PathBuf {
        let controller = name.split('.').next().unwrap_or(name);
        let mounts = self.v1(controller).into_iter().chain(self.trees.mounts().into_iter().rev());
        let mut files = mounts.map(|mount| mount.join(&self.path[1..]).join(name));
        files.find(|file| file.exists()).unwrap_or_else(|| panic!("{} has no {name}", self.path))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.file(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    pub fn write(&self, name: &str, value: impl ToString) -> &Self {
        fs::write(self.file(name), value.to_string()).unwrap_or_else(|error| panic!("cannot write {name}: {error}"));
        self
    }

    /// A number from a file of `key value` lines.
    pub fn stat(&self, name: &str, key: &str) -> u64 {
        let text = self.read(name);
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok());
        value.unwrap_or_else(|| panic!("{name} has no {key}"))
    }

    /// Limits it to so many cores, in periods of 100 ms.
    pub fn set_quota(&self, cores: f64) -> &Self {
        self.write(if self.v1("cpu").is_some() { "cpu.cfs_quota_us" } else { "cpu.max" }, (cores * 1e5).round())
    }

    pub fn set_memory_limit(&self, bytes: u64) -> &Self {
        self.write(if self.v1("memory").is_some() { "memory.limit_in_bytes" } else { "memory.max" }, bytes)
    }

    /// Pins it to a list such as `0` or `0-1`.
    pub fn set_cpus(&self, list: &str) -> &Self {
        self.write("cpuset.cpus", list)
    }

    /// CPU time by the kernel's own account.
    pub fn cpu_seconds(&self) -> f64 {
        match self.v1("cpuacct") {
            Some(_) => self.read("cpuacct.usage").trim().parse::<f64>().expect("a number") / 1e9,
            None => self.stat("cpu.stat", "usage_usec") as f64 / 1e6,
        }
    }

    fn member_lists(&self) -> impl Iterator<Item = PathBuf> {
        self.trees.mounts().into_iter().map(|mount| mount.join(&self.path[1..]).join("cgroup.procs"))
    }

    /// Its own processes, in any tree.
    pub fn pids(&self) -> Vec<u32> {
        let mut pids: Vec<_> = self.member_lists().flat_map(|list| members(&list)).collect();
        pids.sort_unstable();
        pids.dedup();
        pids
    }

    /// Moves a running process in.
    pub fn add(&self, pid: u32) {
        self.member_lists().for_each(|list| fs::write(list, pid.to_string()).expect("move a process"));
    }

    /// Makes the command join this cgroup just before its exec.
    pub fn enter(&self, command: &mut Command) {
        let open = |list| fs::File::options().write(true).open(list).expect("open cgroup.procs");
        let lists: Vec<_> = self.member_lists().map(open).collect();
        // SAFETY: between fork and exec this only writes to open files, which neither allocates nor locks.
        unsafe { command.pre_exec(move || lists.iter().try_for_each(|mut list| list.write_all(b"0"))) };
    }

    #[track_caller]
    pub fn spawn(&self, mut command: impl BorrowMut<Command>) -> Process {
        self.enter(command.borrow_mut());
        Process::spawn(command)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // A container runtime makes the same path in trees that we did not use.
        mounts::all().for_each(|mount| destroy(&mount.join(&self.path[1..])));
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        for mount in mounts::all() {
            let folder = mount.join(&self.path[1..]);
            if self.v2.is_some() && Some(mount) == mounts::v2() {
                // aya's guard removes the folder itself.
                children(&folder).for_each(|child| destroy(&child));
            } else {
                destroy(&folder);
            }
        }
    }
}

fn members(list: &Path) -> Vec<u32> {
    fs::read_to_string(list).unwrap_or_default().lines().filter_map(|pid| pid.parse().ok()).collect()
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

fn destroy(folder: &Path) {
    let start = Instant::now();
    while fs::remove_dir(folder).is_err() && folder.exists() {
        for pid in members(&folder.join("cgroup.procs")).into_iter().filter_map(|pid| Pid::from_raw(pid as i32)) {
            let _ = kill_process(pid, Signal::KILL);
        }
        children(folder).for_each(|child| destroy(&child));
        if start.elapsed() > PATIENCE {
            assert!(thread::panicking(), "cannot remove {folder:?}");
            return;
        }
        thread::sleep(Duration::from_millis(2));
    }
}
