//! Keeps the roster current.

use std::sync::Arc;

use boxtop_model::settings::{Account, Limits};
use boxtop_model::{Part, PartId, Role, Usage};

use super::Attribution;
use super::describe::{Description, describe};
use super::readings::Readings;
use super::rows::Owner;
use super::slot::Used;
use crate::tasks::Tasks;

impl Attribution {
    /// Brings a row's parts up to date in the roster, where they stand while they have threads or usage.
    pub(super) fn publish(&mut self, owner: Owner, tasks: &Tasks, readings: Option<Readings>, usage: &mut Used) {
        let row = &self.rows[&owner];
        let was_read = readings.is_some();
        let Readings { mut statement, parts: mut limited, network_owner } = readings.unwrap_or_default();
        // The first part carries the throttling of the whole, so that a sum over time is right as parts come and go.
        let throttling = limited.values().try_fold(Usage::default(), |mut most, (_, throttling)| {
            most.merge(throttling.as_ref()?);
            Some(most)
        });
        if let Some(throttling) = throttling.filter(|_| !limited.is_empty()) {
            statement.usage.absorb(&throttling);
            statement.accounts.insert(Account::Throttling);
        }
        let has_threads = |id: &PartId| self.parts[id].crews.iter().any(|crew| !tasks.crews[crew].threads.is_empty());
        let is_alive = row
            .parts
            .iter()
            .any(|id| self.parts[id].is_watched || !self.parts[id].role.is_outside() && has_threads(id));
        let is_charged = statement.accounts.contains(&Account::Memory);

        let mut parts = Vec::new();
        for (index, id) in row.parts.iter().enumerate() {
            let (members, old) = (&self.parts[id], self.roster.get(id));
            let crews: Vec<_> = members.crews.iter().map(|crew| &*tasks.crews[crew]).collect();
            let used = usage.entry(*id).or_default();
            let Description { mut settings, threads, resident_bytes } =
                describe(tasks, &crews, old.map(|old| &*old.settings), used);
            // A sum over a long span keeps ended parts, so each must be seen once with no threads.
            let is_shown =
                members.is_watched || threads > 0 || !used.is_empty() || old.is_some_and(|old| old.threads > 0);
            if threads == 0 && is_shown && !members.is_watched {
                self.stale.insert(owner);
            }
            let (limits, throttling) = limited
                .remove(id)
                .unwrap_or_else(|| (old.map(|old| old.settings.limits.clone()).unwrap_or_default(), None));
            let (allowed_cpus, open_files) = (settings.limits.allowed_cpus, settings.limits.open_files);
            settings.limits = Limits {
                allowed_cpus: allowed_cpus.or(limits.allowed_cpus),
                open_files: open_files.or(limits.open_files),
                ..limits
            };
            if !members.role.is_outside() {
                settings.namespaces = row.namespaces.own.clone();
            }
            if index == 0 {
                used.absorb(&statement.usage);
                settings.accounts = statement.accounts.clone();
                settings.network_owner = network_owner.clone();
                settings.sandbox_memory_bytes = row.sandbox_memory.and_then(|(_, bytes)| bytes);
            } else if let Some(throttling) = throttling {
                used.absorb(&throttling);
                settings.accounts.insert(Account::Throttling);
            }
            let memory_bytes = match statement.memory_bytes {
                Some(charge) if index == 0 => is_alive.then_some(charge),
                Some(_) if !is_charged => None,
                _ if !was_read => old.and_then(|old| old.memory_bytes).filter(|_| is_alive),
                // A gVisor stub's pages are the Sentry's too.
                _ => (threads > 0 && members.role != Role::Stub).then_some(resident_bytes),
            };
            let settings = old
                .map(|old| old.settings.clone())
                .filter(|old| **old == settings)
                .unwrap_or_else(|| Arc::new(settings));
            let (identity, cgroup, role) = (row.identity.clone(), members.cgroup.clone(), members.role);
            parts.push((
                *id,
                is_shown,
                Part { identity, cgroup, role, settings, threads, memory_bytes, resident_bytes },
            ));
        }
        parts[0].1 = parts.iter().any(|(_, is_shown, _)| *is_shown);
        for (id, is_shown, part) in parts {
            if !is_shown {
                self.roster.remove(&id);
                usage.remove(&id);
            } else if self.roster.get(&id).is_none_or(|old| **old != part) {
                self.roster.insert(id, Arc::new(part));
            }
        }
        self.prune(owner);
    }

    /// Drops the parts, and at last the row, that nothing refers to.
    fn prune(&mut self, owner: Owner) {
        let row = self.rows.get_mut(&owner).expect("just published");
        let first = row.parts[0];
        let is_spent = |id: &PartId| self.parts[id].crews.is_empty() && !self.roster.contains_key(id);
        let row_is_spent = row.parts.iter().all(is_spent);
        let spent: Vec<_> = row.parts.extract_if(.., |id| row_is_spent || *id != first && is_spent(id)).collect();
        spent.iter().for_each(|id| drop(self.parts.remove(id)));
        if !row_is_spent {
            return;
        }
        let row = self.rows.remove(&owner).expect("just published");
        self.inquiries.remove(&owner);
        self.unread.remove(&owner);
        for cgroup in &row.tenancies {
            self.tenants.entry(*cgroup).and_modify(|tenants| *tenants -= 1);
        }
        if let Some(link) = row.place.link() {
            for links in [&mut self.containers, &mut self.early_monitors] {
                if links.get(&link) == Some(&owner) {
                    links.remove(&link);
                }
            }
        }
    }
}
