//! What a row's identity takes from the programs that run in it.

use boxtop_model::Key;
use boxtop_model::naming::label;

use super::Attribution;
use super::rows::Owner;
use super::traits::Technology;
use crate::records::until_nul;
use crate::tasks::{ProcessId, Tasks};

impl Attribution {
    pub(super) fn follow_processes(&mut self, tasks: &Tasks, owner: Owner) {
        let crews = || self.crews_in(owner).map(|crew| &tasks.crews[&crew]);
        let facts = &self.rows[&owner].facts;
        let cpu_ns = |emulated| {
            crews()
                .filter(|it| tasks.processes[&it.process].traits.is_emulated == emulated)
                .map(|it| it.usage.get(Key::CpuNs) + 1)
                .sum::<u64>()
        };
        let (emulated, native) = (cpu_ns(true), cpu_ns(false));
        let is_idle = emulated + native < 1_000_000 && self.roster.contains_key(&self.rows[&owner].parts[0]);
        let is_emulated = if is_idle { facts.is_emulated } else { emulated > native };

        // A cgroup that goes on to run something else is no longer that sandbox.
        let has_moved_on = facts.sandbox.as_ref().is_some_and(|sandbox| {
            let is_later = |id: ProcessId| {
                (!sandbox.is_whole || id.start_ns > sandbox.root.start_ns)
                    && tasks.processes[&id].traits.sandbox.is_none()
            };
            !tasks.is_alive(sandbox.root) && self.processes_in(tasks, owner).any(is_later)
        });
        let in_bwrap = facts.sandbox.as_ref().is_some_and(|it| it.technology == Technology::Bubblewrap);
        let named_after = match owner {
            Owner::Target(id) => Some(id),
            _ if in_bwrap => crews()
                .map(|it| it.process)
                .filter(|id| !tasks.processes[id].name.starts_with(b"bwrap\0"))
                .min_by_key(|id| id.start_ns)
                .filter(|_| facts.program.is_none()),
            Owner::Process(id) => Some(id),
            _ => None,
        };
        let program =
            named_after.and_then(|id| tasks.processes.get(&id)).map(|process| label(until_nul(&process.name)));

        let row = self.rows.get_mut(&owner).expect("it is stale or ran");
        let is_news = program.is_some() && program != row.facts.program || is_emulated != row.facts.is_emulated;
        (row.facts.is_emulated, row.facts.program) = (is_emulated, program.or(row.facts.program.take()));
        if has_moved_on {
            (row.facts.sandbox, row.sandbox_memory) = (None, None);
            if !row.place.is_boxed() {
                row.facts = Default::default();
            }
        }
        if is_news || has_moved_on || row.facts.sandbox.is_some() {
            row.rename(owner);
        }
    }
}
