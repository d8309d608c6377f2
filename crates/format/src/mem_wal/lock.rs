//! Lets the writers of one machine take turns at a dataset, so that they can share an epoch and never fence each other.
//!
//! No acknowledged write depends on it: writers who don't share it fence each other, as in Lance.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Error, Result, Store};

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

/// Held until it is dropped, or its process ends.
pub struct Lock {
    file: File,
    owner: u64,
}

fn place(store: &Store) -> PathBuf {
    if !store.is_remote() {
        return store.locate("_pennon/writers").into();
    }
    // Another user's files would be closed to us.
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
        // Only its own folder: a dataset that was removed stays so.
        let _ = path.parent().map(fs::create_dir);
        open()
    })
}

fn wait_for(path: &Path, go_on: &dyn Fn() -> Result<()>) -> Result<File> {
    let failed = |error| Error::io("lock", path.display(), &error);
    let (file, mut pause) = (open(path).map_err(failed)?, FIRST_PAUSE);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) => go_on()?,
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

impl Lock {
    /// Waits for as long as `go_on` succeeds.
    pub fn take(store: &Store, go_on: &dyn Fn() -> Result<()>) -> Result<Self> {
        let path = place(store);
        // Whoever is next holds this one, so that a busy writer can't take turn after turn.
        let queue = wait_for(&path.with_extension("queue"), go_on)?;
        let file = wait_for(&path.with_extension("lock"), go_on)?;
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

    /// A number that only those who take this lock have. Never 0.
    pub fn owner(&self) -> u64 {
        self.owner
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a forked child has the file too.
        let _ = self.file.unlock();
    }
}
