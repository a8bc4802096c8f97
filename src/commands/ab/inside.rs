//! The helper: boxtop itself, run inside an environment. It starts and times the command from there, which is
//! what keeps the environment's start-up out of the run time.

use std::io;
use std::net::TcpStream;
use std::os::unix::fs::fchown;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use boxtop_probes::clock::monotonic_ns;
use boxtop_probes::isolation::{Launch, Started, adopt_orphans, end_descendants};
use rustix::process::{Pid, WaitOptions, wait};

use super::protocol::{Job, Reply, Request, View, status_of};
use crate::output::print_json;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
const CONNECT_LIMIT: Duration = Duration::from_secs(1);

/// Keeps a process from being started while the others are being ended.
static STARTING: Mutex<()> = Mutex::new(());

pub fn serve() -> Result<ExitCode> {
    adopt_orphans();
    let (sender, requests) = mpsc::channel::<Request>();
    std::thread::spawn(move || {
        for request in io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            let _ = sender.send(request);
        }
        leave()
    });
    let answer = || {
        print_json(&Reply::Ready(View::own()))?;
        requests.iter().try_for_each(|request| {
            print_json(&match request {
                Request::Connect(address) => {
                    Reply::Connected(TcpStream::connect_timeout(&address, CONNECT_LIMIT).is_ok())
                }
                Request::Run(job) => run(&job).unwrap_or_else(|error| Reply::Refused(format!("{error:#}"))),
            })
        })
    };
    // An answer fails only when boxtop has gone.
    let _: io::Result<()> = answer();
    leave()
}

fn leave() -> ! {
    let _nothing_starts = STARTING.lock();
    end_descendants(GRACE);
    std::process::exit(0)
}

fn run(job: &Job) -> Result<Reply> {
    let (program, arguments) = job.words.split_first().context("no command")?;
    let mut command = Command::new(program);
    if !job.in_image {
        command.env_clear();
    }
    // This process's stdout carries the replies, so all of the command's output goes the other way.
    let output = || if job.quiet { Stdio::null() } else { io::stderr().into() };
    command.args(arguments).envs(job.variables.iter().cloned()).stdin(Stdio::null()).stdout(output()).stderr(output());
    if let Some(user) = &job.user {
        // Only so that the command can reopen /dev/stdout.
        let _ = fchown(io::stderr(), Some(user.uid), None);
    }
    let launch = Launch {
        detached: true,
        mitigations: &job.mitigations,
        user: job.user.as_ref(),
        dies_with_parent: true,
        filters: &job.filters,
        ..Launch::default()
    };
    let asked_ns = monotonic_ns();
    let Started { child, at_ns } = {
        let _starting = STARTING.lock();
        launch.spawn(command)?
    };
    print_json(&Reply::Started { setup_ns: at_ns.saturating_sub(asked_ns), status: status_of(child.id()) })?;
    loop {
        // Orphans come here too.
        if let Some((pid, status)) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty()))?
            && pid == Pid::from_child(&child)
        {
            let run_ns = monotonic_ns() - at_ns;
            end_descendants(GRACE);
            return Ok(Reply::Exited { run_ns, wait_status: status.as_raw() });
        }
    }
}
