//! Plain files in an object store, apart from any dataset.
//!
//! Their URLs are not decoded, since keys such as `city=New%20York/a.csv` are common among them.

use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::remote::Remote;
use super::{Backend, Contents, StoreOptions, Upload};
use crate::{Error, Result};

/// A connection to a bucket. Its methods take whole URLs.
pub struct Bucket(Remote);

impl Bucket {
    /// The bucket that a URL lies in.
    pub fn of(url: &str, options: &StoreOptions) -> Result<Self> {
        Remote::whole_bucket(url, options).map(Self)
    }

    pub fn open(&self, url: &str) -> Result<Object> {
        let size = self.0.stamp(url, None)?.size;
        self.object(url.to_owned(), size)
    }

    /// The objects under a folder at any depth, but for empty ones.
    pub fn walk(&self, folder: &str) -> Result<Vec<Object>> {
        let listed = self.0.walk(folder)?.into_iter();
        listed
            .map(|(url, stamp)| self.object(url, stamp.size))
            .collect()
    }

    /// Starts writing an object, which appears or is replaced only when it is finished.
    pub fn create(&self, url: &str) -> Result<ObjectWriter> {
        // A put with no key would be a request about the bucket itself.
        if url.ends_with('/') || url.matches('/').count() < 3 {
            return Err(Error::invalid(format!(
                "cannot write {url}: it names no file"
            )));
        }
        Ok(ObjectWriter(self.0.upload(url)))
    }

    pub fn delete(&self, url: &str) -> Result<()> {
        self.0.delete(url)
    }

    fn object(&self, url: String, size: u64) -> Result<Object> {
        let contents = self.0.contents(&url, size)?;
        Ok(Object { url, contents })
    }
}

/// An object that is read by ranges.
pub struct Object {
    pub url: String,
    contents: Contents,
}

impl Object {
    pub fn size(&self) -> u64 {
        self.contents.size()
    }

    /// Reads several ranges in one round trip.
    pub fn read_all(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.contents.read_all(ranges)
    }
}

/// An upload, which is abandoned if it is dropped.
pub struct ObjectWriter(Box<dyn Upload>);

impl ObjectWriter {
    pub fn finish(mut self) -> Result<()> {
        self.0.finish()
    }
}

impl io::Write for ObjectWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The writers of files would blame an error of the kind `Other` on their rows.
        let failed = |error| io::Error::new(io::ErrorKind::ConnectionAborted, error);
        self.0.write(bytes).map_err(failed)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
