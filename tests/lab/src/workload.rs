//! Where the programs that tests run are.

use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const PROGRAMS: &str = env!("OUT_DIR");

/// The static program built from `workloads/NAME.c`.
#[track_caller]
pub fn workload(name: &str) -> PathBuf {
    let path = Path::new(PROGRAMS).join(name);
    assert!(path.is_file(), "there is no workloads/{name}.c");
    path
}

/// `workloads/load.c` with these space-separated arguments.
pub fn load(arguments: &str) -> Command {
    let mut command = Command::new(workload("load"));
    command.args(arguments.split_whitespace());
    command
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is tests/lab")
}

/// The folder in which `scripts/guest-fetch` keeps a package; it downloads it the first time.
pub fn fetch(name: &str) -> PathBuf {
    let output = Command::new(repository().join("scripts/guest-fetch")).arg(name).output().expect("run guest-fetch");
    assert!(output.status.success(), "cannot fetch {name}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}
