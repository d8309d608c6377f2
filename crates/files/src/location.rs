//! Reading an input file's bytes from any number of threads.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;

use crate::compression::Decoder;
use crate::error::{Error, Result};
use crate::paths::InputPath;
use crate::remote::{RemoteFile, Windows};
use crate::text::TextReader;

/// What messages call a reader, which has no name of its own.
pub(crate) const STANDARD_INPUT: &str = "standard input";

/// A file that can be read more than once.
pub(crate) struct Location {
    pub name: String,
    storage: Storage,
}

enum Storage {
    /// Opened for each read, since an input may have more files than a process can keep open.
    Path(PathBuf),
    Spooled(Arc<File>),
    Remote(Arc<dyn RemoteFile>),
}

impl Location {
    pub fn of(input: &InputPath) -> Result<Self> {
        match &input.remote {
            Some(file) => Ok(Self {
                name: input.path.display().to_string(),
                storage: Storage::Remote(file.clone()),
            }),
            None => Self::of_path(&input.path),
        }
    }

    fn of_path(path: &Path) -> Result<Self> {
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
            Storage::Path(path) => Handle::Local(Arc::new(File::open(path).map_err(failed)?)),
            Storage::Spooled(file) => Handle::Local(file.clone()),
            Storage::Remote(file) => Handle::Remote(Arc::new(Windows::whole(file.clone()))),
        };
        let size = match &file {
            Handle::Local(file) => file.metadata().map_err(failed)?.len(),
            Handle::Remote(windows) => windows.file.size(),
        };
        Ok(Cursor {
            file,
            size,
            offset: 0,
        })
    }

    /// The file as text, unpacked if it is compressed.
    pub fn text(&self, encoding: Option<&'static Encoding>) -> Result<TextReader> {
        let bytes = Decoder::new(&self.name, self.open()?);
        Ok(TextReader::new(&self.name, bytes, encoding))
    }
}

/// A reader with a position of its own in a shared file.
pub(crate) struct Cursor {
    file: Handle,
    pub size: u64,
    offset: u64,
}

#[derive(Clone)]
enum Handle {
    Local(Arc<File>),
    Remote(Arc<Windows>),
}

impl Cursor {
    pub fn at(&self, offset: u64) -> Self {
        Self {
            file: self.file.clone(),
            size: self.size,
            offset,
        }
    }

    /// A cursor that is going to read these spans. Of a remote file, it fetches ahead only in them.
    pub fn for_spans(&self, spans: impl IntoIterator<Item = Range<u64>>) -> io::Result<Self> {
        let mut cursor = self.at(0);
        if let Handle::Remote(windows) = &mut cursor.file {
            let spans = spans.into_iter().collect();
            *windows = Arc::new(Windows::onto(windows.file.clone(), spans)?);
        }
        Ok(cursor)
    }

    /// Checks the range before allocating, as it may come from a damaged file.
    pub fn range(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        if offset.saturating_add(length as u64) > self.size {
            return Err(io::Error::other("it refers to bytes past its end"));
        }
        let mut bytes = vec![0; length];
        self.at(offset).read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.file {
            Handle::Local(file) => file.read_at(buffer, self.offset),
            Handle::Remote(windows) => windows.read_at(buffer, self.offset),
        }?;
        self.offset += count as u64;
        Ok(count)
    }
}
