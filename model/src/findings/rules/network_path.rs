use super::FLOOR;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list, sentences};
use crate::findings::fix::Fix;
use crate::usage::Subsystem;
use crate::{Activity, Figure, Role, Source};

pub static RULE: Rule = Rule {
    id: "network-path",
    title: "its network path",
    about: "Its packets cross netfilter, a bridge, a veth pair or a tunnel, or a user-space helper such as docker-proxy, \
            slirp4netns or pasta. The cost is the samples in those, without the TCP and UDP work that the host's \
            network needs too, and the helper's CPU time.",
    floor: FLOOR,
    fix: Fix {
        advice: "Shorten the path: share the host's network, use macvlan or ipvlan, or cut long netfilter chains.",
        docker: "--network host, or \"userland-proxy\": false in daemon.json",
        kubernetes: "hostNetwork: true, or kube-proxy in nftables or IPVS mode",
        systemd: "PrivateNetwork=no",
        gives_up: "network isolation: on the host's network it reaches every local port and can bind any",
    },
    claim,
    evidence,
};

fn claim(case: &Case) -> Claim {
    let helper = case.workload.outside_cores(Role::NetworkHelper);
    if let Some(unchecked) = case.lacks(&[Source::KernelSymbols]).filter(|_| helper == 0.0) {
        return unchecked;
    }
    let samples = case.samples_through(Subsystem::Netfilter) + case.samples_through(Subsystem::VirtualNetwork);
    Claim::cpu_and_elsewhere(case.sampled(samples), Figure::Exact(helper))
}

fn evidence(case: &Case) -> String {
    let takes = |what, samples: f64| (samples > 0.0).then(|| format!("{what} {}.", case.of_cpu(samples)));
    let helpers = case.workload.outside_costs().into_iter().filter(|outside| outside.role == "network-helper");
    let names = list(helpers.flat_map(|helper| helper.processes).map(str::to_owned));
    let helper = case.workload.outside_cores(Role::NetworkHelper);
    sentences([
        takes("Netfilter and NAT take", case.samples_through(Subsystem::Netfilter)),
        takes("Bridges, veth pairs and tunnels take", case.samples_through(Subsystem::VirtualNetwork)),
        takes("Softirqs in all take", case.samples(Activity::Softirq)),
        (helper > 0.0).then(|| {
            let names = if names.is_empty() { names } else { format!(" ({names})") };
            format!("Its network helper{names} uses {helper:.2} cores outside its cgroup.")
        }),
    ])
}
