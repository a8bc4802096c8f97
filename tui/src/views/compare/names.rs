//! Short names that still tell compared workloads apart.

use boxtop_model::Identity;

/// Paths lose the folders that they all share, and namesakes gain their pid or their place.
pub fn short(identities: &[&Identity]) -> Vec<String> {
    let paths: Vec<_> =
        identities.iter().map(|identity| &*identity.name).filter(|name| name.starts_with('/')).collect();
    let is_shared = |folder: &&str| paths.iter().all(|path| path.len() > folder.len() && path.starts_with(folder));
    let folders = paths.iter().take(1).flat_map(|path| path.match_indices('/').skip(1).map(|(at, _)| &path[..=at]));
    let shared = folders.filter(is_shared).last().filter(|_| paths.len() > 1).unwrap_or_default();
    let name = |(place, identity): (usize, &&Identity)| {
        let name = identity.name.strip_prefix(shared).unwrap_or(&identity.name);
        match (identities.iter().filter(|other| other.name == identity.name).count(), identity.pid) {
            (1, _) => name.to_owned(),
            (_, Some(pid)) => format!("{name} {pid}"),
            (_, None) => format!("{name} #{}", place + 1),
        }
    };
    identities.iter().enumerate().map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortened<const N: usize>(rows: [(&str, Option<u32>); N]) -> Vec<String> {
        let identities = rows.map(|(name, pid)| Identity { name: name.to_owned(), pid, ..Identity::default() });
        short(&identities.each_ref())
    }

    #[test]
    fn only_whole_shared_folders_are_dropped() {
        assert_eq!(shortened([("/a/b/web1", None), ("/a/b/web2/x", None), ("db", None)]), ["web1", "web2/x", "db"]);
        assert_eq!(shortened([("/a/b", None), ("/a/b/c", None)]), ["b", "b/c"]);
        assert_eq!(shortened([("/a/b", None), ("db", None)]), ["/a/b", "db"]);
        assert_eq!(shortened([("/", None), ("/a/b", None)]), ["/", "/a/b"]);
    }

    #[test]
    fn namesakes_are_told_apart() {
        assert_eq!(shortened([("ruby", Some(7)), ("ruby", None)]), ["ruby 7", "ruby #2"]);
    }
}
