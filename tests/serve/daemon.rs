//! A running `boxtop serve`, and the workload that makes it alert.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use boxtop_lab::*;
use tempfile::TempDir;

/// One busy thread under a quota of a twentieth of a core.
pub fn throttled(name: &str) -> (Process, Cgroup) {
    let cgroup = Cgroup::new(name);
    cgroup.set_quota(0.05);
    (cgroup.spawn(load("spin")), cgroup)
}

/// A rule that applies to this cgroup alone. `;` separates its lines.
pub fn rule(cgroup: &Cgroup, body: &str) -> String {
    format!("[[rule]]\nselect.cgroup = '{}'\n{}\n", cgroup.path(), body.replace("; ", "\n"))
}

pub struct RulesFile {
    pub path: PathBuf,
    pub folder: TempDir,
}

impl RulesFile {
    pub fn new(contents: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("rules.toml");
        fs::write(&path, contents).unwrap();
        Self { path, folder }
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = boxtop(arguments);
        command.arg("--rules").arg(&self.path).env("NO_PROXY", "127.0.0.1");
        command
    }
}

/// The status and body, or `None` if nothing listens.
pub fn get(url: &str, query: &[(&str, &str)]) -> Option<(u16, Vec<u8>)> {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(PATIENCE));
    let mut response = config.build().new_agent().get(url).query_pairs(query.iter().copied()).call().ok()?;
    Some((response.status().as_u16(), response.body_mut().with_config().read_to_vec().ok()?))
}

pub fn get_json(url: &str, query: &[(&str, &str)]) -> Option<Value> {
    serde_json::from_slice(&get(url, query)?.1).ok()
}

/// The value of the first series that holds all of `parts`.
pub fn series(metrics: &str, parts: &[&str]) -> Option<f64> {
    let line = metrics.lines().find(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)))?;
    line.rsplit(' ').next()?.parse().ok()
}

pub struct Daemon {
    pub process: Process,
    pub address: String,
    pub rules: RulesFile,
}

impl Daemon {
    pub const COMMAND: &str = "serve --listen 0 --interval 250ms --window 2s";

    pub fn start(rules: &str, arguments: &str) -> Self {
        let rules = RulesFile::new(rules);
        Self::watch(Process::spawn(rules.command(&format!("{} {arguments}", Self::COMMAND))), rules)
    }

    /// Returns once it is measuring.
    pub fn watch(mut process: Process, rules: RulesFile) -> Self {
        let address = wait_for("the daemon to listen", || {
            assert!(process.is_running(), "{}", process.stderr());
            Some(process.stderr().split_once("listening on http://")?.1.split_once(' ')?.0.to_owned())
        });
        let daemon = Self { process, address, rules };
        wait_until("the first sample", || daemon.get("/healthz", &[]).0 == 200);
        daemon
    }

    pub fn get(&self, path: &str, query: &[(&str, &str)]) -> (u16, Vec<u8>) {
        get(&format!("http://{}{path}", self.address), query).expect("an answer")
    }

    pub fn json(&self, path: &str, query: &[(&str, &str)]) -> Value {
        serde_json::from_slice(&self.get(path, query).1).unwrap()
    }

    pub fn metrics(&self) -> String {
        String::from_utf8(self.get("/metrics", &[]).1).unwrap()
    }

    pub fn series(&self, parts: &[&str]) -> Option<f64> {
        series(&self.metrics(), parts)
    }

    /// Waits until this much more time has been measured.
    pub fn measure(&self, seconds: f64) {
        let measured = || self.series(&["boxtop_measured_seconds_total"]).unwrap();
        let start = measured();
        wait_until("more samples", || measured() >= start + seconds);
    }

    /// The next alert on stdout.
    pub fn event(&mut self) -> Value {
        serde_json::from_str(&self.process.line()).unwrap()
    }

    pub fn reload(&mut self, rules: &str, answer: &str) {
        fs::write(&self.rules.path, rules).unwrap();
        self.process.signal(libc::SIGHUP);
        wait_until(answer, || self.process.stderr().contains(answer));
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("the daemon (running: {}) said:\n{}", self.process.is_running(), self.process.stderr());
        }
    }
}
