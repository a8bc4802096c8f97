//! Which rows the overview lists, and in what order.

use std::collections::HashSet;

use boxtop_model::Identity;

use super::column::Column;
use crate::scene::{Row, Scene};

pub struct Order {
    pub column: Column,
    pub reversed: bool,
    pub filter: String,
    pub hide_idle: bool,
    pub tree: bool,
    /// Keys of the groups whose members are hidden.
    pub folded: HashSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub row: Row,
    pub branch: Branch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Branch {
    Alone,
    Open,
    Folded,
    Member,
    LastMember,
}

impl Branch {
    pub fn lead(self) -> &'static str {
        match self {
            Self::Alone => "",
            Self::Open => "▾ ",
            Self::Folded => "▸ ",
            Self::Member => "├ ",
            Self::LastMember => "└ ",
        }
    }
}

impl Order {
    /// Those of every row, and not only of the rows in sight. A group shows the worst of its members'.
    pub fn needs_findings(&self) -> bool {
        self.tree || matches!(self.column, Column::Finding)
    }

    pub fn entries(&self, scene: &Scene) -> Vec<Entry> {
        let filter = self.filter.to_lowercase();
        let words: Vec<_> = filter.split_whitespace().collect();
        let mut text = String::new();
        let mut listed = |row: &Row| {
            let workload = scene.workload(*row);
            !(self.hide_idle && workload.is_idle()) && matches(&workload.identity, &words, &mut text)
        };
        let entry = |row, branch| Entry { row, branch };
        if !self.tree {
            let rows = self.sorted(scene, scene.rows().filter(listed).collect());
            return rows.into_iter().map(|row| entry(row, Branch::Alone)).collect();
        }

        let members: Vec<Vec<Row>> =
            scene.groups().iter().map(|group| group.members.iter().copied().filter(&mut listed).collect()).collect();
        let groups = (0..members.len()).filter(|index| !members[*index].is_empty()).map(Row::Group);
        let loose = scene.rows().filter(|row| scene.workload(*row).identity.group_id().is_none()).filter(listed);
        let mut entries = Vec::new();
        for row in self.sorted(scene, groups.chain(loose).collect()) {
            match row {
                Row::Workload(_) => entries.push(entry(row, Branch::Alone)),
                _ if self.folded.contains(&scene.workload(row).identity.key) => {
                    entries.push(entry(row, Branch::Folded))
                }
                Row::Group(index) => {
                    entries.push(entry(row, Branch::Open));
                    let mut members = self.sorted(scene, members[index].clone());
                    let last = members.pop().map(|row| entry(row, Branch::LastMember));
                    entries.extend(members.into_iter().map(|row| entry(row, Branch::Member)).chain(last));
                }
            }
        }
        entries
    }

    /// Rows with no figure come last either way. Ties stay busiest first.
    fn sorted(&self, scene: &Scene, mut rows: Vec<Row>) -> Vec<Row> {
        if let Column::Name = self.column {
            rows.sort_by_cached_key(|row| scene.workload(*row).identity.name.to_lowercase());
            if self.reversed {
                rows.reverse();
            }
            return rows;
        }
        let sign = if self.reversed { 1.0 } else { -1.0 };
        let key = |row| self.column.rank(scene, row).map_or(f64::INFINITY, |rank| rank * sign + 0.0);
        let mut keyed: Vec<_> = rows.into_iter().map(|row| (key(row), row)).collect();
        keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
        keyed.into_iter().map(|(_, row)| row).collect()
    }
}

/// Every word must occur somewhere, except that one after `!` must not. `text` is scratch space.
fn matches(identity: &Identity, words: &[&str], text: &mut String) -> bool {
    if words.is_empty() {
        return true;
    }
    let Identity { name, kind, runtime, image, pod, group, unit, sandbox, cgroup, .. } = identity;
    text.clear();
    let kind = kind.to_string();
    for field in [name, &kind].into_iter().chain([runtime, image, pod, group, unit, sandbox].into_iter().flatten()) {
        text.extend([field, " "]);
    }
    let text = text.to_lowercase();
    // Short words would match the hexadecimal ids in paths by chance.
    let occurs = |word: &str| {
        text.contains(word)
            || (word.contains('/') && cgroup.to_lowercase().contains(word))
            || (word.len() >= 4 && identity.id.as_ref().is_some_and(|id| id.starts_with(word)))
    };
    words.iter().all(|word| match word.strip_prefix('!') {
        Some(unwanted) => unwanted.is_empty() || !occurs(unwanted),
        None => occurs(word),
    })
}
