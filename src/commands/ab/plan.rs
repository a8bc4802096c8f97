//! An environment that this host can provide, and how the command is run in it.

use std::ffi::OsString;

use anyhow::{Context, Result, anyhow, bail, ensure};
use boxtop_model::Host;
use boxtop_model::experiment::environment::{Environment, ProfileSource, Sandbox};
use boxtop_model::experiment::seccomp::{Filter, Machine, Profile, SPEC_ALLOW};
use boxtop_model::speculation::{Mode, StoreBypass};
use boxtop_model::syscall::Abi;
use boxtop_probes::isolation::Mitigation;

use super::args::Network;
use super::protocol::Job;
use super::task::{Task, find_program};
use super::{LARGEST_FILE_MIB, sandbox};
use crate::files;

#[derive(Default)]
pub struct Plan {
    pub environment: Environment,
    /// The command, without any wrapper.
    pub job: Job,
    /// Mitigations for the runtime itself: gVisor's kernel does not pass a prctl on to the host's.
    pub outer_mitigations: Vec<Mitigation>,
    /// The wrapper does not pass on the command's exit status.
    pub hides_status: bool,
}

impl Plan {
    /// Refuses what can be refused without trying it.
    pub fn new(environment: Environment, task: &Task, host: &Host) -> Result<Self> {
        let in_image = environment.image().is_some();
        let mut plan = Self { job: task.job(in_image), environment, ..Self::default() };
        plan.job.words = plan.words(&task.command)?;
        plan.job.filters = filter(&plan.environment, host)?.into_iter().collect();
        let environment = &plan.environment;
        *if environment.is_gvisor() { &mut plan.outer_mitigations } else { &mut plan.job.mitigations } =
            mitigations(environment, host)?;
        let limited = environment.cpus.is_some() || environment.memory_bytes.is_some();
        let is_oci = matches!(environment.sandbox, Some(Sandbox::Runc | Sandbox::Runsc { .. }));
        if let (Err(error), true) = (&task.cgroups, is_oci || (limited && !in_image)) {
            bail!("it needs a cgroup, and so root: {error:#}");
        }
        sandbox::check(environment, task)?;
        plan.words(&plan.environment.wrapper)?;
        Ok(plan)
    }

    /// A command line with its program looked up, unless that is the image's affair.
    pub fn words(&self, words: &[impl Into<OsString> + Clone]) -> Result<Vec<OsString>> {
        let mut words: Vec<OsString> = words.iter().cloned().map(Into::into).collect();
        if let (Some(program), false) = (words.first_mut(), self.job.in_image) {
            *program = find_program(&*program)?.into();
        }
        Ok(words)
    }

    /// These words under the same isolation as the command, wrapper included.
    pub fn wrapped(&self, words: Vec<OsString>) -> Result<Job> {
        Ok(Job { words: [self.words(&self.environment.wrapper)?, words].concat(), ..self.job.clone() })
    }

    pub fn network(&self, task: &Task) -> &'static str {
        let environment = &self.environment;
        match (&environment.sandbox, task.network) {
            (Some(Sandbox::Image(image)), _) if image.has_option(sandbox::NETWORK_OPTIONS) => "set by its run options",
            (Some(Sandbox::Image(_)), None) => "the engine's default",
            (Some(Sandbox::Runsc { .. }), Some(Network::Veth)) => "a veth pair, through gVisor's network stack",
            (Some(Sandbox::Runsc { .. }), Some(Network::VethPassthrough)) => {
                "a veth pair, bypassing gVisor's network stack"
            }
            (Some(Sandbox::Runsc { .. }), Some(Network::Host)) => "the host's, bypassing gVisor's network stack",
            (Some(_), None | Some(Network::None)) => "its own loopback only",
            _ if !environment.wrapper.is_empty() => "set by its wrapper",
            (_, Some(network)) if network.is_veth() => "a veth pair",
            _ => "the host's",
        }
    }
}

fn filter(environment: &Environment, host: &Host) -> Result<Option<Filter>> {
    let profile = match &environment.seccomp {
        None => return Ok(None),
        Some(ProfileSource::Default) => Profile::default(),
        Some(ProfileSource::File(path)) => {
            let text =
                files::read_text(path.as_ref(), LARGEST_FILE_MIB).with_context(|| format!("cannot read {path}"))?;
            Profile::parse(&text).map_err(|error| anyhow!("{path} is no seccomp profile: {error}"))?
        }
    };
    let abi = if cfg!(target_arch = "aarch64") { Abi::Arm64 } else { Abi::X86_64 };
    let filter = profile
        .compile(Machine { abi, kernel: &host.kernel })
        .map_err(|error| anyhow!("the profile is unusable: {error}"))?;
    let flags = match environment.spec_allow {
        Some(true) => filter.flags | SPEC_ALLOW,
        Some(false) => filter.flags & !SPEC_ALLOW,
        None => filter.flags,
    };
    ensure!(flags == 0 || !environment.is_gvisor(), "gVisor takes no flags on a seccomp filter");
    Ok(Some(Filter { flags, ..filter }))
}

/// The prctl can succeed and change nothing, so the host's mode is asked first.
fn mitigations(environment: &Environment, host: &Host) -> Result<Vec<Mitigation>> {
    let modes = host.speculation;
    ensure!(
        !environment.ssbd || matches!(modes.store_bypass, StoreBypass::Prctl | StoreBypass::Seccomp),
        "SSBD cannot be set for one process here: the host's mode is `{}` (boot option spec_store_bypass_disable)",
        modes.store_bypass
    );
    ensure!(
        !environment.stibp || modes.stibp == Mode::Conditional,
        "STIBP cannot be set for one process here: the host's mode is `{}` (it needs SMT, and spectre_v2_user=prctl)",
        modes.stibp
    );
    let wanted = [(environment.ssbd, Mitigation::StoreBypass), (environment.stibp, Mitigation::IndirectBranch)];
    Ok(wanted.into_iter().filter_map(|(wanted, mitigation)| wanted.then_some(mitigation)).collect())
}
