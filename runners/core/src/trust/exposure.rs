//! Inputs that other users can write to, or replace.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const STICKY: u32 = 0o1000;
const GROUP_WRITE: u32 = 0o020;
const GROUP_SEARCH: u32 = 0o010;
const OTHERS_WRITE: u32 = 0o002;
const OTHERS_SEARCH: u32 = 0o001;
/// Enough for any dump tree, and little time if the input is a whole disk by mistake.
const MOST_ENTRIES: usize = 100_000;

#[derive(Default)]
pub struct Exposure {
    pub warnings: Vec<String>,
    /// Inputs, by device and inode.
    examined: HashSet<(u64, u64)>,
    /// The files and folders that have been warned of.
    blamed: HashSet<(u64, u64)>,
    /// For an owner and a group, whether the group is that owner's alone.
    private_groups: HashMap<(u32, u32), bool>,
}

impl Exposure {
    /// `paths` make up one input, which gets at most one warning.
    pub fn examine<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) {
        for path in paths {
            // A pipe's mode says nothing about who writes to it.
            let Some(file) = path.metadata().ok().filter(|it| it.is_file() || it.is_dir()) else { continue };
            if !self.examined.insert((file.dev(), file.ino())) {
                continue;
            }
            let warning = self.blame(path, &file).or_else(|| self.above(path)).or_else(|| self.below(path));
            if let Some(warning) = warning {
                return self.warnings.push(warning);
            }
        }
    }

    /// A warning, if others can write to `path` and that has not been said yet.
    fn blame(&mut self, path: &Path, file: &Metadata) -> Option<String> {
        let (who, change) = match file.mode() {
            mode if mode & OTHERS_WRITE != 0 => ("other users", "go-w"),
            mode if mode & GROUP_WRITE != 0 && !self.has_private_group(file) => {
                ("others in its group", "g-w")
            }
            _ => return None,
        };
        let is_new = self.blamed.insert((file.dev(), file.ino()));
        is_new.then(|| format!("{} is writable by {who}; `chmod {change}` stops that", path.display()))
    }

    /// Whoever can write to a folder can replace what is in it, unless the folder is sticky, as /tmp is.
    fn above(&mut self, path: &Path) -> Option<String> {
        let (mut ways, mut seen) = (vec![std::path::absolute(path).ok()?], HashSet::new());
        while let Some(way) = ways.pop() {
            for step in way.ancestors() {
                let Some(folder) = step.parent().and_then(|it| it.canonicalize().ok()) else { continue };
                if let Ok(target) = step.read_link()
                    && seen.insert(folder.join(&target))
                {
                    ways.push(folder.join(target));
                }
                let shared = folder.metadata().ok().filter(|it| it.mode() & STICKY == 0);
                if let Some(warning) = shared.and_then(|it| self.blame(&folder, &it)) {
                    return Some(format!("{} can be replaced: the folder {warning}", path.display()));
                }
            }
        }
        None
    }

    /// The first of a folder's contents that others can reach and write to.
    fn below(&mut self, path: &Path) -> Option<String> {
        let (mut folders, mut room) = (vec![path.to_owned()], MOST_ENTRIES);
        while let Some(folder) = folders.pop() {
            let is_open = folder.metadata().is_ok_and(|it| {
                it.mode() & OTHERS_SEARCH != 0
                    || it.mode() & GROUP_SEARCH != 0 && !self.has_private_group(&it)
            });
            for entry in folder.read_dir().into_iter().filter(|_| is_open).flatten().flatten() {
                room = room.checked_sub(1)?;
                let path = entry.path();
                let file = path.metadata().ok().filter(|it| it.is_file() || it.is_dir());
                if let Some(warning) = file.and_then(|file| self.blame(&path, &file)) {
                    return Some(warning);
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                }
            }
        }
        None
    }

    /// Many systems give each user a group of their own and a umask of 002, which shares nothing.
    fn has_private_group(&mut self, file: &Metadata) -> bool {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let (user, group) = (file.uid(), file.gid());
        let look_up = || is_private(user, group, &read("/etc/passwd"), &read("/etc/group"));
        *self.private_groups.entry((user, group)).or_insert_with(look_up)
    }
}

/// Whether the group is named for the user and has no other member. One that a directory service keeps
/// counts if it has the user's number; asking the service could open a connection.
fn is_private(user: u32, group: u32, users: &str, groups: &str) -> bool {
    fn entry(table: &str, id: u32) -> Option<Vec<&str>> {
        let mut rows = table.lines().map(|line| Vec::from_iter(line.split(':')));
        rows.find(|fields| fields.len() > 3 && fields[2].parse() == Ok(id))
    }
    match (entry(users, user), entry(groups, group)) {
        (Some(user), Some(group)) => {
            group[0] == user[0] && group[3].split(',').all(|member| member.is_empty() || member == user[0])
        }
        (_, None) => user == group,
        (None, Some(_)) => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_group_is_private_if_only_its_namesake_is_in_it() {
        let users = "one:x:1000:1001::/:\ntwo:x:1002:1002::/:";
        let groups = "one:x:1001:\ntwo:x:1002:two,one\nusers:x:100:";
        let cases =
            [(1000, 1001, true), (1002, 1002, false), (1000, 100, false), (7, 7, true), (7, 8, false)];
        for (user, group, expected) in cases {
            assert_eq!(super::is_private(user, group, users, groups), expected, "{user}:{group}");
        }
    }
}
