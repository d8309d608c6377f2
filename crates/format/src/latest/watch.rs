//! Follows a long local history through inotify, so that a statement's cost does not grow with the
//! versions.
//!
//! The kernel queues an event before the call that caused it returns. So a commit that any process
//! has reported is among the events, just as it would be in a listing.

use std::collections::{HashMap, HashSet};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::Result;
use crate::versions::VersionFile;

/// A shorter history is as quick to list as to watch.
const LONG_HISTORY: usize = 32;
/// Closing an inotify handle takes as long as listing this many names. A process opens one only
/// after it has listed that many, so a short-lived process never does.
const NAMES_BEFORE_WATCHING: usize = 50_000;
const MOST_FOLDERS: usize = 1024;
/// The `statfs` magic numbers of ext4, XFS, Btrfs, tmpfs and overlayfs. A network file system does
/// not report other machines' changes.
const LOCAL_FILE_SYSTEMS: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630];

/// The kernel's number for a watched folder.
type WatchId = i32;

pub(crate) struct Watches {
    /// The id of the owning process. A forked child shares the inotify handle, and must not consume
    /// its parent's events.
    process: u32,
    names_listed: AtomicUsize,
    watcher: Mutex<Option<Watcher>>,
}

struct Watcher {
    handle: OwnedFd,
    folders: HashSet<String>,
    latest: HashMap<WatchId, VersionFile>,
}

impl Watches {
    pub(crate) fn new() -> Self {
        Self {
            process: std::process::id(),
            names_listed: AtomicUsize::new(0),
            watcher: Mutex::new(None),
        }
    }

    /// The greatest of the versions that `list` would find in the folder.
    pub(super) fn latest(
        &self,
        folder: &str,
        list: impl Fn() -> Result<Vec<VersionFile>>,
    ) -> Result<Option<VersionFile>> {
        let is_watching = self.names_listed.load(Relaxed) >= NAMES_BEFORE_WATCHING
            && self.process == std::process::id();
        let lock = || self.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        if is_watching
            && let Some(watcher) = lock().as_mut()
            && let Some(watch) = watcher.watch(folder)
        {
            return watcher.latest(watch, list);
        }

        let files = list()?;
        if files.len() > LONG_HISTORY {
            self.names_listed.fetch_add(files.len(), Relaxed);
            if is_watching && is_local(folder) {
                let mut watcher = lock();
                *watcher = watcher.take().or_else(Watcher::open);
                if let Some(watcher) = watcher
                    .as_mut()
                    .filter(|watcher| watcher.folders.len() < MOST_FOLDERS)
                {
                    watcher.folders.insert(folder.to_owned());
                }
            }
        }
        Ok(files.into_iter().max())
    }
}

fn is_local(folder: &str) -> bool {
    rustix::fs::statfs(folder)
        .is_ok_and(|system| LOCAL_FILE_SYSTEMS.contains(&(system.f_type as u32)))
}

impl Watcher {
    /// `None` once the user has as many handles as the system allows.
    fn open() -> Option<Self> {
        let handle = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self {
            handle,
            folders: HashSet::new(),
            latest: HashMap::new(),
        })
    }

    /// Returns the folder's watch id, if it is one to watch. Asks the kernel every time, since a
    /// new folder may have replaced the one at this path, and would get a different id.
    fn watch(&self, folder: &str) -> Option<WatchId> {
        if !self.folders.contains(folder) || !is_local(folder) {
            return None;
        }
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        inotify::add_watch(&self.handle, folder, changes).ok()
    }

    fn latest(
        &mut self,
        watch: WatchId,
        list: impl Fn() -> Result<Vec<VersionFile>>,
    ) -> Result<Option<VersionFile>> {
        self.take_events();
        if let Some(&latest) = self.latest.get(&watch) {
            return Ok(Some(latest));
        }
        // Changes made during the listing will show up in the next events.
        let latest = list()?.into_iter().max();
        self.latest.extend(latest.map(|latest| (watch, latest)));
        Ok(latest)
    }

    /// Applies the queued events. If they leave a folder's latest version in doubt, forgets it, so
    /// that the folder is listed again.
    fn take_events(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.handle, &mut buffer);
        loop {
            let event = match events.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return,
                Err(_) => return self.latest.clear(),
            };
            let Some(name) = event.file_name() else {
                // The queue has overflowed, or a folder is gone.
                self.latest.clear();
                continue;
            };
            let file = name.to_str().ok().and_then(VersionFile::parse);
            let Some((file, latest)) = file.zip(self.latest.get_mut(&event.wd())) else {
                continue;
            };
            if event
                .events()
                .intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO)
            {
                *latest = file.max(*latest);
            } else if file == *latest {
                self.latest.remove(&event.wd());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::fs;

    use super::*;

    #[test]
    fn a_watched_folder_is_listed_only_when_its_events_leave_a_doubt() {
        let root = tempfile::tempdir_in("/dev/shm").unwrap();
        let folder = root.path().join("_versions");
        let path = |version: u64| folder.join(format!("{version}.manifest"));
        let fill = |versions: std::ops::Range<u64>| {
            versions.for_each(|version| fs::write(path(version), "").unwrap())
        };
        let listings = Cell::new(0);
        let list = || {
            listings.set(listings.get() + 1);
            let names = fs::read_dir(&folder)
                .unwrap()
                .map(|entry| entry.unwrap().file_name());
            Ok(names
                .filter_map(|name| VersionFile::parse(name.to_str()?))
                .collect())
        };
        let watches = Watches::new();
        // Returns the latest version, and how many listings it took to find.
        let latest = || {
            (
                watches
                    .latest(folder.to_str().unwrap(), list)
                    .unwrap()
                    .unwrap()
                    .version,
                listings.take(),
            )
        };

        fs::create_dir(&folder).unwrap();
        fill(1..1001);
        while latest() == (1000, 1) {}
        assert_eq!(latest(), (1000, 0));

        // A gap, as a cleanup leaves, and a stalled commit that lands in it.
        fill(1001..1004);
        fs::remove_file(path(1001)).unwrap();
        fs::remove_file(path(1002)).unwrap();
        fill(1001..1002);
        assert_eq!(latest(), (1003, 0));

        fs::remove_file(path(1003)).unwrap();
        assert_eq!(latest(), (1001, 1));

        fs::rename(&folder, root.path().join("moved")).unwrap();
        fs::create_dir(&folder).unwrap();
        fill(1..3);
        assert_eq!(latest(), (2, 1));

        let queue = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        let past_the_queue = queue.trim().parse::<u64>().unwrap().min(100_000) + 10;
        fill(3..past_the_queue);
        assert_eq!(latest().0, past_the_queue - 1);
    }
}
