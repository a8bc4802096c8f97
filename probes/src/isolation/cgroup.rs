//! Fresh cgroups on v2, hybrid and v1 hosts.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::claim;
use crate::mount_table;

/// The period that container runtimes use.
const PERIOD_US: u64 = 100_000;
const REMOVAL_LIMIT: Duration = Duration::from_secs(10);

struct Hierarchy {
    mount: PathBuf,
    /// The cgroup at the mount point, which in a container is not the root.
    root: PathBuf,
    /// A v1 tree's mount options, which name its controllers.
    options: Option<Vec<String>>,
}

impl Hierarchy {
    fn all() -> Result<Vec<Self>> {
        let mut found = Vec::<Self>::new();
        for mount in mount_table::of("self")? {
            let options = match &*mount.kind {
                "cgroup" => Some(mount.options.split(',').map(str::to_owned).collect()),
                "cgroup2" => None,
                _ => continue,
            };
            if found.iter().all(|known| known.options != options) {
                found.push(Self { mount: mount.point, root: mount.root, options });
            }
        }
        // A controller that a v1 tree holds is absent from v2, so v1 is asked first.
        found.sort_by_key(|tree| tree.options.is_none());
        Ok(found)
    }

    fn may_hold(&self, controller: &str) -> bool {
        self.options.as_ref().is_none_or(|options| options.iter().any(|option| option == controller))
    }

    fn is_used(&self) -> bool {
        ["cpu", "cpuacct", "memory"].iter().any(|controller| self.may_hold(controller))
    }
}

/// A cgroup with the same path in every tree. Dropping it kills all that runs in it and removes it.
pub struct Cgroup {
    trees: Arc<[Hierarchy]>,
    name: String,
    claims: Vec<File>,
}

impl Cgroup {
    /// A new top-level cgroup to make children in. Those that killed runs left are emptied and removed first.
    pub fn fresh() -> Result<Self> {
        let trees: Arc<[Hierarchy]> = Hierarchy::all()?.into();
        ensure!(trees.iter().any(Hierarchy::is_used), "no cgroup file system is mounted");
        for name in trees.iter().flat_map(|tree| claim::abandoned(&tree.mount)).collect::<BTreeSet<_>>() {
            drop(Self { trees: trees.clone(), name, claims: Vec::new() });
        }
        let mut cgroup = Self::make(trees, claim::fresh_name())?;
        cgroup.claims = cgroup.folders().map(|folder| claim::claim(&folder)).collect::<Result<_, _>>()?;
        Ok(cgroup)
    }

    /// On v2 a cgroup that has children can hold no process itself.
    pub fn child(&self, name: &str) -> Result<Self> {
        Self::make(self.trees.clone(), format!("{}/{name}", self.name))
    }

    fn make(trees: Arc<[Hierarchy]>, name: String) -> Result<Self> {
        let cgroup = Self { trees, name, claims: Vec::new() };
        for folder in cgroup.folders() {
            // Where this fails or the tree is v1, setting a limit says what is missing.
            for controller in ["+cpu", "+memory"] {
                let _ = write(&folder.with_file_name("cgroup.subtree_control"), controller);
            }
            fs::create_dir(&folder).with_context(|| format!("cannot make the cgroup {}", folder.display()))?;
        }
        Ok(cgroup)
    }

    /// As a `cgroup:` target and an OCI runtime take it.
    pub fn path(&self) -> String {
        format!("/{}", self.name)
    }

    pub(super) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.trees.iter().filter(|tree| tree.is_used()).map(|tree| tree.mount.join(&self.name))
    }

    pub fn accounts(&self) -> Accounts {
        let folder =
            |controller| Some(self.trees.iter().find(|tree| tree.may_hold(controller))?.mount.join(&self.name));
        Accounts { cpu: folder("cpu"), memory: folder("memory"), path: self.path() }
    }

    pub fn limit_cpus(&self, cores: f64) -> Result<()> {
        let quota = (cores * PERIOD_US as f64).round() as u64;
        let file = existing(&self.accounts().cpu, ["cpu.max", "cpu.cfs_quota_us"]);
        // Both files take a bare quota, and a new cgroup's period is PERIOD_US.
        write(&file.context("this host's cgroups have no CPU quota controller")?, quota)
    }

    /// Swap is limited too, or the limit would only move memory to disk.
    pub fn limit_memory(&self, bytes: u64) -> Result<()> {
        let folder = self.accounts().memory;
        let file = existing(&folder, ["memory.max", "memory.limit_in_bytes"]);
        write(&file.context("this host's cgroups have no memory controller")?, bytes)?;
        for (name, limit) in [("memory.swap.max", 0), ("memory.memsw.limit_in_bytes", bytes)] {
            existing(&folder, [name]).map_or(Ok(()), |file| write(&file, limit))?;
        }
        Ok(())
    }

    /// The processes in it and below it.
    pub fn pids(&self) -> BTreeSet<u32> {
        self.folders().flat_map(|folder| deepest_first(&folder)).flat_map(|folder| members(&folder)).collect()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let deadline = Instant::now() + REMOVAL_LIMIT;
        // An OCI runtime makes the same path in the trees that are not used here.
        for top in self.trees.iter().map(|tree| tree.mount.join(&self.name)) {
            while top.exists() && Instant::now() < deadline {
                for folder in deepest_first(&top) {
                    for pid in members(&folder).into_iter().filter_map(|pid| Pid::from_raw(pid as i32)) {
                        let _ = kill_process(pid, Signal::KILL);
                    }
                    match fs::remove_dir(&folder).map_err(|error| error.raw_os_error()) {
                        Err(Some(libc::EBUSY)) => std::thread::sleep(Duration::from_millis(1)),
                        Ok(()) | Err(Some(libc::ENOENT)) => {}
                        Err(_) => return,
                    }
                }
            }
        }
    }
}

/// What the kernel says of a cgroup's limits and memory.
#[derive(Clone, Debug)]
pub struct Accounts {
    cpu: Option<PathBuf>,
    memory: Option<PathBuf>,
    /// The longest of its paths, where the trees differ.
    pub path: String,
}

impl Accounts {
    pub fn of_process(pid: u32) -> Result<Self> {
        let text = fs::read_to_string(format!("/proc/{pid}/cgroup")).with_context(|| format!("no process {pid}"))?;
        let trees = Hierarchy::all()?;
        let locate = |controller| {
            let tree = trees.iter().find(|tree| tree.may_hold(controller))?;
            let listed = if tree.options.is_some() { controller } else { "" };
            let mut lines = text.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            let (_, path) = lines.find(|(controllers, _)| controllers.split(',').any(|name| name == listed))?;
            Some((tree.mount.join(Path::new(path).strip_prefix(&tree.root).ok()?), path))
        };
        let paths = ["cpuacct", ""].into_iter().filter_map(locate).map(|(_, path)| path);
        Ok(Self {
            cpu: locate("cpu").map(|(folder, _)| folder),
            memory: locate("memory").map(|(folder, _)| folder),
            path: paths.max_by_key(|path| path.len()).unwrap_or("/").to_owned(),
        })
    }

    /// The tightest quota on it or above it.
    pub fn cpu_limit(&self) -> Option<f64> {
        let cores = |folder: &Path| {
            let text: String =
                ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"].map(|name| read(folder, name)).concat();
            let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
            Some(numbers.next()?? as f64 / numbers.next()?? as f64)
        };
        self.cpu.as_ref()?.ancestors().filter_map(cores).reduce(f64::min)
    }

    /// The tightest limit on it or above it.
    pub fn memory_limit(&self) -> Option<u64> {
        let limit = |folder| number(folder, ["memory.max", "memory.limit_in_bytes"]);
        self.memory.as_ref()?.ancestors().filter_map(limit).min()
    }

    /// Cgroup v2 has kept this since Linux 5.19.
    pub fn memory_peak(&self) -> Option<u64> {
        number(self.memory.as_ref()?, ["memory.peak", "memory.max_usage_in_bytes"])
    }

    pub fn memory_now(&self) -> Option<u64> {
        number(self.memory.as_ref()?, ["memory.current", "memory.usage_in_bytes"])
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let files = |folder: PathBuf| ["memory.events", "memory.oom_control"].map(|name| read(&folder, name));
        let mut texts = self.memory.iter().flat_map(|folder| deepest_first(folder)).flat_map(files);
        texts.any(|text| text.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0")))
    }
}

fn existing<const N: usize>(folder: &Option<PathBuf>, names: [&str; N]) -> Option<PathBuf> {
    let folder = folder.as_ref()?;
    names.into_iter().map(|name| folder.join(name)).find(|file| file.exists())
}

fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap_or_default()
}

fn number(folder: &Path, names: [&str; 2]) -> Option<u64> {
    names.into_iter().find_map(|name| read(folder, name).trim().parse().ok())
}

fn write(file: &Path, value: impl ToString) -> Result<()> {
    let value = value.to_string();
    fs::write(file, &value).with_context(|| format!("cannot write {value} to {}", file.display()))
}

fn members(folder: &Path) -> Vec<u32> {
    read(folder, "cgroup.procs").lines().filter_map(|line| line.parse().ok()).collect()
}

fn deepest_first(top: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(top).into_iter().flatten().flatten();
    let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    children.flat_map(|child| deepest_first(&child.path())).chain([top.to_owned()]).collect()
}
