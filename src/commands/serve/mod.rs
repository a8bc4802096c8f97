//! `boxtop serve`: the daemon. Its loop only ever waits for a sample or a signal.

mod counters;
mod exposition;
mod http;
mod queue;
mod receivers;
mod state;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use boxtop_model::Control;
use boxtop_probes::Options;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use self::receivers::{ReceiverArgs, Receivers};
use self::state::{Shared, State};
use super::check::{RulesArgs, baselines};
use crate::live::{Live, LiveArgs};
use crate::recording::{Recorder, RetentionArgs};
use crate::signals::Ending;
use crate::units;

const LONGEST_DEFAULT_WINDOW: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
#[command(after_help = "Endpoints: /metrics, /report, /alerts, /profile, /healthz. SIGHUP reloads the rules.")]
pub struct Args {
    /// A port on loopback, or ADDRESS:PORT. The endpoints have no authentication
    #[arg(long, default_value = "127.0.0.1:9849", value_parser = address, value_name = "ADDR")]
    listen: SocketAddr,
    #[command(flatten)]
    rules: RulesArgs,
    /// The trailing span that rules, gauges and /report cover [default: ten intervals, at most 10s]
    #[arg(long, value_parser = units::duration, value_name = "TIME")]
    window: Option<Duration>,
    /// Export series for this many workloads at most, busiest first
    #[arg(long, default_value_t = 2000, value_name = "N")]
    max_workloads: usize,
    /// Also keep history in this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    retention: RetentionArgs,
    #[command(flatten)]
    receivers: ReceiverArgs,
    #[command(flatten)]
    live: LiveArgs,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let resolved = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    resolved.ok_or("expected a port, or an address such as 127.0.0.1:9849 or [::]:9849".to_owned())
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut ending = Ending::on_request()?;
    let rules = args.rules.load()?;
    let receivers = Receivers::start(&args.receivers, args.live.interval)?;
    let listener = TcpListener::bind(args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    let mut live = Live::start(args.live.options(baselines(&rules)))?;
    let recorder = args.record.as_ref().map(|path| Recorder::start(path, &args.retention)).transpose()?;
    receivers.note(format_args!("listening on http://{} with {} rules", listener.local_addr()?, rules.len()));

    let interval = args.live.interval;
    let window = args.window.unwrap_or((interval * 10).min(LONGEST_DEFAULT_WINDOW));
    let mut state = State::new(interval, window, args.max_workloads, receivers);
    state.set_rules(rules);
    state.recorder = recorder;
    let state = Shared::new(state);
    tokio::spawn(http::serve(listener, state.clone()));

    let measured = loop {
        tokio::select! {
            sample = live.next() => match sample {
                Ok(sample) => state.lock().push(sample),
                Err(error) => break Err(error),
            },
            _ = hangup.recv() => reload(&args, &live, &mut state.lock()),
            () = ending.asked() => break Ok(()),
        }
    };
    drop(live);
    let mut state = state.lock();
    let recorded = state.recorder.take().map_or(Ok(()), Recorder::finish);
    state.receivers.drain();
    measured.and(recorded).map(|()| ExitCode::SUCCESS)
}

fn reload(args: &Args, live: &Live, state: &mut State) {
    match args.rules.load() {
        Ok(rules) => {
            let Options { pids, cgroups, .. } = args.live.options(baselines(&rules));
            let controls = pids.into_iter().map(Control::Tag).chain(cgroups.into_iter().map(Control::Watch));
            controls.for_each(|control| live.control(control));
            state.receivers.note(format_args!("reloaded {} rules", rules.len()));
            state.set_rules(rules);
        }
        Err(error) => {
            state.receivers.note(format_args!("keeping the old rules: {error:#}"));
            state.rules_are_current = false;
        }
    }
}
