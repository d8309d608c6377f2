//! The file that holds the zone maps of one data file.
//!
//! All numbers are little-endian, and sizes here are in bytes. After the header, which names the
//! data file, each column has its physical position (4), its order (2), and the length (4) and the
//! bytes of its Zstandard-compressed zones. A CRC-32 of all that ends the file. A zone is its NULL
//! count (2), its flags (1), and its two bounds unless all its rows are NULL.

use pennon_format::{Cursor, Error, FileEntry, Fragment, Result, ZONE_ROWS};

use super::{BOUND_BYTES, Zone};
use crate::{Key, Order};

/// Where zone maps are stored, relative to the dataset's root.
pub const FOLDER: &str = "_pennon/zones";
const EXTENSION: &str = ".zones";
const MAGIC_AND_VERSION: &[u8] = b"PNZM\x01\0\0\0";

const HAS_BOUNDS: u8 = 1;
const SHORTENED: [u8; 2] = [2, 4];

pub(super) fn path(file: FileEntry) -> String {
    format!("{FOLDER}/{}{EXTENSION}", file.name())
}

/// The name of the data file whose statistics are at a path.
pub fn data_file_of(path: &str) -> Option<&str> {
    path.strip_prefix(FOLDER)?
        .strip_prefix('/')?
        .strip_suffix(EXTENSION)
}

fn header(fragment: &Fragment, file: FileEntry) -> Vec<u8> {
    let numbers =
        [ZONE_ROWS as u32, fragment.rows(), file.name().len() as u32].map(u32::to_le_bytes);
    [
        MAGIC_AND_VERSION,
        numbers.as_flattened(),
        file.name().as_bytes(),
    ]
    .concat()
}

fn tag(order: Order) -> [u8; 2] {
    let kind = match order {
        Order::Signed(_) => b'i',
        Order::Unsigned(_) => b'u',
        Order::Float(_) => b'f',
        Order::Bytes => b's',
    };
    [kind, order.width() as u8]
}

/// A file of zone maps whose header and checksum are verified. Its columns are still compressed.
pub(super) struct Stored {
    columns: Vec<u8>,
    zones: usize,
}

impl Stored {
    /// `None` if the file is missing, damaged, of another version, or about another data file.
    pub(super) fn read(fragment: &Fragment, file: FileEntry) -> Option<Self> {
        Self::parse(fragment, file, &fragment.store().read(&path(file)).ok()?)
    }

    pub(super) fn parse(fragment: &Fragment, file: FileEntry, bytes: &[u8]) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let columns = body.strip_prefix(&header(fragment, file)[..])?;
        let zones = fragment.rows().div_ceil(ZONE_ROWS as u32) as usize;
        (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then(|| Self {
            columns: columns.to_vec(),
            zones,
        })
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.columns.len()
    }

    pub(super) fn compressed(&self, position: u32, order: Order) -> Option<&[u8]> {
        let mut cursor = Cursor::new(&self.columns);
        loop {
            let found = (cursor.uint(4).ok()?, cursor.take(2).ok()?);
            let compressed = cursor.prefixed(4).ok()?;
            if found == (position as usize, &tag(order)[..]) {
                return Some(compressed);
            }
        }
    }

    pub(super) fn column(&self, position: u32, order: Order) -> Option<Vec<Zone>> {
        let most_bytes = self.zones * (3 + 2 * (4 + BOUND_BYTES));
        let bytes = zstd::bulk::decompress(self.compressed(position, order)?, most_bytes).ok()?;
        let mut cursor = Cursor::new(&bytes);
        (0..self.zones)
            .map(|_| read_zone(&mut cursor, order).ok())
            .collect()
    }
}

fn read_zone(cursor: &mut Cursor, order: Order) -> Result<Zone> {
    let nulls = cursor.uint(2)? as u32;
    let flags = cursor.uint(1)? as u8;
    let mut bound = || {
        if order == Order::Bytes {
            cursor.prefixed(4)
        } else {
            cursor.take(order.width())
        }
        .map(|stored| order.key(stored))
    };
    let bounds = if flags & HAS_BOUNDS == 0 {
        None
    } else {
        Some([bound()?, bound()?])
    };
    Ok(Zone {
        bounds,
        shortened: SHORTENED.map(|flag| flags & flag != 0),
        nulls,
    })
}

fn write_zone(out: &mut Vec<u8>, zone: &Zone, order: Order) {
    out.extend((zone.nulls as u16).to_le_bytes());
    let shortened = SHORTENED
        .iter()
        .zip(zone.shortened)
        .map(|(flag, is_set)| flag * u8::from(is_set))
        .sum::<u8>();
    out.push(HAS_BOUNDS * u8::from(zone.bounds.is_some()) + shortened);
    for bound in zone.bounds.iter().flatten() {
        match bound {
            Key::Number(number) => {
                out.extend(&order.reflect(*number).to_le_bytes()[..order.width()])
            }
            Key::Bytes(bytes) => append_prefixed(out, bytes),
        }
    }
}

fn append_prefixed(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend(bytes);
}

/// Encodes a file of zone maps. Each column is given as its physical position, order and zones.
pub(super) fn encode(
    fragment: &Fragment,
    file: FileEntry,
    columns: &[(u32, Order, Vec<Zone>)],
) -> Result<Vec<u8>> {
    let mut out = header(fragment, file);
    for (position, order, zones) in columns {
        let mut plain = Vec::new();
        zones
            .iter()
            .for_each(|zone| write_zone(&mut plain, zone, *order));
        out.extend(position.to_le_bytes());
        out.extend(tag(*order));
        append_prefixed(
            &mut out,
            &zstd::bulk::compress(&plain, 1).map_err(Error::internal)?,
        );
    }
    out.extend(crc32fast::hash(&out).to_le_bytes());
    Ok(out)
}
