//! `boxtop ab` on real commands in real environments.

mod cleanup;
#[expect(dead_code, reason = "only starting an engine is needed here")]
#[path = "../containers/engine.rs"]
mod engine;
mod environments;
mod images;
mod method;
mod servers;

use std::path::Path;
use std::process::Command;

use boxtop_lab::*;

/// Enough to see that it works, where no verdict is wanted.
const BRIEFLY: &str = "--rounds 2 --warmup 0 --no-ledger";

/// `boxtop ab --json`, ready for more options or for [`Ab::script`].
fn ab(environments: &[&str], options: &str) -> Command {
    let mut command = boxtop(&format!("ab --json {options}"));
    command.args(environments.iter().flat_map(|environment| ["--under", environment]));
    command.env_remove("SUDO_UID").current_dir("/");
    command
}

trait Ab {
    /// Runs it on this shell script.
    fn script(&mut self, script: &str) -> Finished;
    /// Puts the folder's programs first.
    fn prefer(&mut self, folder: &Path) -> &mut Self;
}

impl Ab for Command {
    fn script(&mut self, script: &str) -> Finished {
        run(self.args(["--", "sh", "-c", script]))
    }

    fn prefer(&mut self, folder: &Path) -> &mut Self {
        self.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()))
    }
}

fn results(finished: &Finished) -> Vec<Value> {
    finished.json()["results"].as_array().unwrap().clone()
}

/// What a script printed in each environment, from a run that must succeed.
fn figures(command: &mut Command, script: &str) -> Vec<f64> {
    let finished = command.args(["--figure", r"=(\S+)"]).script(script).success();
    results(&finished).iter().map(|result| result["values"][0].as_f64().unwrap()).collect()
}

#[track_caller]
fn assert_refused(finished: &Finished, cause: &str) {
    assert_eq!((finished.status.code(), &*finished.stdout), (Some(2), ""), "{finished:?}");
    assert!(finished.stderr.contains(cause), "{finished:?}");
}
