//! Finds the container that a user-space network helper serves.

use boxtop_model::Role;
use boxtop_model::naming::program::Served;

use super::Attribution;
use super::namespaces::{has_address, inode};
use super::traits::{Service, amend};
use crate::root::Root;
use crate::tasks::{ProcessId, Tasks};

/// A helper starts with its container, so only those that started nearest in time are tried.
const CANDIDATES: usize = 8;
const ATTEMPTS: u32 = 20;

#[derive(Default)]
pub struct Helpers(Vec<(ProcessId, Served, u32)>);

impl Helpers {
    pub fn wait(&mut self, helper: ProcessId, served: Served) {
        self.0.push((helper, served, ATTEMPTS));
    }
}

struct Candidate {
    network: u64,
    process: u32,
    monitor: Option<u32>,
}

fn serves(helper: u32, served: &Served, candidate: &Candidate) -> bool {
    match served {
        Served::Process(pid) => inode(*pid, "net") == Some(candidate.network),
        // A helper that has shut itself in no longer sees the file; the monitor still does.
        Served::NamespaceFile(path) => [Some(helper), candidate.monitor].into_iter().flatten().any(|pid| {
            Root::of_process(pid).and_then(|root| root.file_id(path)).is_some_and(|(_, id)| id == candidate.network)
        }),
        Served::Address(address) => has_address(candidate.process, *address),
    }
}

impl Attribution {
    pub(super) fn match_helpers(&mut self, tasks: &mut Tasks) {
        let mut waiting = std::mem::take(&mut self.helpers.0);
        waiting.retain(|(helper, _, attempts)| *attempts > 0 && tasks.is_alive(*helper));
        let (mut jobs, mut owners) = (Vec::new(), Vec::new());
        for (helper, served, _) in &waiting {
            // A container must not pass its own work off as another's.
            let place = self.place_of(tasks, *helper).expect("it is alive");
            let outer = place.is_boxed().then_some(&place.identity.cgroup).filter(|_| !place.is_monitors());
            let rows = self.networks.values().filter_map(|owner| Some((*owner, self.rows.get(owner)?)));
            let rows =
                rows.filter(|(_, row)| outer.is_none_or(|outer| row.place.path.starts_with(&format!("{outer}/"))));
            let candidates = rows.filter_map(|(owner, row)| {
                let (process, network) = (row.namespaces.witness?, row.namespaces.network?);
                let distance = row.facts.monitor.unwrap_or(process).start_ns.abs_diff(helper.start_ns);
                Some((
                    distance,
                    owner,
                    Candidate { network, process: process.pid, monitor: row.facts.monitor.map(|id| id.pid) },
                ))
            });
            let mut candidates: Vec<_> = candidates.collect();
            candidates.sort_unstable_by_key(|(distance, ..)| *distance);
            let (rows, candidates): (Vec<_>, Vec<_>) =
                candidates.into_iter().take(CANDIDATES).map(|(_, owner, it)| (owner, it)).unzip();
            jobs.push((helper.pid, served.clone(), candidates));
            owners.push((place.home, rows));
        }
        let found = self.guard.map(jobs, || {
            |(helper, served, candidates): &(u32, Served, Vec<Candidate>)| {
                candidates.iter().position(|it| serves(*helper, served, it))
            }
        });
        for (((helper, served, attempts), (home, rows)), found) in waiting.into_iter().zip(owners).zip(found) {
            match found {
                Some(Some(index)) => {
                    let service = Service { row: rows[index], role: Role::NetworkHelper, home };
                    amend(tasks, helper, |traits| traits.serves = Some(service));
                }
                Some(None) => self.helpers.0.push((helper, served, attempts - 1)),
                None => {}
            }
        }
    }
}
