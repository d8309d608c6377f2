//! The end of a data file, which says where everything else is.

use bytes::Bytes;
use lance_file::format::pb::FileDescriptor;
use lance_file::version::ConcreteFileVersion;
use prost::Message;

use crate::error::parse;
use crate::store::Contents;
use crate::{Cursor, Error, Result};

const FOOTER_BYTES: u64 = 40;
/// Enough for the metadata of most files, so that a remote one opens in one request.
const TAIL_BYTES: u64 = 128 << 10;

pub(super) struct Footer {
    pub(super) version: ConcreteFileVersion,
    pub(super) rows: u64,
    /// Each column's metadata, not parsed until a query wants the column.
    pub(super) columns: Vec<Bytes>,
}

impl Footer {
    pub(super) fn read(contents: &Contents) -> Result<Self> {
        let size = contents.size();
        let tail = contents.read(size.saturating_sub(TAIL_BYTES)..size)?;
        if size < FOOTER_BYTES || !tail.ends_with(b"LANC") {
            return Err(Error::damaged("it is truncated, or not a Lance file"));
        }
        let mut cursor = Cursor::at(&tail, tail.len() - FOOTER_BYTES as usize);
        let metadata = cursor.uint(8)? as u64;
        let column_table = cursor.uint(8)? as u64;
        let buffer_table = cursor.uint(8)? as u64;
        let buffer_count = cursor.uint(4)? as u64;
        let column_count = cursor.uint(4)? as u64;
        let major = cursor.uint(2)? as u16;
        let minor = cursor.uint(2)? as u16;
        let version = ConcreteFileVersion::from_footer_numbers(major, minor)
            .ok()
            .filter(|version| {
                !matches!(version, ConcreteFileVersion::V1 | ConcreteFileVersion::V2_3)
            })
            .ok_or_else(|| {
                Error::damaged(format!(
                    "it claims Lance file version {major}.{minor}, which Pennon does not read"
                ))
            })?;
        let tables_fit = metadata <= column_table
            && column_table.checked_add(column_count * 16) == Some(buffer_table)
            && buffer_table.saturating_add(buffer_count * 16) <= size - FOOTER_BYTES;
        if !tables_fit || buffer_count == 0 {
            return Err(Error::damaged("its footer points outside the file"));
        }

        let region = contents.read(metadata..size)?;
        let mut entries = Cursor::at(&region, (column_table - metadata) as usize);
        let mut next_entry = || -> Result<_> {
            let start = entries.uint(8)? as u64;
            Ok(start..start.saturating_add(entries.uint(8)? as u64))
        };
        let mut columns = Vec::new();
        for _ in 0..column_count {
            let entry = next_entry()?;
            if entry.start < metadata || entry.end > column_table {
                return Err(Error::damaged(
                    "a column's metadata lies outside the footer",
                ));
            }
            columns.push(
                region.slice((entry.start - metadata) as usize..(entry.end - metadata) as usize),
            );
        }
        let descriptor = contents.read(next_entry()?)?;
        Ok(Self {
            version,
            rows: parse(|| FileDescriptor::decode(descriptor))?.length,
            columns,
        })
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.len() + 64).sum()
    }
}
