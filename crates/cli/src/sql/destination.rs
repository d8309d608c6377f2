//! Where results go: a stream, or a file that appears whole or not at all.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pennon_format::{Bucket, ObjectWriter, StoreOptions};
use tempfile::TempPath;

use crate::failure::Result;
use crate::signals;

/// How much is uploaded between two looks for a Ctrl-C.
const UPLOAD_STEP_BYTES: u64 = 1 << 20;

/// Names for a descriptor that is already open. Even if it leads to a regular file, that must not
/// be replaced.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];

/// A temporary file that takes its target's place on [`Staged::commit`], and is removed if dropped.
pub enum Staged {
    Local {
        temporary: TempPath,
        target: PathBuf,
    },
    Remote {
        temporary: File,
        upload: ObjectWriter,
    },
}

impl Staged {
    pub fn commit(self) -> Result<()> {
        match self {
            Self::Local { temporary, target } => {
                temporary.persist(target).map_err(io::Error::from)?
            }
            Self::Remote {
                mut temporary,
                mut upload,
            } => {
                temporary.rewind()?;
                while io::copy(&mut (&temporary).take(UPLOAD_STEP_BYTES), &mut upload)? > 0 {
                    signals::check()?;
                }
                upload.finish()?;
            }
        }
        Ok(())
    }
}

/// Opens a temporary file for results that go to an object store.
pub fn create_remote(url: &str, options: &StoreOptions) -> Result<(File, Option<Staged>)> {
    let upload = Bucket::of(url, options)?.create(url)?;
    let temporary = tempfile::tempfile()?;
    Ok((
        temporary.try_clone()?,
        Some(Staged::Remote { temporary, upload }),
    ))
}

/// Standard output without its buffer, which would flush at every line.
pub fn standard_output() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Opens a path for results. A regular file is staged, and a device or a pipe is written in place.
pub fn create(path: &Path) -> io::Result<(File, Option<Staged>)> {
    let existing = fs::metadata(path).ok();
    let is_special = existing.as_ref().is_some_and(|found| !found.is_file());
    let is_descriptor = DESCRIPTORS.iter().any(|name| path.starts_with(name));
    if is_special || is_descriptor {
        return Ok((OpenOptions::new().append(true).open(path)?, None));
    }
    // A symbolic link stays, and the file that it points to is replaced.
    let target = if existing.is_some() {
        path.canonicalize()?
    } else {
        std::path::absolute(path)?
    };
    let folder = target
        .parent()
        .ok_or(io::ErrorKind::IsADirectory)?
        .canonicalize()?;
    let before_umask = Permissions::from_mode(0o666);
    let (file, temporary) = tempfile::Builder::new()
        .prefix(".pennon-")
        .permissions(before_umask)
        .tempfile_in(folder)?
        .into_parts();
    signals::remove_on_exit(&temporary);
    if let Some(replaced) = existing {
        file.set_permissions(replaced.permissions())?;
    }
    Ok((file, Some(Staged::Local { temporary, target })))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_is_replaced_only_on_commit_and_keeps_its_links_and_permissions() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let real = folder.path().join("real.csv");
        let link = folder.path().join("link.csv");
        fs::write(&real, "old")?;
        fs::set_permissions(&real, Permissions::from_mode(0o640))?;
        std::os::unix::fs::symlink(&real, &link)?;

        create(&link)?.0.write_all(b"abandoned")?;
        assert_eq!(fs::read_dir(&folder)?.count(), 2);

        let (mut file, staged) = create(&link)?;
        file.write_all(b"new")?;
        assert_eq!(fs::read_to_string(&real)?, "old");
        staged.expect("a regular file is staged").commit()?;
        assert_eq!(fs::read_to_string(&real)?, "new");
        assert_eq!(fs::metadata(&real)?.permissions().mode() & 0o777, 0o640);
        assert!(link.is_symlink());
        Ok(())
    }

    #[test]
    fn a_device_is_written_in_place() -> io::Result<()> {
        assert!(create(Path::new("/dev/null"))?.1.is_none());
        Ok(())
    }
}
