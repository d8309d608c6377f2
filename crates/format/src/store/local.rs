//! Files on a local disk.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::{Backend, Contents, Stamp, Step, StoreOptions, Upload, Watcher};
use crate::{Error, Result};

pub(super) fn absolute(location: &str) -> Result<String> {
    let from_url = url::Url::parse(location)
        .ok()
        .filter(|url| url.scheme() == "file")
        .and_then(|url| url.to_file_path().ok());
    let path = std::path::absolute(from_url.unwrap_or_else(|| location.into()))
        .map_err(|error| Error::io("open", format!("{location:?}"), &error))?;
    path.into_os_string()
        .into_string()
        .map_err(|path| Error::invalid(format!("the path {} is not UTF-8", path.display())))
}

#[derive(Clone)]
pub(super) struct Local {
    sync: bool,
    watcher: Option<Watcher>,
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn stamp_of(metadata: &fs::Metadata) -> io::Result<Stamp> {
    Ok(Stamp {
        size: metadata.len(),
        modified: metadata.modified()?,
    })
}

/// The entries of a folder, which may be absent.
fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        other => other?.collect(),
    }
}

impl Local {
    pub(super) fn new(options: &StoreOptions) -> Self {
        Self {
            sync: options.sync,
            watcher: options.watcher.clone(),
        }
    }

    fn step(&self, step: Step, path: &Path) -> io::Result<()> {
        self.watcher
            .as_ref()
            .map_or(Ok(()), |watcher| watcher(step, path))
    }

    fn sync_file(&self, file: &File, path: &Path) -> io::Result<()> {
        if self.sync {
            self.step(Step::Sync, path).and_then(|()| file.sync_data())
        } else {
            Ok(())
        }
    }

    /// A new name survives a power cut only once its folder is synced.
    fn sync_name(&self, path: &Path) -> io::Result<()> {
        if self.sync {
            self.step(Step::SyncFolder, parent(path))
                .and_then(|()| File::open(parent(path))?.sync_all())
        } else {
            Ok(())
        }
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        if folder.is_dir() {
            return Ok(());
        }
        self.create_folder(parent(folder))?;
        self.step(Step::CreateFolder, folder)?;
        fs::create_dir_all(folder)?;
        self.sync_name(folder)
    }

    /// Writes `bytes` to a temporary file beside `path`, under a name that readers ignore.
    fn draft(&self, path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
        self.create_folder(parent(path))?;
        self.step(Step::Create, path)?;
        let mut draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(parent(path))?;
        self.step(Step::Write, path)?;
        draft.as_file_mut().write_all(bytes)?;
        Ok(draft)
    }
}

impl Backend for Local {
    fn read(&self, path: &str) -> Result<Bytes> {
        fs::read(path)
            .map(Bytes::from)
            .map_err(|error| Error::io("read", path, &error))
    }

    fn stamp(&self, path: &str, _: Option<u64>) -> Result<Stamp> {
        fs::metadata(path)
            .and_then(|metadata| stamp_of(&metadata))
            .map_err(|error| Error::io("read", path, &error))
    }

    fn contents(&self, path: &str, _: u64) -> Result<Contents> {
        // SAFETY: Lance's files never change once written, and every length in one is checked
        // against the mapping.
        let mapping = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) });
        Ok(Contents::Mapped(Bytes::from_owner(
            mapping.map_err(|error| Error::io("read", path, &error))?,
        )))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let entries =
            entries(folder.as_ref()).map_err(|error| Error::io("list", folder, &error))?;
        Ok(entries
            .iter()
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect())
    }

    fn walk(&self, folder: &str) -> Result<Vec<(String, Stamp)>> {
        let mut files = Vec::new();
        let mut folders = vec![PathBuf::from(folder)];
        while let Some(folder) = folders.pop() {
            for entry in
                entries(&folder).map_err(|error| Error::io("list", folder.display(), &error))?
            {
                // An entry that has no metadata was removed meanwhile.
                let Ok(metadata) = entry.metadata() else {
                    continue;
                };
                if metadata.is_dir() {
                    folders.push(entry.path());
                } else if let (Some(path), Ok(stamp)) = (entry.path().to_str(), stamp_of(&metadata))
                {
                    files.push((path.to_owned(), stamp));
                }
            }
        }
        Ok(files)
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let path = PathBuf::from(path);
        let file = self
            .create_folder(parent(&path))
            .and_then(|()| self.step(Step::Create, &path))
            .and_then(|()| File::create_new(&path));
        let file = BufWriter::with_capacity(
            64 << 10,
            file.map_err(|error| Error::io("write", path.display(), &error))?,
        );
        Ok(Box::new(LocalUpload {
            disk: self.clone(),
            path,
            file,
        }))
    }

    fn put_new(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let put = |path: &Path| {
            let draft = self.draft(path, &bytes)?;
            self.sync_file(draft.as_file(), path)?;
            self.step(Step::Publish, path)?;
            match draft.persist_noclobber(path) {
                Ok(_) => self.sync_name(path).map(|()| true),
                Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
                Err(failure) => Err(failure.error),
            }
        };
        put(path.as_ref()).map_err(|error| Error::io("write", path, &error))
    }

    fn put_unsynced(&self, path: &str, bytes: Bytes) -> Result<()> {
        let put = |path: &Path| {
            let draft = self.draft(path, &bytes)?;
            self.step(Step::Publish, path)?;
            draft.persist(path)?;
            Ok(())
        };
        put(path.as_ref()).map_err(|error| Error::io("write", path, &error))
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.step(Step::Delete, path.as_ref())
            .and_then(|()| fs::remove_file(path))
            .map_err(|error| Error::io("delete", path, &error))
    }

    fn remove_empty_folder(&self, path: &str) {
        let _ = fs::remove_dir(path);
    }

    fn sync_folder(&self, folder: &str) -> Result<()> {
        self.sync_name(&Path::new(folder).join("any"))
            .map_err(|error| Error::io("sync", folder, &error))
    }
}

struct LocalUpload {
    disk: Local,
    path: PathBuf,
    file: BufWriter<File>,
}

impl Upload for LocalUpload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self
            .disk
            .step(Step::Write, &self.path)
            .and_then(|()| self.file.write_all(bytes));
        written.map_err(|error| Error::io("write", self.path.display(), &error))
    }

    fn finish(&mut self) -> Result<()> {
        let synced = self
            .file
            .flush()
            .and_then(|()| self.disk.sync_file(self.file.get_ref(), &self.path));
        synced
            .and_then(|()| self.disk.sync_name(&self.path))
            .map_err(|error| Error::io("write", self.path.display(), &error))
    }
}
