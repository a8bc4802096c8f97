//! Which namespaces a row has to itself, and the traffic of its network namespace.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use boxtop_model::Usage;

use super::traffic::Traffic;
use crate::procfs;
use crate::tasks::ProcessId;

const KINDS: [&str; 8] = ["cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"];
const NET: usize = 3;
/// The parent of all kernel threads, which never leaves the first namespaces.
const KTHREADD: u32 = 2;
const KEPT: Duration = Duration::from_secs(60);
/// Some 2,000 interfaces.
const LONGEST_TABLE: u64 = 256 << 10;

static HOST: LazyLock<[Option<u64>; KINDS.len()]> = LazyLock::new(|| KINDS.map(|kind| inode(KTHREADD, kind)));

pub fn inode(pid: u32, kind: &str) -> Option<u64> {
    let link = std::fs::read_link(format!("/proc/{pid}/ns/{kind}")).ok()?;
    link.to_str()?.split_once('[')?.1.strip_suffix(']')?.parse().ok()
}

#[derive(Default)]
pub struct Namespaces {
    /// The process that they were read from.
    pub witness: Option<ProcessId>,
    pub own: Option<BTreeSet<String>>,
    /// Its network namespace, unless that is the host's.
    pub network: Option<u64>,
    read_at: Option<Instant>,
    traffic: Option<Traffic>,
}

impl Namespaces {
    /// A process that `is_new` may be in the middle of changing its namespaces.
    pub fn follow(&mut self, witness: ProcessId, is_new: bool) {
        if self.witness == Some(witness) && !is_new && self.read_at.is_some_and(|at| at.elapsed() < KEPT) {
            return;
        }
        let inodes = KINDS.map(|kind| inode(witness.pid, kind));
        if inodes.map(|inode| inode.is_some()) != HOST.map(|inode| inode.is_some()) || HOST[NET].is_none() {
            return;
        }
        let own = (0..KINDS.len()).filter(|kind| inodes[*kind] != HOST[*kind]).map(|kind| KINDS[kind].to_owned());
        let network = inodes[NET].filter(|_| inodes[NET] != HOST[NET]);
        let traffic = self.traffic.take().filter(|_| network == self.network);
        *self =
            Self { witness: Some(witness), own: Some(own.collect()), network, read_at: Some(Instant::now()), traffic };
    }

    /// What has passed since the last call.
    pub fn read_traffic(&mut self) -> Option<Usage> {
        let now = procfs::text(self.witness?.pid, "net/dev", LONGEST_TABLE).map(|table| Traffic::parse(&table));
        let earlier = std::mem::replace(&mut self.traffic, now)?;
        Some(self.traffic.as_ref()?.since(&earlier))
    }

    /// The next reading only begins a new series.
    pub fn lapse(&mut self) {
        self.traffic = None;
    }
}

/// Whether the network namespace of `pid` has this address.
pub fn has_address(pid: u32, address: IpAddr) -> bool {
    let table = |name| procfs::text(pid, name, LONGEST_TABLE).unwrap_or_default();
    match address {
        IpAddr::V4(address) => {
            let (trie, leaf) = (table("net/fib_trie"), format!("-- {address}"));
            trie.lines()
                .zip(trie.lines().skip(1))
                .any(|(line, next)| line.ends_with(&leaf) && next.ends_with("host LOCAL"))
        }
        IpAddr::V6(address) => table("net/if_inet6").contains(&format!("{:032x} ", address.to_bits())),
    }
}
