//! `boxtop demo`: one real program run plainly, under a costly seccomp filter and under a CPU quota.

use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use boxtop_model::experiment::seccomp::Filter;
use boxtop_model::target::Target;
use boxtop_probes::isolation::{Cgroup, Launch, User};

use super::top;
use crate::live::LiveArgs;

/// It rests between copies, so that the three do not compete even on a small machine.
const PROGRAM: &str = "while dd if=/dev/zero of=/dev/null bs=512 count=50000 status=none; do sleep 0.04; done";
const QUOTA_CORES: f64 = 0.05;
const FILTERS: usize = 2;
const RULES_IN_FILTER: u32 = 300;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    live: LiveArgs,
}

/// Allows everything, but only after testing an argument against each rule, which keeps the kernel from caching that.
fn costly_filter() -> Filter {
    let load_first_argument = ((libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, 0, 0, 16);
    let allow = ((libc::BPF_RET | libc::BPF_K) as u16, 0, 0, libc::SECCOMP_RET_ALLOW);
    let unless_equal_skip = |value| ((libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K) as u16, 0, 1, value);
    let rules = (0..RULES_IN_FILTER).flat_map(|rule| [load_first_argument, unless_equal_skip(u32::MAX - rule), allow]);
    Filter { instructions: rules.chain([allow]).collect(), flags: 0 }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    boxtop_probes::check_host()?;
    let parent = Cgroup::fresh().context("the demo needs cgroups of its own")?;
    let user = User::behind_sudo()?;
    let filters: Vec<_> = std::iter::repeat_with(costly_filter).take(FILTERS).collect();
    let mut groups = Vec::new();
    for (name, filters, quota) in
        [("plain", &[][..], None), ("seccomp", &filters, None), ("quota", &[], Some(QUOTA_CORES))]
    {
        let group = parent.child(name)?;
        quota.map(|cores| group.limit_cpus(cores)).transpose()?;
        let mut command = Command::new("sh");
        command.args(["-c", PROGRAM]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let launch = Launch {
            cgroup: Some(&group),
            filters,
            user: user.as_ref(),
            detached: true,
            dies_with_parent: true,
            ..Launch::default()
        };
        launch.spawn(command).with_context(|| format!("cannot start the {name} workload"))?;
        groups.push(group);
    }
    // Dropping the cgroups ends what runs in them.
    top::show(groups.iter().map(|group| Target::Cgroup(group.path())).collect(), args.live).await
}
