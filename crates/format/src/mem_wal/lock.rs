//! Lets the writers of one machine take turns at a dataset, so that they can share an epoch and
//! never fence each other.
//!
//! No acknowledged write depends on this lock: writers that don't share it fence each other, as in
//! Lance.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::{Error, Result, Store};

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);
/// How long a writer waits before it reports which process holds the lock.
const PATIENCE: Duration = Duration::from_secs(1);
/// A lock file holds the 8-byte owner number, and then the id of the process that took it last.
const PROCESS_OFFSET: u64 = 8;

/// The writers' lock on a dataset, held until it is dropped or its process ends.
pub struct Lock {
    file: File,
    owner: u64,
}

/// The lock files' path, without an extension. A remote dataset's are in the temporary folder.
fn place(store: &Store) -> PathBuf {
    if !store.is_remote() {
        return store.locate("_pennon/writers").into();
    }
    // Hash the home folder too, since we could not open another user's lock files.
    let name =
        BuildHasherDefault::<DefaultHasher>::new().hash_one((store.root(), std::env::home_dir()));
    std::env::temp_dir().join(format!("pennon-{name:016x}"))
}

fn open(path: &Path) -> io::Result<File> {
    let open = || {
        File::options()
            .read(true)
            .write(true)
            .create(true)
            .custom_flags(libc::O_NOFOLLOW)
            .open(path)
    };
    open().or_else(|_| {
        // Create only the lock's own folder, so that a deleted dataset is not recreated.
        let _ = path.parent().map(fs::create_dir);
        open()
    })
}

fn describe_holder(file: &File) -> String {
    let mut id = [0; 4];
    if file.read_exact_at(&mut id, PROCESS_OFFSET).is_err() {
        return "another process".into();
    }
    let id = u32::from_le_bytes(id);
    match fs::read_to_string(format!("/proc/{id}/comm")) {
        Ok(name) => format!("process {id} ({})", name.trim_end()),
        Err(_) => format!("process {id}"),
    }
}

/// Waits for the lock on `path`. `holder` is the main lock file, whose holder is reported if the
/// wait is long.
fn wait_for(
    path: &Path,
    holder: &Path,
    go_on: &dyn Fn() -> Result<()>,
    report: &dyn Fn(String),
) -> Result<File> {
    let failed = |error| Error::io("lock", path.display(), &error);
    let file = open(path).map_err(failed)?;
    let mut pause = FIRST_PAUSE;
    let mut report_at = Some(Instant::now() + PATIENCE);
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) => go_on()?,
        }
        if report_at.take_if(|time| Instant::now() >= *time).is_some() {
            // If the main lock is free, the process that is next in the queue has stalled.
            let held = open(holder)
                .ok()
                .filter(|holder| holder.try_lock_shared().is_err());
            report(describe_holder(held.as_ref().unwrap_or(&file)));
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    file.write_all_at(&std::process::id().to_le_bytes(), PROCESS_OFFSET)
        .map_err(failed)?;
    Ok(file)
}

impl Lock {
    /// Waits for the lock for as long as `go_on` succeeds. If that takes long, calls `warn` with a
    /// message that names the holder.
    pub fn take(
        store: &Store,
        go_on: &dyn Fn() -> Result<()>,
        warn: &dyn Fn(&str),
    ) -> Result<Self> {
        let path = place(store).with_extension("lock");
        let report = |holder| {
            warn(&format!(
                "waiting for {holder}, which holds the writers' lock on {}",
                store.root()
            ))
        };
        // The next writer in line holds the queue lock, so that a busy writer can't starve it.
        let queue = wait_for(&path.with_extension("queue"), &path, go_on, &report)?;
        let file = wait_for(&path, &path, go_on, &report)?;
        let _ = queue.unlock();
        let mut owner = [0; 8];
        if file.read_exact_at(&mut owner, 0).is_err() || owner == [0; 8] {
            owner = rand::random_range(1..u64::MAX).to_le_bytes();
            file.write_all_at(&owner, 0)
                .map_err(|error| Error::io("write", path.display(), &error))?;
        }
        Ok(Self {
            file,
            owner: u64::from_le_bytes(owner),
        })
    }

    /// A random number, never 0, that identifies the writers that share this lock file.
    pub fn owner(&self) -> u64 {
        self.owner
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file would not unlock it while a forked child also has it open.
        let _ = self.file.unlock();
    }
}
