//! What a user names on the command line, and the workload that it stands for.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use crate::text::{clean, nearest};
use crate::{Identity, Report, Workload};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A name, a key, a pod, a unit or the start of an id.
    Name(String),
    /// A cgroup with all below it.
    Cgroup(String),
    /// A process and its descendants.
    Pid(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error("`{0}` is no target: give a name, an id prefix, `cgroup:/path` or `pid:N`")]
    Malformed(String),
    #[error("no workload matches `{target}`; {}", hint(.near))]
    Unknown { target: String, near: Vec<String> },
    #[error("`{target}` matches several workloads; name one of: {}", .candidates.join(", "))]
    Ambiguous { target: String, candidates: Vec<String> },
}

fn hint(near: &[String]) -> String {
    match near {
        [] => "`boxtop export --count 1` lists them all".to_owned(),
        _ => format!("did you mean {}?", near.join(", ")),
    }
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        let text = clean(text);
        match text.split_once(':') {
            Some(("cgroup", path)) => Ok(Self::Cgroup(format!("/{}", path.trim_matches('/')))),
            Some(("pid", pid)) => {
                pid.parse().ok().filter(|pid| *pid > 0).map(Self::Pid).ok_or(TargetError::Malformed(text))
            }
            _ if text.is_empty() => Err(TargetError::Malformed(text)),
            _ => Ok(Self::Name(text)),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Cgroup(path) => write!(f, "cgroup:{path}"),
            Self::Pid(pid) => write!(f, "pid:{pid}"),
        }
    }
}

impl Target {
    pub fn resolve(&self, report: &Report) -> Result<Workload, TargetError> {
        let matching = |wanted: &dyn Fn(&Identity) -> bool| {
            report.workloads.iter().filter(|row| wanted(&row.identity)).collect::<Vec<_>>()
        };
        let found = match self {
            Self::Cgroup(path) => return subtree(report, path).ok_or_else(|| self.unknown(report)),
            Self::Pid(pid) => matching(&|identity| identity.pid == Some(*pid)),
            Self::Name(name) => matching(&|identity| {
                identity.name == *name
                    || identity.key == *name
                    || identity.id.as_ref().is_some_and(|id| id.starts_with(name))
            }),
        };
        match found[..] {
            [] => Err(self.unknown(report)),
            [workload] => Ok(workload.clone()),
            _ => Err(TargetError::Ambiguous {
                target: self.to_string(),
                candidates: found.iter().map(|row| row.identity.key.clone()).collect(),
            }),
        }
    }

    fn unknown(&self, report: &Report) -> TargetError {
        let target = self.to_string();
        let names = report.workloads.iter().map(|row| &*row.identity.name);
        TargetError::Unknown { near: nearest(&target, names).into_iter().map(str::to_owned).collect(), target }
    }
}

fn subtree(report: &Report, path: &str) -> Option<Workload> {
    let inside: Vec<_> =
        report.span.roster.iter().filter(|(_, part)| Path::new(&part.cgroup).starts_with(path)).collect();
    let first = &inside.first()?.1.identity;
    let identity = if first.cgroup == path && inside.iter().all(|(_, part)| part.identity.key == first.key) {
        first.clone()
    } else {
        Arc::new(Identity {
            key: format!("cgroup:{path}"),
            name: path.to_owned(),
            cgroup: path.to_owned(),
            ..Identity::default()
        })
    };
    Some(report.fold(identity, inside.iter().map(|(id, _)| **id)))
}
