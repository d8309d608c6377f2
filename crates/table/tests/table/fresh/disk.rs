//! A disk that knows what has not been synced, under a process that can die at any step.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use pennon_format::{Step, Store, StoreOptions};
use rand::Rng;

#[derive(Default)]
pub struct Disk {
    /// How many more steps succeed.
    pub steps_left: Option<u32>,
    pub has_failed: bool,
    /// Oldest first.
    unsynced_names: Vec<PathBuf>,
    unsynced_contents: BTreeSet<PathBuf>,
    /// Files that are being written to take a name that is in use.
    unsynced_drafts: BTreeSet<PathBuf>,
    drafts: BTreeSet<PathBuf>,
}

impl Disk {
    pub fn store(disk: &Arc<Mutex<Self>>, root: &str) -> Store {
        let disk = disk.clone();
        let watcher = Arc::new(move |step, path: &Path| disk.lock().unwrap().step(step, path));
        super::elsewhere(
            &Store::open(
                root,
                &StoreOptions {
                    watcher: Some(watcher),
                    ..StoreOptions::new(&super::RESOURCES)
                },
            )
            .unwrap(),
        )
    }

    fn step(&mut self, step: Step, path: &Path) -> io::Result<()> {
        if self.steps_left == Some(0) {
            self.has_failed = true;
            return Err(io::Error::other("the process has died"));
        }
        self.steps_left = self.steps_left.map(|steps| steps - 1);
        let exists = path.exists();
        let path = path.components().collect::<PathBuf>();
        if step == Step::Create {
            _ = if exists {
                self.drafts.insert(path.clone())
            } else {
                self.drafts.remove(&path)
            };
        }
        let contents = if self.drafts.contains(&path) {
            &mut self.unsynced_drafts
        } else {
            &mut self.unsynced_contents
        };
        match step {
            Step::CreateFolder | Step::Create | Step::Publish if !exists => {
                self.unsynced_names.push(path)
            }
            Step::Write => _ = contents.insert(path),
            Step::Sync => _ = contents.remove(&path),
            Step::Publish => self
                .unsynced_contents
                .extend(self.unsynced_drafts.take(&path)),
            Step::SyncFolder => self
                .unsynced_names
                .retain(|name| name.parent() != Some(&path)),
            _ => {}
        }
        Ok(())
    }

    /// Takes the newest of the unsynced names, and the ends of the unsynced files.
    pub fn cut_power(&mut self, random: &mut impl Rng) {
        let kept = if random.random_bool(0.7) {
            0
        } else {
            random.random_range(0..=self.unsynced_names.len())
        };
        for path in &self.unsynced_names[kept..] {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        }
        let share: f64 = random.random();
        for file in self
            .unsynced_contents
            .iter()
            .filter_map(|path| fs::File::options().write(true).open(path).ok())
        {
            file.set_len((file.metadata().unwrap().len() as f64 * share) as u64)
                .unwrap();
        }
        *self = Self::default();
    }
}
