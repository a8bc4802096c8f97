//! The cgroup trees that this host has mounted.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use aya::test_helpers::Cgroup;

pub static V2: LazyLock<Option<Cgroup<'static>>> = LazyLock::new(|| Cgroup::root().ok());

/// Each v1 mount and its options, which name its controllers.
static V1: LazyLock<Vec<(PathBuf, String)>> = LazyLock::new(|| {
    let mounts = fs::read_to_string("/proc/self/mounts").expect("read the mount table");
    let lines = mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    lines.filter(|fields| fields[2] == "cgroup").map(|fields| (fields[1].into(), fields[3].to_owned())).collect()
});

pub fn v2() -> Option<&'static Path> {
    match V2.as_ref()? {
        Cgroup::Root(path) => Some(path),
        Cgroup::Child(_) => None,
    }
}

pub fn v1(controller: &str) -> Option<&'static Path> {
    V1.iter().find(|(_, options)| options.split(',').any(|option| option == controller)).map(|(path, _)| &**path)
}

pub fn all() -> impl Iterator<Item = &'static Path> {
    V1.iter().map(|(path, _)| &**path).chain(v2())
}
