//! Finds containers' names in runtimes' state on disk. No daemon is asked.

mod guard;
mod stores;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use boxtop_model::Identity;
use boxtop_model::naming::program::Program;
use boxtop_model::naming::records::{Bundle, Record};

pub use guard::Guard;
use stores::Stores;

use crate::procfs;
use crate::root::Root;

#[derive(Clone, Debug, Default)]
pub struct Question {
    /// As its cgroup's path gives it, if it does.
    pub id: Option<String>,
    pub runtime: Option<String>,
    pub pod_uid: Option<String>,
    /// The user whose slice holds it.
    pub uid: Option<u32>,
    /// Its oldest process. That one's parent is outside the container, so the container cannot fake it.
    pub first_process: Option<u32>,
    /// Inside another container, whose cgroups' names are no reason to trust the host's records.
    pub is_nested: bool,
}

impl Question {
    pub fn about(identity: &Identity, is_nested: bool) -> Self {
        let Identity { id, runtime, pod_uid, cgroup, .. } = identity.clone();
        let uid = cgroup.split('/').find_map(|name| name.strip_prefix("user-")?.strip_suffix(".slice")?.parse().ok());
        Self { id, runtime, pod_uid, uid, first_process: None, is_nested }
    }
}

#[derive(Debug, Default)]
pub struct Answer {
    pub id: Option<String>,
    pub record: Record,
    /// The shim, conmon or runtime that is its first process's parent.
    pub monitor: Option<u32>,
}

/// Answers one batch of questions, reading each shared file once.
pub struct Names {
    hosts: Vec<Stores>,
}

impl Names {
    /// `roots` are views of the host's files, and `dockerds` the Docker daemons that run on it.
    pub fn new(roots: &[PathBuf], dockerds: &[u32]) -> Self {
        let standard = roots.iter().filter_map(Root::open).map(Stores::standard);
        let of_daemon = |pid: &u32| match procfs::program(*pid)? {
            Program::Dockerd { data_root, config_file } => {
                Some(Stores::of_dockerd(Root::of_process(*pid)?, data_root, config_file))
            }
            _ => None,
        };
        Self { hosts: standard.chain(dockerds.iter().filter_map(of_daemon)).collect() }
    }

    pub fn answer(&mut self, question: &Question) -> Answer {
        let parent = question.first_process.and_then(procfs::parent);
        let monitor = parent.and_then(|pid| Some((pid, Monitor::of(pid)?)));
        let mut answer = Answer { id: question.id.clone(), ..Answer::default() };
        if let Some((pid, monitor)) = &monitor {
            // One shim serves a whole pod, and goes with the container whose id it has.
            answer.monitor = (*answer.id.get_or_insert_with(|| monitor.id.clone()) == monitor.id).then_some(*pid);
        }
        if !question.is_nested {
            for host in &mut self.hosts {
                if answer.id.is_none() {
                    answer.id = question.first_process.and_then(|pid| host.runc_id(pid));
                    answer.record.runtime = answer.id.as_ref().and(Some("runc"));
                }
                if !answer.record.has_name() {
                    answer.record = host.find(answer.id.as_deref(), question).or(answer.record);
                }
            }
        }
        let is_whole = answer.record.has_name() && answer.record.image.is_some() && answer.record.runtime.is_some();
        if let (Some((pid, monitor)), Some(id), false) = (monitor, &answer.id, is_whole) {
            let hint = Record { runtime: Some(monitor.runtime), name: monitor.name.clone(), ..Record::default() };
            answer.record =
                self.ask_monitor(pid, &monitor, id, question).unwrap_or_default().or(answer.record).or(hint);
        }
        answer
    }

    /// The monitor's own view of the files is right wherever it runs: rootless, nested, or on private roots.
    fn ask_monitor(&mut self, pid: u32, monitor: &Monitor, id: &str, question: &Question) -> Option<Record> {
        let root = Root::of_process(pid)?;
        let folder = match &monitor.bundle {
            Some(bundle) => PathBuf::from(bundle),
            // A shim runs in that container's bundle, and the others lie beside it.
            None if monitor.runtime == "containerd" => procfs::working_folder(pid)?.with_file_name(id),
            None => return None,
        };
        let bundle = root.json::<Bundle>(folder.join("config.json"));
        let docker_root = bundle.as_ref().and_then(|bundle| bundle.docker_root(id));
        let docker = docker_root.and_then(|data| stores::docker(&root, Path::new(data), id, question));
        let stored =
            monitor.bundle.as_ref().and_then(|_| self.hosts.first_mut()?.stored(&root, folder.ancestors().nth(2)?, id));
        Some(docker.or(stored).unwrap_or_default().or(bundle.map(Bundle::record).unwrap_or_default()))
    }
}

struct Monitor {
    runtime: &'static str,
    id: String,
    name: Option<String>,
    bundle: Option<String>,
}

impl Monitor {
    fn of(pid: u32) -> Option<Self> {
        Some(match procfs::program(pid)? {
            Program::Shim { id, .. } => Self { runtime: "containerd", id, name: None, bundle: None },
            Program::Conmon { id, name, bundle } => Self { runtime: "podman", id, name, bundle },
            Program::Runtime { runtime, id } => Self { runtime, id, name: None, bundle: None },
            _ => return None,
        })
    }
}
