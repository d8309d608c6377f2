//! Decompresses LZ4 and Zstandard buffers, each prefixed with its uncompressed length.

use std::cell::RefCell;
use std::io::Read;

use crate::{Cursor, Error, Result};

/// No writer compresses more than this in one buffer, and a damaged length must not reserve more.
const MAX_BYTES: usize = 1 << 30;
const MAX_LZ4_RATIO: usize = 256;
/// Zstandard's best ratio: a block of 128 KiB compresses to no less than 4 bytes.
const MAX_ZSTD_RATIO: usize = 32 << 10;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

#[derive(Clone, Copy, Debug)]
pub(super) enum Scheme {
    Lz4,
    Zstd,
}

thread_local! {
    static ZSTD: RefCell<zstd::zstd_safe::DCtx<'static>> = RefCell::default();
}

impl Scheme {
    pub(super) fn inflate(self, data: &[u8]) -> Result<Vec<u8>> {
        let broken = || Error::damaged(format!("a buffer is not valid {self:?}"));
        let mut cursor = Cursor::new(data);
        match self {
            Self::Lz4 => {
                let len = cursor.uint(4)?;
                if len > MAX_BYTES.min(data.len() * MAX_LZ4_RATIO) {
                    return Err(broken());
                }
                lz4::block::decompress(cursor.rest(), Some(len as i32)).map_err(|_| broken())
            }
            Self::Zstd if data.is_empty() => Ok(Vec::new()),
            // Early writers stored a bare frame.
            Self::Zstd if data.starts_with(&ZSTD_MAGIC) => {
                let mut out = Vec::new();
                let frame = zstd::Decoder::with_buffer(data).map_err(|_| broken())?;
                frame
                    .take(MAX_BYTES as u64)
                    .read_to_end(&mut out)
                    .map_err(|_| broken())?;
                if out.len() < MAX_BYTES {
                    Ok(out)
                } else {
                    Err(broken())
                }
            }
            Self::Zstd => {
                let len = cursor.uint(8)?;
                if len > MAX_BYTES.min(data.len() * MAX_ZSTD_RATIO) {
                    return Err(broken());
                }
                let mut out = Vec::with_capacity(len);
                ZSTD.with_borrow_mut(|context| context.decompress(&mut out, cursor.rest()))
                    .map_err(|_| broken())?;
                Ok(out)
            }
        }
    }
}
