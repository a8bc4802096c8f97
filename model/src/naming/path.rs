//! Reads a cgroup's path from the root down. The innermost container, or else the innermost unit, is the workload.

use super::forms::{Boxed, Place, unescape};
use super::{label, short_id};
use crate::text::clean;
use crate::{Identity, Kind, Role};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// With no key. Its cgroup is the path that was read, or one above it.
    pub identity: Identity,
    /// Components in the identity's cgroup.
    pub depth: usize,
    /// An outside role means that the path only serves the workload with the identity's id.
    pub role: Role,
    /// Components in the cgroup of the container that this one runs in.
    pub outer_depth: Option<usize>,
}

/// What the components so far say about those below them.
#[derive(Default)]
struct Surroundings {
    pod_uid: Option<String>,
    /// A Podman pod, an ECS task or an outer container.
    group: Option<String>,
    slice: Option<String>,
    under_ecs: bool,
}

impl Reading {
    pub fn of(path: &str) -> Self {
        let components: Vec<_> = path.split('/').filter(|component| !component.is_empty()).collect();
        let at = |index: usize| components.get(index).copied().unwrap_or_default();
        let mut around = Surroundings::default();
        let mut found = None::<Self>;
        for index in 0..components.len() {
            let place =
                Place { parent: at(index.wrapping_sub(1)), name: at(index), child: at(index + 1), depth: index + 1 };
            around.enter(place);
            if let Some(inner) = around.read(place, found.as_ref()) {
                if inner.identity.is_boxed() {
                    around = Surroundings { group: Some(inner.identity.name.clone()), ..Surroundings::default() };
                }
                found = Some(inner);
            }
            if found.as_ref().is_some_and(|found| found.identity.kind == Kind::Vm || found.role.is_outside()) {
                break;
            }
        }
        let mut reading = found.unwrap_or_else(|| around.unowned(&components));
        reading.settle(at(reading.depth));
        reading.identity.cgroup = clean(format!("/{}", components[..reading.depth].join("/")));
        if reading.identity.name.is_empty() {
            reading.identity.name = label(&reading.identity.cgroup);
        }
        reading
    }

    /// Some runtimes divide a workload's cgroup in two.
    fn settle(&mut self, child: &str) {
        let identity = &mut self.identity;
        match (identity.runtime.as_deref(), child) {
            (Some("nspawn"), "payload") => self.depth += 1,
            (Some("nspawn"), "supervisor") => (self.depth, self.role) = (self.depth + 1, Role::Monitor),
            (_, "sandbox" | "overhead") if identity.pod_uid.is_some() && identity.id.is_some() => {
                (identity.kind, identity.runtime) = (Kind::Vm, Some("kata".to_owned()));
                if child == "overhead" {
                    (self.depth, self.role) = (self.depth + 1, Role::Monitor);
                }
            }
            _ => {}
        }
    }
}

impl Surroundings {
    fn enter(&mut self, place: Place) {
        self.pod_uid = place.pod_uid().or(self.pod_uid.take());
        if let Some(pod) = place.podman_pod() {
            self.group = Some(format!("pod-{}", short_id(pod)));
        } else if let Some(task) = place.ecs_task(self.under_ecs) {
            self.group = Some(format!("task-{task}"));
        }
        self.under_ecs |= place.name == "ecs";
        if let Some(slice) = place.name.strip_suffix(".slice") {
            // Every user has the same slices, and every template unit has one to itself.
            let is_a_users = self.slice.as_ref().is_some_and(|slice| slice.starts_with("user-"));
            let template = place.child.split_once('@').map(|(template, _)| template);
            if !is_a_users && !template.is_some_and(|template| unescape(slice).ends_with(&format!("-{template}"))) {
                self.slice = Some(label(place.name));
            }
        }
    }

    /// A workload that starts at this component, inside `outer`.
    fn read(&self, place: Place, outer: Option<&Reading>) -> Option<Reading> {
        let container = outer.filter(|outer| outer.identity.is_boxed());
        let own_unit = place.unit().map(|_| label(place.name));
        if let Some(boxed) = place.boxed() {
            // Without a cgroup namespace, an init inside a container repeats the container's path.
            if container.is_some_and(|outer| outer.identity.id.as_ref() == Some(&boxed.id)) {
                return None;
            }
            let quadlet = place.name.starts_with("libpod-payload-").then(|| label(place.parent));
            let mut reading = self.boxed(place, boxed, own_unit.or(quadlet.filter(|unit| unit.ends_with(".service"))));
            reading.outer_depth = container.map(|outer| outer.depth);
            return Some(reading);
        }
        if container.is_some() {
            return None;
        }
        if let Some(application) = place.application() {
            return Some(self.boxed(place, application, own_unit));
        }
        let identity = if let Some(kind) = place.unit() {
            // A user's systemd is known by the unit that holds it.
            let is_manager = place.name == "init.scope" && place.parent.ends_with(".service");
            let (kind, unit) = if is_manager { (Kind::Service, place.parent) } else { (kind, place.name) };
            Identity { name: label(unescape(unit)), kind, unit: Some(label(unit)), ..self.identity(Some("systemd")) }
        } else if outer.is_some() && (place.name.starts_with("kubepods") || place.pod_uid().is_some()) {
            // A kubelet's tree inside its own unit is no part of that unit.
            self.holder(place.name)
        } else {
            return None;
        };
        Some(Reading { identity, depth: place.depth, ..Reading::default() })
    }

    fn boxed(&self, place: Place, boxed: Boxed, unit: Option<String>) -> Reading {
        let Boxed { kind, runtime, id, name, role } = boxed;
        let implied = if self.pod_uid.is_some() { Some("unknown-cri") } else { self.under_ecs.then_some("ecs") };
        let mut identity = Identity { name, kind, unit, ..self.identity(runtime.or(implied)) };
        if runtime == Some("nomad") {
            identity.group = id.get(..8).map(|allocation| format!("alloc-{allocation}"));
        }
        identity.id = Some(id);
        Reading { identity, depth: place.depth, role, outer_depth: None }
    }

    fn identity(&self, runtime: Option<&str>) -> Identity {
        let pod = self.pod_uid.as_ref().map(|uid| format!("pod-{}", &uid[..8]));
        Identity {
            runtime: runtime.map(str::to_owned),
            pod_uid: self.pod_uid.clone(),
            group: pod.or(self.group.clone()).or(self.slice.clone()),
            ..Identity::default()
        }
    }

    fn unowned(&self, components: &[&str]) -> Reading {
        let identity = self.holder(components.last().copied().unwrap_or_default());
        Reading { identity, depth: components.len(), ..Reading::default() }
    }

    /// A cgroup that is no container and no unit: a pod, a slice, or one with only a path.
    fn holder(&self, name: &str) -> Identity {
        let is_pod = Place { parent: "", name, child: "", depth: 0 }.pod_uid().is_some();
        let is_slice = name.ends_with(".slice");
        let runtime =
            if is_pod || name.contains("kubepods") { Some("kubernetes") } else { is_slice.then_some("systemd") };
        let mut identity = self.identity(runtime);
        if is_pod {
            identity.name = identity.group.clone().unwrap_or_default();
        } else if is_slice {
            (identity.name, identity.unit) = (label(unescape(name)), Some(label(name)));
        }
        identity
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Spells out the stand-ins of `paths.txt`.
    fn expand(text: &str) -> String {
        let uid = "0a1b2c3d-1111-4222-8333-444455556666";
        let long = |digits: &str| digits.repeat(32);
        let stand_ins = [
            ("{A}", long("a1")),
            ("{B}", long("b2")),
            ("{a}", long("a1")[..12].to_owned()),
            ("{b}", long("b2")[..12].to_owned()),
            ("{U}", uid.to_owned()),
            ("{U_}", uid.replace('-', "_")),
            ("{H}", "c3".repeat(16)),
        ];
        stand_ins.iter().fold(text.to_owned(), |text, (stand_in, value)| text.replace(stand_in, value))
    }

    fn describe(reading: &Reading) -> String {
        let Identity { name, kind, runtime, id, pod_uid, group, .. } = &reading.identity;
        let role = if reading.role.is_outside() { "monitor".to_owned() } else { kind.to_string() };
        let [runtime, id, pod_uid, group] = [runtime, id, pod_uid, group].map(|field| field.as_deref().unwrap_or("-"));
        format!("{role} {runtime} {name} {id} {pod_uid} {group}")
    }

    #[test]
    fn every_form_is_read() {
        let lines = include_str!("paths.txt").lines().filter(|line| line.starts_with('/'));
        let mut wrong = Vec::new();
        for line in lines.map(expand) {
            let (marked, expected) = line.split_once(' ').unwrap();
            let reading = Reading::of(&marked.replace('|', ""));
            if describe(&reading) != expected.trim() || Some(&*reading.identity.cgroup) != marked.split('|').next() {
                wrong.push(format!("{line}\n  read as {} in {}", describe(&reading), reading.identity.cgroup));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    #[test]
    fn units_and_outer_containers_are_kept() {
        let unit = |path| Reading::of(&expand(path)).identity.unit;
        assert_eq!(unit("/system.slice/web.service/libpod-payload-{A}").unwrap(), "web.service");
        assert_eq!(unit("/system.slice/containerd.service/system.slice:cri-containerd:{A}"), None);
        assert_eq!(Reading::of(&expand("/lxc/7/ns/docker/{A}")).outer_depth, Some(2));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn any_path_gives_a_safe_name_and_a_cgroup_above_it(
            path in r"(/(machine-|snap\.|lxc\.payload\.|kata_|pod|runc-|a\.slice:|nomad|[0-9é]{35})?(\\x1b|\\x|é|-|\.|\x1b|qemu|7){0,6}(\.scope|\.service|\.slice)?){0,5}"
        ) {
            let identity = Reading::of(&path).identity;
            prop_assert!(!identity.name.is_empty() && !identity.name.contains('\x1b'));
            let path = clean(format!("/{path}"));
            prop_assert!(std::path::Path::new(&path).starts_with(&identity.cgroup));
        }
    }
}
