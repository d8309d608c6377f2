//! Finding input files, and reading their bytes from any number of threads.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};

/// What messages call a reader, which has no name of its own.
pub(crate) const STANDARD_INPUT: &str = "standard input";

/// The paths that a pattern stands for, in natural order. A path that exists is never taken as a
/// glob.
pub fn expand(pattern: &str) -> Result<Vec<PathBuf>> {
    if Path::new(pattern).exists() {
        return Ok(vec![pattern.into()]);
    }
    // A malformed glob is just the name of a file that doesn't exist.
    let matches = glob::glob(pattern).into_iter().flatten();
    let mut paths = matches
        .collect::<std::result::Result<Vec<_>, _>>()
        .map_err(|error| Error::io(pattern, error.into()))?;
    if paths.is_empty() {
        let source = io::Error::new(io::ErrorKind::NotFound, "no such file");
        return Err(Error::io(pattern, source));
    }
    paths.sort_by_cached_key(|path| (natural_key(path), path.clone()));
    Ok(paths)
}

/// Sorts folder by folder, and a run of digits by its value, so that `part-2` comes before
/// `part-10`.
fn natural_key(path: &Path) -> Vec<Vec<u8>> {
    let name_key = |name: &OsStr| {
        let mut key = Vec::new();
        for run in name
            .as_encoded_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
        {
            let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
            if run[0].is_ascii_digit() {
                // Among other characters a number sorts as a digit does, and among numbers by its
                // length first.
                key.push(b'0');
                key.extend(digits.len().to_be_bytes());
            }
            key.extend(digits);
        }
        key
    };
    path.iter().map(name_key).collect()
}

/// A file that can be read more than once.
pub(crate) struct Location {
    pub name: String,
    storage: Storage,
}

enum Storage {
    /// Opened for each read, since an input may have more files than a process can keep open.
    Path(PathBuf),
    Spooled(Arc<File>),
}

impl Location {
    pub fn of_path(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let failed = |error| Error::io(path.display(), error);
        let metadata = path.metadata().map_err(failed)?;
        if metadata.is_dir() {
            Err(Error::in_file(
                &name,
                "this is a folder; name its files, or use a glob",
            ))
        } else if metadata.is_file() {
            let storage = Storage::Path(path.to_owned());
            Ok(Self { name, storage })
        } else {
            Self::spool(name, File::open(path).map_err(failed)?)
        }
    }

    /// Copies a pipe to a temporary file that has no name, and so is never left behind.
    pub fn spool(name: String, mut reader: impl Read) -> Result<Self> {
        let failed = |error| Error::io(format_args!("copying {name} to a temporary file"), error);
        let mut file = tempfile::tempfile().map_err(failed)?;
        io::copy(&mut reader, &mut file).map_err(failed)?;
        let storage = Storage::Spooled(Arc::new(file));
        Ok(Self { name, storage })
    }

    pub fn open(&self) -> Result<Cursor> {
        let failed = |error| Error::io(&self.name, error);
        let file = match &self.storage {
            Storage::Path(path) => Arc::new(File::open(path).map_err(failed)?),
            Storage::Spooled(file) => file.clone(),
        };
        let size = file.metadata().map_err(failed)?.len();
        Ok(Cursor {
            file,
            size,
            offset: 0,
        })
    }
}

/// A reader with a position of its own in a shared file.
pub(crate) struct Cursor {
    file: Arc<File>,
    pub size: u64,
    offset: u64,
}

impl Cursor {
    pub fn at(&self, offset: u64) -> Self {
        Self {
            file: self.file.clone(),
            size: self.size,
            offset,
        }
    }

    /// Checks the range before allocating, as it may come from a damaged file.
    pub fn range(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        if offset.saturating_add(length as u64) > self.size {
            return Err(io::Error::other("it refers to bytes past its end"));
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
