//! The command line of `boxtop ab`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use boxtop_model::experiment::environment::Environment;
use boxtop_model::experiment::{Measure, Rules};

use super::figure::Pattern;
use crate::units;

const MOST_ROUNDS: u32 = 200;
const ENVIRONMENTS: &str = "\
Environments, joined by + as in seccomp+cpus:0.5:
  host                          no isolation
  seccomp[:FILE]                a container's default profile, or one in Docker's or the OCI's format
  spec-allow, no-spec-allow     that filter with or without SECCOMP_FILTER_FLAG_SPEC_ALLOW
  ssbd, stibp                   the mitigation, forced on by prctl
  cpus:N, memory:SIZE           a CPU quota, a memory limit
  bwrap, runc, runsc[:PLATFORM] the host's files read-only, with a private /tmp
  'docker:IMAGE [OPTION...]'    also podman:IMAGE; the options go to `run`
  'wrap:COMMAND [WORD...]'      any command that runs the rest of its arguments

Example:
  boxtop ab --under host --under seccomp --under runsc -- ruby loop.rb";

#[derive(Debug, clap::Args)]
#[command(after_help = ENVIRONMENTS)]
pub struct Args {
    /// An environment to run it under; the first is the baseline
    #[arg(long, value_name = "ENV")]
    under: Vec<Environment>,
    /// The command, after --
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    /// Run it as this user [default: whoever called boxtop or sudo]
    #[arg(long, value_name = "NAME|UID")]
    pub user: Option<String>,
    /// A folder that sandboxes and images may write, at its own path
    #[arg(long, value_name = "FOLDER")]
    pub share: Vec<PathBuf>,
    /// A run that takes longer has hung
    #[arg(long, default_value = "5m", value_parser = units::duration, value_name = "TIME")]
    pub timeout: Duration,

    /// Compare the number that this regular expression's group finds in the output, not wall time
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, help_heading = "Method")]
    pub figure: Option<Pattern>,
    /// The figure is a cost, such as a latency, and not a rate
    #[arg(long, requires = "figure", help_heading = "Method")]
    lower_is_better: bool,
    /// Differences within this count as the same
    #[arg(long, default_value = "3%", value_parser = units::percent, value_name = "PERCENT", help_heading = "Method")]
    margin: f64,
    /// Begin no round after this long, once there are 5
    #[arg(long, default_value = "2m", value_parser = units::duration, value_name = "TIME", help_heading = "Method")]
    max_time: Duration,
    /// Run exactly this many rounds [default: until the verdicts are settled, 200 at most]
    #[arg(long, value_name = "N", conflicts_with = "max_time", help_heading = "Method")]
    #[arg(value_parser = clap::value_parser!(u32).range(2..=100_000))]
    rounds: Option<u32>,
    /// Rounds to run first and throw away
    #[arg(long, default_value = "1", value_name = "N", help_heading = "Method")]
    pub warmup: u32,
    /// How long to profile each environment for its ledger, after the timed runs
    #[arg(long, default_value = "2s", value_parser = units::duration, value_name = "TIME", help_heading = "Method")]
    pub ledger_time: Duration,
    /// Only time it
    #[arg(long, conflicts_with = "ledger_time", help_heading = "Method")]
    pub no_ledger: bool,

    /// The command is a server: measure this shell command, which runs outside the environment
    #[arg(long, value_name = "CMD", help_heading = "Servers")]
    pub client: Option<String>,
    /// The server is ready when this TCP port answers or this shell command succeeds [default: the client]
    #[arg(long, value_name = "PORT|CMD", requires = "client", help_heading = "Servers")]
    pub ready: Option<String>,
    /// The network of sandboxes and images [default: host with --client, else their own]
    #[arg(long, ignore_case = true, requires_ifs([("veth", "client"), ("veth-passthrough", "client")]), help_heading = "Servers")]
    pub network: Option<Network>,

    /// Print one line of JSON
    #[arg(long, conflicts_with = "markdown", help_heading = "Result")]
    pub json: bool,
    /// Print Markdown
    #[arg(long, help_heading = "Result")]
    pub markdown: bool,
    /// Exit with 1 if an environment is slower by more than this
    #[arg(long, value_parser = units::percent, value_name = "PERCENT", help_heading = "Result")]
    fail_over: Option<f64>,
    /// Keep the result, for a later --against
    #[arg(long, value_name = "FILE", help_heading = "Result")]
    pub save: Option<PathBuf>,
    /// Compare each environment with itself in a saved result
    #[arg(long, value_name = "FILE", help_heading = "Result")]
    pub against: Option<PathBuf>,

    /// Be the helper inside an environment
    #[arg(long, hide = true, exclusive = true)]
    pub inside: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Network {
    /// Only a loopback interface of their own
    None,
    /// The host's
    Host,
    /// For every environment: server and client in two new namespaces, joined by a veth pair
    Veth,
    /// The same, with gVisor using the host kernel's network stack and not its own
    VethPassthrough,
}

impl Network {
    pub fn is_veth(self) -> bool {
        matches!(self, Self::Veth | Self::VethPassthrough)
    }
}

impl Args {
    fn spans_time(&self) -> bool {
        self.save.is_some() || self.against.is_some()
    }

    pub fn environments(&self) -> Result<Vec<Environment>> {
        let enough = self.under.len() >= 2 || self.spans_time();
        ensure!(enough, "give two environments or more, as in --under host --under seccomp; or --save or --against");
        let host = Environment { name: "host".to_owned(), ..Environment::default() };
        Ok(if self.under.is_empty() { vec![host] } else { self.under.clone() })
    }

    pub fn rules(&self) -> Rules {
        Rules {
            measure: Measure {
                figure: self.figure.as_ref().map(|pattern| pattern.text().to_owned()),
                higher_is_better: self.figure.is_some() && !self.lower_is_better,
            },
            margin: self.margin,
            gate: self.fail_over,
            most_rounds: self.rounds.unwrap_or(MOST_ROUNDS) as usize,
            time_limit: self.rounds.is_none().then_some(self.max_time),
            // A comparison across time cannot ask the past for more rounds.
            stops_early: self.rounds.is_none() && !self.spans_time(),
        }
    }
}
