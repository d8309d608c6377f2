//! Sets of rows as an index stores them.
//!
//! A count of parts is followed by each part's high 32 bits, its length in bytes, and a Roaring
//! bitmap of the low 32 bits.

use pennon_format::{Cursor, Error, Result, RowSet};
use roaring::RoaringBitmap;

/// Adds a stored set to `rows`.
pub(crate) fn read_into(stored: &[u8], rows: &mut RowSet) -> Result<()> {
    let mut cursor = Cursor::new(stored);
    for _ in 0..cursor.uint(4)? {
        let high = cursor.uint(4)? as u32;
        let lows = match cursor.prefixed(4)? {
            [] => return Err(Error::unsupported("it lists a fragment without its rows")),
            bytes => RoaringBitmap::deserialize_from(bytes).map_err(Error::damaged)?,
        };
        *rows.entry(high).or_default() |= lows;
    }
    Ok(())
}

pub(crate) fn write(rows: &RowSet) -> Result<Vec<u8>> {
    let mut stored = (rows.len() as u32).to_le_bytes().to_vec();
    for (high, lows) in rows {
        stored.extend(high.to_le_bytes());
        stored.extend((lows.serialized_size() as u32).to_le_bytes());
        lows.serialize_into(&mut stored).map_err(Error::internal)?;
    }
    Ok(stored)
}

pub(crate) fn insert(rows: &mut RowSet, id: u64) {
    rows.entry((id >> 32) as u32).or_default().insert(id as u32);
}

pub(crate) fn of_ids(mut ids: Vec<u64>) -> RowSet {
    ids.sort_unstable();
    let part = |ids: &[u64]| {
        (
            (ids[0] >> 32) as u32,
            ids.iter().map(|&id| id as u32).collect(),
        )
    };
    ids.chunk_by(|a, b| a >> 32 == b >> 32).map(part).collect()
}

pub(crate) fn len(rows: &RowSet) -> usize {
    rows.values().map(|lows| lows.len() as usize).sum()
}
