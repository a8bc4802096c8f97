//! `boxtop doctor`: what this host can measure and why not, and its mitigations in plain words.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use boxtop_model::export::{self, HostFacts};
use boxtop_model::speculation::{Mitigation, Mode, SeccompVerdict, Status, StoreBypass};
use boxtop_model::text::clean;
use boxtop_model::{Host, SCHEMA_VERSION, metrics};
use boxtop_probes::{Options, speculation};
use serde::Serialize;

use crate::live::Live;
use crate::output;
use crate::sheet::Sheet;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Checkup<'a> {
    schema: u32,
    host: HostFacts<'a>,
    /// Why the probes do not start.
    cannot_measure: Option<&'a str>,
    unavailable: BTreeMap<&'static str, &'a str>,
    seccomp: SeccompVerdict,
    mitigations: Vec<Mitigation>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    // Before the probes start, whose hooks would be timed along with the filter.
    let trial = speculation::try_seccomp();
    let (host, failure) = match measured_host().await {
        Ok(host) => (host, None),
        Err(error) => (Arc::new(boxtop_probes::read_host()), Some(clean(format!("{error:#}")))),
    };
    let mut mitigations: Vec<_> = host.vulnerabilities.iter().map(|(name, line)| Mitigation::new(name, line)).collect();
    mitigations.sort_by_key(|mitigation| mitigation.status);
    let checkup = Checkup {
        schema: SCHEMA_VERSION,
        host: HostFacts::new(&host),
        cannot_measure: failure.as_deref(),
        unavailable: match &failure {
            Some(reason) => metrics::ALL.iter().map(|metric| (metric.name, reason.as_str())).collect(),
            None => export::unavailable(&host),
        },
        seccomp: SeccompVerdict::new(
            host.speculation,
            (failure.is_none() || host.seccomp_cache).then_some(host.seccomp_cache),
            trial,
        ),
        mitigations,
    };
    if args.json { output::print_json(&checkup) } else { output::print(checkup.text(Sheet::for_stdout())) }?;
    Ok(ExitCode::SUCCESS)
}

/// Only a real sample proves that the probes work here.
async fn measured_host() -> Result<Arc<Host>> {
    let mut live = Live::start(Options { interval: Duration::from_millis(100), ..Options::default() })?;
    Ok(live.next().await?.host)
}

impl Checkup<'_> {
    fn text(&self, mut sheet: Sheet) -> String {
        let HostFacts { name, kernel, arch, cpus, cgroups, .. } = self.host;
        let plural = if cpus == 1 { "" } else { "s" };
        sheet.paragraph("", &clean(format!("{name}: Linux {kernel}, {arch}, {cpus} CPU{plural}, cgroup {cgroups}")));
        self.measuring(&mut sheet);
        sheet.heading("Will seccomp slow containers here?");
        sheet.paragraph("  ", &self.seccomp.summary);
        self.speculation(&mut sheet);
        self.mitigations(&mut sheet);
        sheet.finish()
    }

    fn measuring(&self, sheet: &mut Sheet) {
        sheet.heading("Measuring");
        if let Some(reason) = self.cannot_measure {
            return sheet.paragraph("  ", &format!("Nothing can be measured: {reason}"));
        }
        let all = metrics::ALL.len();
        sheet.paragraph("  ", &format!("The probes work, and give {} of {all} metrics.", all - self.unavailable.len()));
        let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
        for (metric, reason) in &self.unavailable {
            by_reason.entry(reason).or_default().push(metric);
        }
        for (reason, metrics) in by_reason {
            sheet.paragraph("  ", &format!("Absent, because {}:", clean(reason)));
            sheet.paragraph("    ", &metrics.join(", "));
        }
    }

    fn speculation(&self, sheet: &mut Sheet) {
        let modes = self.host.speculation;
        let words = |mode, name| match mode {
            Mode::Off => "off",
            Mode::On => "on for every task",
            Mode::Conditional if self.seccomp.turns_on.contains(&name) => "on under a seccomp filter, or by prctl",
            Mode::Conditional => "on for tasks that ask by prctl",
            Mode::Unknown => "the kernel does not say",
        };
        let ssbd = match modes.store_bypass {
            StoreBypass::NotAffected => "not needed on this CPU",
            _ => words(modes.ssbd(), "ssbd"),
        };
        sheet.heading("Speculation control");
        sheet.paragraph("  SSBD   (loads wait for earlier stores)             ", ssbd);
        sheet.paragraph("  STIBP  (no branch prediction shared within a core) ", words(modes.stibp, "stibp"));
        sheet.paragraph("  IBPB   (branch prediction cleared at a switch)     ", words(modes.ibpb, "ibpb"));
    }

    fn mitigations(&self, sheet: &mut Sheet) {
        sheet.heading("CPU vulnerabilities");
        if self.mitigations.is_empty() {
            sheet.paragraph("  ", "The kernel lists none in /sys/devices/system/cpu/vulnerabilities.");
        }
        let (spared, affected): (Vec<_>, Vec<_>) =
            self.mitigations.iter().partition(|mitigation| mitigation.status == Status::NotAffected);
        for Mitigation { name, title, status, flaw, cost, kernel_says } in affected {
            let file = if name == title { String::new() } else { format!(" ({name})") };
            sheet.paragraph("  ", &format!("{title}{file}: {status}"));
            for (label, text) in [("Flaw", *flaw), ("Slows", *cost), ("Kernel", Some(kernel_says))] {
                text.into_iter().for_each(|text| sheet.paragraph(&format!("    {label:<8}"), text));
            }
        }
        if !spared.is_empty() {
            let names: Vec<_> = spared.iter().map(|mitigation| mitigation.name.as_str()).collect();
            sheet.paragraph("  Not affected: ", &names.join(", "));
        }
    }
}
