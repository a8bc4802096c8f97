//! One run of the command in one environment, or of a client against it.

use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use boxtop_model::experiment::{Failure, Run};
use boxtop_model::text::{clean, truncate};
use boxtop_probes::isolation::{Accounts, Link};

use super::args::Network;
use super::plan::Plan;
use super::protocol::Job;
use super::session::{Exit, Session, within};
use super::task::Task;
use super::{verify, wrapper};

const SHOWN_LINES: usize = 20;
const SHOWN_COLUMNS: usize = 400;
const POLL: Duration = Duration::from_millis(20);

/// An environment that is up, and with a server, a client's place beside it.
pub struct Trial<'a> {
    task: &'a Task,
    plan: &'a Plan,
    // Dropped in this order.
    client: Option<Session>,
    inside: Session,
    link: Option<Link>,
    startup: Duration,
    /// Included in the time of each run of a wrapped command.
    wrapper_startup: Duration,
}

impl<'a> Trial<'a> {
    fn launch(task: &'a Task, plan: &'a Plan) -> Result<Self> {
        let link = task.network.is_some_and(Network::is_veth).then(Link::new).transpose()?;
        // To run its own network stack, runsc is told of the namespace and stays outside it.
        let own_stack = plan.environment.is_gvisor() && task.network == Some(Network::Veth);
        let network = link.as_ref().filter(|_| !own_stack).map(|link| &link.server);
        let inside = Session::launch(task, plan, link.as_ref(), network)?;
        Ok(Self { task, plan, client: None, inside, link, startup: Duration::ZERO, wrapper_startup: Duration::ZERO })
    }

    /// Does `work` in a new environment, which it then removes. Gives what the measured command printed, too.
    pub async fn with<T>(
        task: &'a Task,
        plan: &'a Plan,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, String), Failure> {
        let mut trial = Self::launch(task, plan).map_err(|error| failure(error, &[]))?;
        let mut result = async {
            trial.inside.ready().await?;
            work(&mut trial).await
        }
        .await;
        if trial.accounts().is_some_and(Accounts::ran_out_of_memory) {
            result = result.map_err(|error| error.context("it ran out of memory"));
        }
        let client = trial.client.as_mut().map(Session::close);
        let inside = trial.inside.close();
        match (result, client) {
            (Ok(value), client) => Ok((value, client.unwrap_or(inside))),
            (Err(error), Some(client)) => Err(failure(error, &[("server: ", &inside), ("client: ", &client)])),
            (Err(error), None) => Err(failure(error, &[("", &inside)])),
        }
    }

    pub fn accounts(&self) -> Option<&Accounts> {
        self.inside.accounts.as_ref()
    }

    /// Gets as far as the measured run: a server is started and ready.
    pub async fn prepare(&mut self) -> Result<()> {
        let (task, plan) = (self.task, self.plan);
        if !plan.environment.wrapper.is_empty() {
            let startup = wrapper::startup(plan, &mut self.inside, true);
            self.wrapper_startup = within(task.timeout, "the wrapper did not run `true`", startup).await??;
        }
        let Some(client) = &task.client else { return Ok(()) };
        let network = self.link.as_ref().map(|link| &link.client);
        self.client.insert(Session::launch(task, &Plan::default(), None, network)?).ready().await?;
        if let (Some(check), Some(client)) = (&task.ready, &mut self.client) {
            let early =
                within(task.timeout, "the readiness check did not end", is_ready(task, client, check)).await??;
            ensure!(!early, "--ready succeeds before the server has started, so something else would be measured");
        }
        self.start(plan.wrapped(plan.job.words.clone())?).await?;
        let check = task.ready.as_ref().unwrap_or(client);
        let until_ready = async |client: &mut Session| {
            while !is_ready(task, client, check).await? {
                tokio::time::sleep(POLL).await;
            }
            Ok(())
        };
        let late = if task.ready.is_some() { "the server was not ready" } else { "the client did not once succeed" };
        self.beside_server(late, until_ready).await
    }

    /// Runs the command, or the client, once.
    pub async fn run(&mut self) -> Result<Duration> {
        let task = self.task;
        if let Some(client) = &task.client {
            let run = async |session: &mut Session| session.run(shell(task, client)).await;
            return succeeded("the client", self.beside_server("the client did not end", run).await?);
        }
        self.start(wrapper::job(self.plan, self.plan.job.words.clone())?).await?;
        let time = succeeded("it", within(task.timeout, "it hung: it did not end", self.inside.exit()).await??)?;
        // Noise in a wrapper's start-up can exceed a short run, and a ratio needs a time above zero.
        Ok(time.saturating_sub(self.wrapper_startup).max(time / 100))
    }

    async fn start(&mut self, job: Job) -> Result<Vec<String>> {
        let start = self.inside.start(job).await?;
        self.startup = self.inside.startup + start.setup + self.wrapper_startup;
        verify::isolation(self.task, self.plan, &self.inside, &start.status)
    }

    async fn beside_server<T>(&mut self, late: &str, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let Some(client) = &mut self.client else { bail!("there is no client") };
        tokio::select! {
            biased;
            exit = self.inside.exit() => bail!("the server ended with {}; it must stay in the foreground", exit?.status),
            result = within(self.task.timeout, late, work(client)) => result?,
        }
    }
}

/// Tries the environment without the command. Gives what was verified, and whether its wrapper hides failures.
pub async fn rehearse(task: &Task, plan: &Plan) -> Result<(Vec<String>, bool), Failure> {
    let rehearsal = async |trial: &mut Trial| {
        // The one program that is in every environment. How it ends does not matter.
        let words = vec!["/proc/self/exe".into(), "--version".into()];
        let verified = trial.start(Job { words, quiet: true, ..plan.job.clone() }).await?;
        let rest = async {
            trial.inside.exit().await?;
            if plan.environment.wrapper.is_empty() {
                return Ok(false);
            }
            wrapper::startup(plan, &mut trial.inside, false).await?;
            wrapper::hides_status(plan, &mut trial.inside).await
        };
        Ok((verified, within(task.timeout, "it did not run `true`", rest).await??))
    };
    let (found, output) = Trial::with(task, plan, rehearsal).await?;
    wrapper::own_output(plan, &output).map_err(|error| failure(error, &[("", &output)]))?;
    Ok(found)
}

pub async fn measure(task: &Task, plan: &Plan) -> Result<Run, Failure> {
    let timed = async |trial: &mut Trial| {
        trial.prepare().await?;
        let accounts = trial.accounts().cloned();
        let (unkept, mut highest) = (accounts.as_ref().filter(|accounts| accounts.memory_peak().is_none()), None);
        let run_s = tokio::select! {
            time = trial.run() => time?.as_secs_f64(),
            () = watch_memory(unkept, &mut highest) => unreachable!("it watches for ever"),
        };
        let memory_bytes = accounts.as_ref().and_then(Accounts::memory_peak).or(highest);
        let startup_s = trial.startup.as_secs_f64();
        Ok(Run { startup_s, run_s, figure: None, memory_bytes, memory_is_sampled: highest.is_some() })
    };
    let (run, output) = Trial::with(task, plan, timed).await?;
    let own = if task.client.is_some() { Ok(&*output) } else { wrapper::own_output(plan, &output) };
    let figure = own.and_then(|own| task.figure.as_ref().map(|pattern| pattern.read(own)).transpose());
    Ok(Run { figure: figure.map_err(|error| failure(error, &[("", &output)]))?, ..run })
}

/// For a kernel that keeps no peak.
async fn watch_memory(accounts: Option<&Accounts>, highest: &mut Option<u64>) {
    let Some(accounts) = accounts else { return std::future::pending().await };
    loop {
        *highest = accounts.memory_now().max(*highest);
        tokio::time::sleep(POLL).await;
    }
}

fn shell(task: &Task, script: &str) -> Job {
    Job { words: ["/bin/sh", "-c", script].map(Into::into).into(), ..task.job(false) }
}

async fn is_ready(task: &Task, client: &mut Session, check: &str) -> Result<bool> {
    match check.parse() {
        Ok(port) => client.connects(SocketAddr::from((task.server_address(), port))).await,
        Err(_) => {
            let status = client.run(Job { quiet: true, ..shell(task, check) }).await?.status;
            // The shell's codes for a program that cannot be run, which no wait will cure.
            ensure!(!matches!(status.code(), Some(126 | 127)), "the shell cannot run `{check}`: is it installed?");
            Ok(status.success())
        }
    }
}

fn succeeded(who: &str, Exit { time, status }: Exit) -> Result<Duration> {
    let hint = if status.signal() == Some(libc::SIGSYS) { ", which a seccomp filter sends" } else { "" };
    ensure!(status.success(), "{who} ended with {status}{hint}");
    Ok(time)
}

fn failure(error: anyhow::Error, outputs: &[(&str, &str)]) -> Failure {
    let last_lines = |(label, output): &(&str, &str)| {
        let lines = output.rsplit(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(SHOWN_LINES);
        let shown = |line: &str| format!("{label}{}", truncate(&clean(line.replace('\t', "    ")), SHOWN_COLUMNS));
        lines.map(shown).collect::<Vec<_>>().into_iter().rev()
    };
    Failure { reason: clean(format!("{error:#}")), output: outputs.iter().flat_map(last_lines).collect() }
}
