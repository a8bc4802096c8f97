//! Where each runtime keeps its containers' records.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use boxtop_model::naming::records::{Bundle, Docker, Pod, Record, Stored};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Question, Root};

const DOCKER_ROOTS: [&str; 2] = ["/var/lib/docker", "/var/snap/docker/common/var-lib-docker"];
const DOCKER_CONFIG: &str = "/etc/docker/daemon.json";
const CONTAINERD_STATES: [&str; 4] =
    ["/run/containerd", "/run/k3s/containerd", "/run/k0s/containerd", "/var/snap/microk8s/common/run/containerd"];
const STORAGE_ROOTS: [&str; 2] = ["/var/lib/containers/storage", "/run/containers/storage"];

/// The folders that exist under one root, so that a miss costs little.
pub struct Stores {
    root: Root,
    docker_roots: Vec<PathBuf>,
    /// One for each of containerd's namespaces.
    bundles: Vec<PathBuf>,
    /// `DRIVER-containers`.
    storages: Vec<PathBuf>,
    /// The lists of a storage folder, by its device and inode.
    lists: HashMap<(u64, u64), HashMap<String, Record>>,
    homes: OnceCell<HashMap<u32, PathBuf>>,
    /// By container id and by pod uid.
    kubelet: OnceCell<HashMap<String, Pod>>,
    runc_ids: OnceCell<HashMap<u32, String>>,
}

impl Stores {
    pub fn standard(root: Root) -> Self {
        let mut stores = Self::of_dockerd(root, None, None);
        let tasks = CONTAINERD_STATES.map(|state| Path::new(state).join("io.containerd.runtime.v2.task"));
        // Docker's bundles hold no name.
        stores.bundles = tasks.iter().flat_map(|tasks| stores.children(tasks, |name| name != "moby")).collect();
        stores.storages = STORAGE_ROOTS.iter().flat_map(|storage| stores.storages_in(Path::new(storage))).collect();
        stores
    }

    pub fn of_dockerd(root: Root, data_root: Option<String>, config_file: Option<String>) -> Self {
        #[derive(Deserialize)]
        struct Config {
            #[serde(rename = "data-root")]
            data_root: Option<String>,
        }
        let configured = || root.json::<Config>(config_file.as_deref().unwrap_or(DOCKER_CONFIG))?.data_root;
        let data_roots = data_root.or_else(configured).into_iter().chain(DOCKER_ROOTS.map(str::to_owned));
        let data_roots: Vec<_> = data_roots.map(PathBuf::from).filter(|path| root.file_id(path).is_some()).collect();
        let mut stores = Self {
            root,
            docker_roots: Vec::new(),
            bundles: Vec::new(),
            storages: Vec::new(),
            lists: HashMap::new(),
            homes: OnceCell::new(),
            kubelet: OnceCell::new(),
            runc_ids: OnceCell::new(),
        };
        // With userns-remap the root moves down into UID.GID.
        let remapped = |path: &PathBuf| stores.children(path, |name| name.starts_with(|c: char| c.is_ascii_digit()));
        stores.docker_roots = data_roots.iter().cloned().chain(data_roots.iter().flat_map(remapped)).collect();
        stores
    }

    fn children(&self, folder: &Path, wanted: fn(&str) -> bool) -> Vec<PathBuf> {
        self.root.list(folder).into_iter().filter(|name| wanted(name)).map(|name| folder.join(name)).collect()
    }

    fn storages_in(&self, storage_root: &Path) -> Vec<PathBuf> {
        self.children(storage_root, |name| name.ends_with("-containers"))
    }

    pub fn find(&mut self, id: Option<&str>, question: &Question) -> Record {
        let id = id.filter(|id| !id.contains('/'));
        let record = id.and_then(|id| self.find_container(id, question)).unwrap_or_default();
        let Some(pod_uid) = question.pod_uid.as_deref().filter(|_| record.pod.is_none()) else { return record };
        let pods = self.kubelet.get_or_init(|| kubelet_pods(&self.root));
        match (id.and_then(|id| pods.get(id)), pods.get(pod_uid)) {
            (Some(pod), _) => Record { pod: Some(pod.clone()), ..record },
            (None, Some(pod)) => Record { unplaced_in: Some(pod.clone()), ..record },
            (None, None) => record,
        }
    }

    fn find_container(&mut self, id: &str, question: &Question) -> Option<Record> {
        if question.runtime.as_deref() == Some("lxc") {
            return self.proxmox(id);
        }
        let homes = || self.homes.get_or_init(|| homes(&self.root));
        let share = question.uid.and_then(|uid| homes().get(&uid)).map(|home| home.join(".local/share"));
        let mut docker_roots =
            self.docker_roots.iter().cloned().chain(share.as_ref().map(|share| share.join("docker")));
        let bundle = |root: &Root, folder: PathBuf| root.json(folder.join("config.json")).map(Bundle::record);
        let containerd = |record: Record| Record { runtime: record.runtime.or(Some("containerd")), ..record };
        let found = docker_roots.find_map(|data| docker(&self.root, &data, id, question)).or_else(|| {
            self.bundles.iter().find_map(|namespace| bundle(&self.root, namespace.join(id))).map(containerd)
        });
        if found.is_some() {
            return found;
        }
        let rootless = share.map(|share| self.storages_in(&share.join("containers/storage"))).unwrap_or_default();
        let records = self.storages.iter().chain(&rootless).flat_map(|storage| {
            [stored(&mut self.lists, &self.root, storage, id), bundle(&self.root, storage.join(id).join("userdata"))]
        });
        records.flatten().reduce(Record::or)
    }

    /// From the lists in a storage folder under any root.
    pub fn stored(&mut self, root: &Root, storage: &Path, id: &str) -> Option<Record> {
        stored(&mut self.lists, root, storage, id)
    }

    fn proxmox(&self, number: &str) -> Option<Record> {
        let config = self.root.text(format!("/etc/pve/local/lxc/{number}.conf"))?;
        let name = config.lines().find_map(|line| line.strip_prefix("hostname:"))?;
        Some(Record { name: Some(name.trim().to_owned()), ..Record::default() })
    }

    /// The id of a container that runc started and left.
    pub fn runc_id(&self, first_process: u32) -> Option<String> {
        #[derive(Deserialize)]
        struct State {
            id: String,
            init_process_pid: u32,
        }
        let read = || {
            let folders = self.children(Path::new("/run/runc"), |_| true).into_iter();
            let states = folders.filter_map(|folder| self.root.json::<State>(folder.join("state.json")));
            states.map(|state| (state.init_process_pid, state.id)).collect()
        };
        self.runc_ids.get_or_init(read).get(&first_process).cloned()
    }
}

pub fn docker(root: &Root, data_root: &Path, id: &str, question: &Question) -> Option<Record> {
    let config: Docker = root.json(data_root.join("containers").join(id).join("config.v2.json"))?;
    Some(config.record(question.pod_uid.is_some()))
}

fn stored(
    lists: &mut HashMap<(u64, u64), HashMap<String, Record>>,
    root: &Root,
    storage: &Path,
    id: &str,
) -> Option<Record> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Entry {
        Whole(Stored),
        Damaged(IgnoredAny),
    }
    let read = || {
        // Containers run with --rm are in the second list only.
        let files = ["containers.json", "volatile-containers.json"].into_iter();
        let entries = files.filter_map(|file| root.json::<Vec<Entry>>(storage.join(file))).flatten();
        let whole = entries.filter_map(|entry| if let Entry::Whole(stored) = entry { Some(stored) } else { None });
        whole.map(|stored| (stored.id.clone(), stored.record())).collect()
    };
    lists.entry(root.file_id(storage)?).or_insert_with(read).get(id).cloned()
}

/// Any kubelet names its log files after pods and containers, whatever the runtime.
fn kubelet_pods(root: &Root) -> HashMap<String, Pod> {
    let (files, folders) = (root.list("/var/log/containers"), root.list("/var/log/pods"));
    let containers = files.iter().filter_map(|file| Pod::of_log_file(file));
    let pods = folders.iter().filter_map(|folder| Pod::of_log_folder(folder));
    containers.chain(pods).map(|(id, pod)| (id.to_owned(), pod)).collect()
}

fn homes(root: &Root) -> HashMap<u32, PathBuf> {
    let home = |line: &str| {
        let mut fields = line.split(':');
        Some((fields.nth(2)?.parse().ok()?, PathBuf::from(fields.nth(2)?)))
    };
    root.text("/etc/passwd").unwrap_or_default().lines().filter_map(home).collect()
}
