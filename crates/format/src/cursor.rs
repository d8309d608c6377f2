//! Reads numbers and lengths from untrusted bytes, within their bounds.

use crate::{Error, Result};

/// Reads little-endian fields from stored bytes, checking every length.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn at(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let taken = self
            .rest()
            .get(..len)
            .ok_or_else(|| Error::damaged("a length runs past the end of its buffer"))?;
        self.position += len;
        Ok(taken)
    }

    /// Reads an unsigned integer of `width` bytes, which must be at most 8.
    #[inline]
    pub fn uint(&mut self, width: usize) -> Result<usize> {
        Ok(self
            .take(width)?
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    /// Reads a length of `width` bytes, and then that many bytes.
    pub fn prefixed(&mut self, width: usize) -> Result<&'a [u8]> {
        let len = self.uint(width)?;
        self.take(len)
    }

    #[inline]
    pub fn align(&mut self, to: usize) {
        self.position = self.position.next_multiple_of(to);
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.position..).unwrap_or_default()
    }
}
