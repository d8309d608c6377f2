//! Where COPY puts files: a local disk or an object store. Each appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pennon_format::{Bucket, is_url};

use crate::{Error, Result, Session};

pub(super) type Sink<'a> = &'a mut (dyn Write + Send);

pub(super) enum Place {
    Disk { syncs: bool },
    Bucket(Bucket),
}

impl Place {
    pub fn of(target: &str, session: &Session) -> Result<Self> {
        if is_url(target) {
            return Bucket::of(target, session.store_options()).map(Self::Bucket);
        }
        let syncs = session.syncs();
        Ok(Self::Disk { syncs })
    }

    /// Makes or replaces a file with what `fill` writes, unless that fails.
    pub fn write<T>(&self, target: &str, fill: impl FnOnce(Sink) -> Result<T>) -> Result<T> {
        match self {
            Self::Disk { .. } => self.write_to_disk(target, fill),
            Self::Bucket(bucket) => {
                let mut upload = bucket.create(target)?;
                let filled = fill(&mut upload)?;
                upload.finish().map(|()| filled)
            }
        }
    }

    /// Writes a temporary file and renames it.
    fn write_to_disk<T>(&self, target: &str, fill: impl FnOnce(Sink) -> Result<T>) -> Result<T> {
        let failed = |error: io::Error| Error::io("write", target, &error);
        let path = Path::new(target)
            .canonicalize()
            .or_else(|_| std::path::absolute(target))
            .map_err(failed)?;
        let Some(folder) = path.parent().filter(|_| path.is_file() || !path.exists()) else {
            return Err(Error::invalid(format!(
                "cannot write {target}: it is not a regular file"
            )));
        };
        let permissions = path
            .metadata()
            .map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let file = tempfile::Builder::new()
            .prefix(".pennon-")
            .permissions(permissions)
            .tempfile_in(folder)
            .map_err(failed)?;
        let mut sink = BufWriter::new(file.as_file());
        let filled = fill(&mut sink)?;
        sink.flush().map_err(failed)?;
        drop(sink);
        self.sync(file.as_file())
            .and_then(|()| Ok(file.persist(&path)?))
            .and_then(|_| self.sync(&File::open(folder)?))
            .map_err(failed)?;
        Ok(filled)
    }

    /// Whether a folder holds nothing, or does not exist.
    pub fn is_empty(&self, folder: &str) -> Result<bool> {
        match self {
            Self::Bucket(bucket) => Ok(bucket.walk(folder)?.is_empty()),
            Self::Disk { .. } => match fs::read_dir(folder) {
                Ok(mut entries) => Ok(entries.next().is_none()),
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
                Err(error) => Err(Error::io("write into", folder, &error)),
            },
        }
    }

    /// Makes a folder in one that exists, and says whether it is new. An object store has none.
    pub fn create_folder(&self, folder: &str) -> Result<bool> {
        if matches!(self, Self::Bucket(_)) || Path::new(folder).is_dir() {
            return Ok(false);
        }
        fs::create_dir(folder)
            .and_then(|()| self.sync(&File::open(Path::new(folder).join(".."))?))
            .map_err(|error| Error::io("create", folder, &error))?;
        Ok(true)
    }

    /// Removes a file or an empty folder, if it can.
    pub fn discard(&self, path: &str) {
        match self {
            Self::Bucket(bucket) => drop(bucket.delete(path)),
            Self::Disk { .. } => drop(fs::remove_file(path).or_else(|_| fs::remove_dir(path))),
        }
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        match self {
            Self::Disk { syncs: true } => file.sync_all(),
            _ => Ok(()),
        }
    }
}
