//! LZ4 and Zstandard buffers, each behind its uncompressed length.

use std::cell::RefCell;

use crate::{Cursor, Error, Result};

/// No writer compresses more than this in one buffer, and a damaged length must not reserve more.
const MAX_BYTES: usize = 1 << 30;
const MAX_LZ4_RATIO: usize = 256;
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
                zstd::decode_all(data).map_err(|_| broken())
            }
            Self::Zstd => {
                let len = cursor.uint(8)?;
                if len > MAX_BYTES {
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
