//! The few fields that are read from runtimes' state files. The rest, which holds secrets, is never kept.

use serde::Deserialize;

use super::{label, short_id};
use crate::{Identity, Kind};

/// What a runtime knows of one container. Nothing here has been cleaned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub runtime: Option<&'static str>,
    pub name: Option<String>,
    pub image: Option<String>,
    pub group: Option<String>,
    pub pod: Option<Pod>,
    /// Its pod, where it is not known which of the pod's containers it is.
    pub unplaced_in: Option<Pod>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
    /// `None` for the pod's sandbox.
    pub container: Option<String>,
}

impl Record {
    /// Fills this record's gaps from another.
    pub fn or(self, other: Self) -> Self {
        Self {
            runtime: self.runtime.or(other.runtime),
            name: self.name.or(other.name),
            image: self.image.or(other.image),
            group: self.group.or(other.group),
            pod: self.pod.or(other.pod),
            unplaced_in: self.unplaced_in.or(other.unplaced_in),
        }
    }

    pub fn has_name(&self) -> bool {
        self.name.is_some() || self.pod.is_some()
    }

    /// Whether the container only holds its pod's namespaces open.
    pub fn is_pause(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.container.is_none())
            || self.runtime == Some("podman") && self.name.as_ref().is_some_and(|name| name.ends_with("-infra"))
    }

    pub fn apply(&self, identity: &mut Identity) {
        let text = |field: &Option<String>| field.as_deref().filter(|text| !text.is_empty()).map(label);
        let path_is_vague =
            matches!(identity.runtime.as_deref(), None | Some("unknown-cri" | "containerd" | "runc" | "crun"));
        if path_is_vague && self.runtime.is_some() {
            identity.runtime = self.runtime.map(str::to_owned);
        }
        identity.image = text(&self.image).or(identity.image.take());
        if identity.pod_uid.is_none() {
            identity.group = text(&self.group).or(identity.group.take());
        }
        if let Some(name) = text(&self.name) {
            identity.name = name;
        }
        if let Some(pod) = self.pod.as_ref().or(self.unplaced_in.as_ref()) {
            let pod_name = label(format!("{}/{}", pod.namespace, pod.name));
            identity.name = match &pod.container {
                Some(container) => label(format!("{pod_name}/{container}")),
                // Under gVisor or Kata the sandbox is the whole pod.
                None if identity.kind != Kind::Container => pod_name.clone(),
                None if self.pod.is_some() => format!("{pod_name}/pause"),
                None => identity.name.clone(),
            };
            identity.pod_uid = identity.pod_uid.take().or(text(&pod.uid));
            (identity.pod, identity.group) = (Some(pod_name.clone()), Some(pod_name));
        }
    }
}

/// Docker's labels and the OCI's annotations.
#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "com.docker.compose.project")]
    compose_project: Option<String>,
    #[serde(rename = "com.amazonaws.ecs.container-name")]
    ecs_container: Option<String>,
    #[serde(rename = "com.amazonaws.ecs.task-definition-family")]
    ecs_family: Option<String>,
    #[serde(rename = "com.amazonaws.ecs.task-arn")]
    ecs_task: Option<String>,
    #[serde(rename = "com.hashicorp.nomad.alloc_id")]
    nomad_allocation: Option<String>,
    #[serde(rename = "nerdctl/name")]
    nerdctl_name: Option<String>,
    #[serde(rename = "io.container.manager")]
    manager: Option<String>,
    #[serde(rename = "io.kubernetes.pod.name")]
    pod: Option<String>,
    #[serde(rename = "io.kubernetes.pod.namespace")]
    namespace: Option<String>,
    #[serde(rename = "io.kubernetes.pod.uid")]
    pod_uid: Option<String>,
    #[serde(rename = "io.kubernetes.container.name")]
    container: Option<String>,
    #[serde(rename = "io.kubernetes.cri-o.ImageName")]
    crio_image: Option<String>,
    #[serde(rename = "io.kubernetes.cri-o.SandboxID")]
    crio_sandbox: Option<String>,
    #[serde(rename = "io.kubernetes.cri.sandbox-name")]
    cri_pod: Option<String>,
    #[serde(rename = "io.kubernetes.cri.sandbox-namespace")]
    cri_namespace: Option<String>,
    #[serde(rename = "io.kubernetes.cri.sandbox-uid")]
    cri_pod_uid: Option<String>,
    #[serde(rename = "io.kubernetes.cri.container-name")]
    cri_container: Option<String>,
    #[serde(rename = "io.kubernetes.cri.image-name")]
    cri_image: Option<String>,
}

impl Labels {
    fn pod(&self) -> Option<Pod> {
        let either = |cri: &Option<String>, other: &Option<String>| cri.clone().or(other.clone());
        Some(Pod {
            namespace: either(&self.cri_namespace, &self.namespace)?,
            name: either(&self.cri_pod, &self.pod)?,
            uid: either(&self.cri_pod_uid, &self.pod_uid),
            container: either(&self.cri_container, &self.container).filter(|name| name != "POD"),
        })
    }

    fn group(&self) -> Option<String> {
        let task = self.ecs_task.as_ref().and_then(|arn| arn.rsplit('/').next()).map(|task| format!("task-{task}"));
        let allocation = self.nomad_allocation.as_ref().and_then(|id| id.get(..8)).map(|id| format!("alloc-{id}"));
        task.or(allocation).or(self.compose_project.clone())
    }
}

/// Docker's `config.v2.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Docker {
    name: String,
    #[serde(default)]
    config: DockerConfig,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerConfig {
    image: Option<String>,
    labels: Option<Labels>,
}

impl Docker {
    /// An image's labels become its containers', so they make a pod only of what a kubelet started.
    pub fn record(self, cgroup_is_a_pods: bool) -> Record {
        let labels = self.config.labels.unwrap_or_default();
        let name = self.name.trim_start_matches('/');
        let ecs = labels.ecs_family.as_ref().zip(labels.ecs_container.as_ref()).filter(|_| name.starts_with("ecs-"));
        Record {
            runtime: Some("docker"),
            name: Some(ecs.map_or(name.to_owned(), |(family, container)| format!("{family}/{container}"))),
            image: self.config.image,
            group: labels.group(),
            pod: labels.pod().filter(|_| cgroup_is_a_pods || name.starts_with("k8s_")),
            unplaced_in: None,
        }
    }
}

/// A bundle's `config.json`.
#[derive(Deserialize)]
pub struct Bundle {
    annotations: Option<Labels>,
    mounts: Option<Vec<Mount>>,
}

#[derive(Deserialize)]
struct Mount {
    source: Option<String>,
}

impl Bundle {
    /// Docker's folder for the container, wherever its data root is: the container's `/etc/hosts` comes from there.
    pub fn docker_root(&self, id: &str) -> Option<&str> {
        let folder = format!("/containers/{id}/");
        self.mounts.iter().flatten().find_map(|mount| Some(mount.source.as_ref()?.split_once(&folder)?.0))
    }

    pub fn record(self) -> Record {
        let labels = self.annotations.unwrap_or_default();
        if labels.manager.as_deref() == Some("libpod") {
            let pod = labels.crio_sandbox.map(|pod| format!("pod-{}", short_id(&pod)));
            return Record { runtime: Some("podman"), group: pod, ..Record::default() };
        }
        let marks = [(&labels.nerdctl_name, "nerdctl"), (&labels.cri_pod, "containerd"), (&labels.pod, "cri-o")];
        let runtime = marks.iter().find_map(|(mark, runtime)| mark.as_ref().and(Some(*runtime)));
        Record {
            runtime,
            pod: labels.pod(),
            group: labels.group(),
            name: labels.nerdctl_name,
            image: labels.cri_image.or(labels.crio_image),
            unplaced_in: None,
        }
    }
}

/// An entry of containers/storage's `containers.json`, which Podman and CRI-O share.
#[derive(Deserialize)]
pub struct Stored {
    pub id: String,
    names: Option<Vec<String>>,
    /// More JSON.
    metadata: Option<String>,
}

impl Stored {
    pub fn record(self) -> Record {
        #[derive(Deserialize)]
        struct Metadata {
            #[serde(rename = "image-name")]
            image: Option<String>,
        }
        let metadata = self.metadata.and_then(|text| serde_json::from_str::<Metadata>(&text).ok());
        let name = self.names.into_iter().flatten().next();
        Record { name, image: metadata.and_then(|metadata| metadata.image), ..Record::default() }
    }
}

impl Pod {
    /// From a kubelet's `POD_NAMESPACE_CONTAINER-ID.log`, with the id.
    pub fn of_log_file(name: &str) -> Option<(&str, Self)> {
        let (names, id) = name.strip_suffix(".log")?.rsplit_once('-')?;
        let [name, namespace, container] = three(names)?;
        Some((id, Self { namespace, name, uid: None, container: Some(container) }))
    }

    /// From a kubelet's `NAMESPACE_POD_UID`, with the uid.
    pub fn of_log_folder(folder: &str) -> Option<(&str, Self)> {
        let [namespace, name, _] = three(folder)?;
        Some((folder.rsplit_once('_')?.1, Self { namespace, name, uid: None, container: None }))
    }
}

fn three(names: &str) -> Option<[String; 3]> {
    Vec::from_iter(names.split('_').map(str::to_owned)).try_into().ok()
}
