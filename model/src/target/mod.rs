//! What a user names on the command line, and the workload that it stands for.

mod groups;
mod resolve;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

pub use groups::Group;

use crate::text::clean;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A name, a key, a pod, a unit, a group or the start of an id.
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
    #[error("`{target}` matches several workloads; name one of: {}", some_of(.candidates))]
    Ambiguous { target: String, candidates: Vec<String> },
}

fn hint(near: &[String]) -> String {
    match near {
        [] => "`boxtop export --count 1` lists them all".to_owned(),
        _ => format!("did you mean {}?", near.join(", ")),
    }
}

fn some_of(candidates: &[String]) -> String {
    const LISTED: usize = 10;
    match candidates.split_at_checked(LISTED) {
        Some((listed, rest)) if !rest.is_empty() => format!("{} and {} more", listed.join(", "), rest.len()),
        _ => candidates.join(", "),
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
