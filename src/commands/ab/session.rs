//! One life of an environment, with the helper inside it. Dropping a session leaves nothing of it.

use std::collections::VecDeque;
use std::io::Read;
use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use boxtop_model::experiment::environment::Sandbox;
use boxtop_probes::clock::monotonic_ns;
use boxtop_probes::isolation::{Accounts, Cgroup, Launch, Link, Namespace, ReadOnlyRoot, Started};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout};

use super::plan::Plan;
use super::protocol::{Job, Reply, Request, View};
use super::sandbox::{Container, Site};
use super::task::Task;

/// The end of a command's output that is kept.
const KEPT_OUTPUT: usize = 4 << 20;
const START_LIMIT: Duration = Duration::from_secs(120);
/// For a runtime to tidy up by itself before it is killed.
const EXIT_LIMIT: Duration = Duration::from_secs(10);

pub struct Session {
    requests: Option<ChildStdin>,
    replies: Lines<BufReader<ChildStdout>>,
    launcher: Child,
    launched_ns: u64,
    output: Arc<Mutex<VecDeque<u8>>>,
    reader: JoinHandle<()>,
    container: Option<Container>,
    /// From launch until the helper ran.
    pub startup: Duration,
    pub view: View,
    /// Of the cgroup that holds the command.
    pub accounts: Option<Accounts>,
    /// Innermost first, which is the order of removal.
    pub cgroups: Vec<Cgroup>,
    _folder: TempDir,
}

pub struct Start {
    pub setup: Duration,
    /// The command's `/proc/PID/status`.
    pub status: String,
}

pub struct Exit {
    pub time: Duration,
    pub status: ExitStatus,
}

impl Session {
    /// Call [`Self::ready`] next.
    pub fn launch(task: &Task, plan: &Plan, link: Option<&Link>, network: Option<&Namespace>) -> Result<Self> {
        let environment = &plan.environment;
        let folder = TempDir::with_prefix_in("run-", task.scratch.path())?;
        let mut cgroups = Vec::new();
        if let (Ok(parent), None) = (&task.cgroups, environment.image()) {
            let cgroup = parent.child(&folder.path().file_name().unwrap_or_default().to_string_lossy())?;
            environment.cpus.map_or(Ok(()), |cores| cgroup.limit_cpus(cores))?;
            environment.memory_bytes.map_or(Ok(()), |bytes| cgroup.limit_memory(bytes))?;
            // runc wants an empty cgroup for the container, so it stays in one beside it.
            if environment.sandbox == Some(Sandbox::Runc) {
                cgroups.extend([cgroup.child("container")?, cgroup.child("runtime")?]);
            }
            cgroups.push(cgroup);
        }
        let cgroup = cgroups.first().map(Cgroup::path).unwrap_or_default();
        let site = Site { task, plan, folder: folder.path(), cgroup, link };
        let (mut command, container) = site.command()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let root = site.root().exists().then(|| ReadOnlyRoot::at(&site.root())).transpose()?;
        let launch = Launch {
            detached: true,
            cgroup: cgroups.get(1).or(cgroups.first()),
            network,
            root: root.as_ref(),
            mitigations: &plan.outer_mitigations,
            ..Launch::default()
        };
        let Started { mut child, at_ns } = launch.spawn(command)?;
        let (Some(requests), Some(replies), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are pipes")
        };
        let output = Arc::default();
        Ok(Self {
            requests: Some(ChildStdin::from_std(requests)?),
            replies: BufReader::new(ChildStdout::from_std(replies)?).lines(),
            launcher: child,
            launched_ns: at_ns,
            reader: keep_end(errors, Arc::clone(&output)),
            output,
            container,
            startup: Duration::ZERO,
            view: View::default(),
            accounts: cgroups.first().map(Cgroup::accounts),
            cgroups,
            _folder: folder,
        })
    }

    pub async fn ready(&mut self) -> Result<()> {
        let reply = within(START_LIMIT, "the environment did not start", self.reply()).await?;
        let Ok(Reply::Ready(view)) = reply else { bail!("the environment did not start") };
        self.startup = Duration::from_nanos(monotonic_ns() - self.launched_ns);
        self.view = view;
        if let Some(container) = &self.container {
            // An engine in a VM of its own gives a pid that means nothing here.
            let pid = within(START_LIMIT, "the engine did not answer", container.pid()).await??;
            self.accounts = Accounts::of_process(pid).ok().filter(|accounts| accounts.path != "/");
        }
        Ok(())
    }

    pub async fn start(&mut self, job: Job) -> Result<Start> {
        match self.ask(&Request::Run(job)).await? {
            Reply::Started { setup_ns, status } => Ok(Start { setup: Duration::from_nanos(setup_ns), status }),
            reply => Err(unexpected(reply)),
        }
    }

    /// Safe to cancel.
    pub async fn exit(&mut self) -> Result<Exit> {
        match self.reply().await? {
            Reply::Exited { run_ns, wait_status } => {
                Ok(Exit { time: Duration::from_nanos(run_ns), status: ExitStatus::from_raw(wait_status) })
            }
            reply => Err(unexpected(reply)),
        }
    }

    pub async fn run(&mut self, job: Job) -> Result<Exit> {
        self.start(job).await?;
        self.exit().await
    }

    pub async fn connects(&mut self, address: SocketAddr) -> Result<bool> {
        Ok(matches!(self.ask(&Request::Connect(address)).await?, Reply::Connected(true)))
    }

    async fn ask(&mut self, request: &Request) -> Result<Reply> {
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        // If the helper has gone, the missing reply says so.
        let _ = self.requests.as_mut().context("the session is closed")?.write_all(&line).await;
        within(START_LIMIT, "the environment did not answer", self.reply()).await?
    }

    async fn reply(&mut self) -> Result<Reply> {
        loop {
            let line = self.replies.next_line().await?.context("the environment ended before the command did")?;
            // A runtime may print lines of its own.
            if let Ok(reply) = serde_json::from_str(&line) {
                return Ok(reply);
            }
        }
    }

    /// Ends the environment, and gives what was printed in it.
    pub fn close(&mut self) -> String {
        if self.requests.take().is_some() {
            let tidy = finish(&mut self.launcher);
            if let Some(container) = self.container.as_ref().filter(|_| !tidy)
                && let Ok(mut removal) = (Launch { detached: true, ..Launch::default() }).spawn(container.removal())
            {
                finish(&mut removal.child);
            }
            self.cgroups.clear();
            wait_until(Duration::from_secs(1), || self.reader.is_finished());
        }
        String::from_utf8_lossy(self.output.lock().unwrap_or_else(PoisonError::into_inner).make_contiguous())
            .into_owned()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}

pub async fn within<T>(limit: Duration, failure: &str, work: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| anyhow!("{failure} within {limit:?}"))
}

fn unexpected(reply: Reply) -> anyhow::Error {
    if let Reply::Refused(reason) = reply { anyhow!(reason) } else { anyhow!("the helper answered out of turn") }
}

/// Whether it ended well, and by itself.
fn finish(child: &mut Child) -> bool {
    if !wait_until(EXIT_LIMIT, || !matches!(child.try_wait(), Ok(None))) {
        let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
    }
    child.wait().is_ok_and(|status| status.success())
}

/// Blocks, so that it can be used while dropping.
fn wait_until(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > limit {
            return false;
        }
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(10)));
    }
    true
}

fn keep_end(mut pipe: impl Read + Send + 'static, kept: Arc<Mutex<VecDeque<u8>>>) -> JoinHandle<()> {
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
            let excess = (kept.len() + length).saturating_sub(KEPT_OUTPUT);
            kept.drain(..excess);
            kept.extend(&buffer[..length]);
        }
    })
}
