//! Finding the files that a path or a glob names.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};

use crate::error::{Error, Result};
use crate::remote::RemoteFile;

/// A file to read, on a local disk or in an object store.
#[derive(Clone)]
pub struct InputPath {
    pub(crate) path: PathBuf,
    pub(crate) remote: Option<Arc<dyn RemoteFile>>,
}

impl InputPath {
    /// A file in an object store. Its URL tells its format and its `key=value` folders.
    pub fn remote(url: &str, file: Arc<dyn RemoteFile>) -> Self {
        Self {
            path: url.into(),
            remote: Some(file),
        }
    }
}

impl From<PathBuf> for InputPath {
    fn from(path: PathBuf) -> Self {
        Self { path, remote: None }
    }
}

/// The local paths that a pattern stands for, in natural order. A path that exists is never taken
/// as a glob.
pub fn expand(pattern: &str) -> Result<Vec<PathBuf>> {
    if Path::new(pattern).exists() {
        return Ok(vec![pattern.into()]);
    }
    // A malformed glob is just the name of a file that doesn't exist.
    let matches = glob::glob(&down_to_files(pattern)).into_iter().flatten();
    let mut paths = matches
        .collect::<std::result::Result<Vec<_>, _>>()
        .map_err(|error| Error::io(pattern, error.into()))?;
    if pattern.contains("**") {
        // What these folders hold is matched by itself.
        paths.retain(|path| !path.is_dir());
    }
    in_natural_order(pattern, paths, |path| path)
}

/// The folder that holds every match of a glob, with its last slash. `None` if it is no glob.
pub fn glob_folder(pattern: &str) -> Option<&str> {
    let literal = &pattern[..pattern.find(['*', '?', '['])?];
    Some(&literal[..literal.rfind('/').map_or(0, |slash| slash + 1)])
}

/// Like [`expand`], among the files that a listing gave.
pub fn select(pattern: &str, mut listed: Vec<InputPath>) -> Result<Vec<InputPath>> {
    if let Some(exact) = listed.iter().find(|file| file.path == Path::new(pattern)) {
        return Ok(vec![exact.clone()]);
    }
    let options = MatchOptions {
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    match Pattern::new(&down_to_files(pattern)) {
        Ok(glob) => listed.retain(|file| glob.matches_path_with(&file.path, options)),
        Err(_) => listed.clear(),
    }
    in_natural_order(pattern, listed, |file| &file.path)
}

/// A last `**` would match only folders.
fn down_to_files(pattern: &str) -> String {
    let files = if pattern.ends_with("**") { "/*" } else { "" };
    [pattern, files].concat()
}

fn in_natural_order<T>(
    pattern: &str,
    mut matches: Vec<T>,
    path: impl Fn(&T) -> &PathBuf,
) -> Result<Vec<T>> {
    if matches.is_empty() {
        let source = io::Error::new(io::ErrorKind::NotFound, "no such file");
        return Err(Error::io(pattern, source));
    }
    matches.sort_by_cached_key(|file| (natural_key(path(file)), path(file).clone()));
    Ok(matches)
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
