//! Encodes the next manifest, preserving every part of the previous one that the commit does not
//! change, even fields that our Lance release does not know.

use std::collections::HashMap;

use lance_table::format::{self as lance, IndexMetadata, WriterVersion, pb};
use prost::Message;

use crate::manifest::LIBRARY;
use crate::{Index, Manifest, Result, mem_wal, wire};

const SCHEMA_TAGS: [u32; 2] = [1, 5];
const FRAGMENTS_TAG: u32 = 2;
/// What a commit may change of a fragment: its files, its deletions, and when its rows were updated.
const CHANGING_FRAGMENT_TAGS: [u32; 4] = [2, 3, 7, 13];
const INDICES_TAG: u32 = 1;
/// The last field of each message that our Lance release reads and writes back.
const LAST_MANIFEST_TAG: u32 = 24;
const LAST_INDEX_TAG: u32 = 11;

pub(super) fn manifest_file(
    next: lance::Manifest,
    indices: &[IndexMetadata],
    previous: Option<&Manifest>,
    folded: &[mem_wal::Folded],
) -> Result<Vec<u8>> {
    let section = match indices {
        [] => Vec::new(),
        _ => index_section(indices, previous, folded)?,
    };
    with_section(next, &section, previous)
}

/// The stored records of those of a version's indices that are wanted, as a part of a section.
pub(super) fn records_of(
    manifest: &Manifest,
    is_wanted: impl Fn(&Index) -> bool,
) -> Result<Vec<u8>> {
    let records = wire::repeated(manifest.index_section()?, INDICES_TAG)?;
    let mut section = Vec::new();
    for (_, record) in (manifest.indices.iter().zip(records)).filter(|(index, _)| is_wanted(index))
    {
        wire::append(&mut section, INDICES_TAG, record);
    }
    Ok(section)
}

/// A manifest file whose section of indices is encoded already.
pub(super) fn with_section(
    mut next: lance::Manifest,
    section: &[u8],
    previous: Option<&Manifest>,
) -> Result<Vec<u8>> {
    let library = LIBRARY.to_owned();
    let version = env!("CARGO_PKG_VERSION").to_owned();
    next.writer_version = Some(WriterVersion {
        library,
        version,
        prerelease: None,
        build_metadata: None,
    });
    let mut file = Vec::new();
    next.index_section = (!section.is_empty()).then_some(0);
    if !section.is_empty() {
        append_sized(&mut file, section);
    }
    let start = file.len() as u64;
    append_sized(&mut file, &message(&next, previous)?);
    const FOOTER_VERSION: [u8; 4] = [0, 0, 2, 0];
    Ok([&file[..], &start.to_le_bytes(), &FOOTER_VERSION, b"LANC"].concat())
}

fn append_sized(file: &mut Vec<u8>, message: &[u8]) {
    file.extend((message.len() as u32).to_le_bytes());
    file.extend(message);
}

fn message(next: &lance::Manifest, previous: Option<&Manifest>) -> Result<Vec<u8>> {
    let mut stored = pb::Manifest::from(next);
    let Some(previous) = previous else {
        return Ok(stored.encode_to_vec());
    };
    let fragments = std::mem::take(&mut stored.fragments);
    let same_schema = next.schema.fields == previous.lance.schema.fields
        && next.schema.metadata == previous.lance.schema.metadata;
    let changed = |tag| tag <= LAST_MANIFEST_TAG && !(same_schema && SCHEMA_TAGS.contains(&tag));
    let mut message = wire::splice(&stored.encode_to_vec(), previous.message()?, changed)?;

    let old = previous
        .fragments
        .iter()
        .zip(wire::repeated(previous.message()?, FRAGMENTS_TAG)?);
    let old: HashMap<_, _> = old
        .map(|(fragment, bytes)| (fragment.id(), (&fragment.lance, bytes)))
        .collect();
    for (fragment, stored) in next.fragments.iter().zip(fragments) {
        let bytes = match old.get(&fragment.id) {
            None => stored.encode_to_vec(),
            Some((old, bytes)) if *old == fragment => bytes.to_vec(),
            Some((_, bytes)) => wire::splice(&stored.encode_to_vec(), bytes, |tag| {
                CHANGING_FRAGMENT_TAGS.contains(&tag)
            })?,
        };
        wire::append(&mut message, FRAGMENTS_TAG, &bytes);
    }
    Ok(message)
}

fn index_section(
    indices: &[IndexMetadata],
    previous: Option<&Manifest>,
    folded: &[mem_wal::Folded],
) -> Result<Vec<u8>> {
    let old_section = previous.map_or(Ok(&[][..]), Manifest::index_section)?;
    let old: Vec<_> = previous
        .iter()
        .flat_map(|manifest| &manifest.indices)
        .zip(wire::repeated(old_section, INDICES_TAG)?)
        .collect();
    let mut section = wire::splice(&[], old_section, |tag| tag == INDICES_TAG)?;
    for index in indices {
        let mut stored = pb::IndexMetadata::from(index);
        // Match the MemWAL's record by name, since it takes a new id whenever it changes.
        let is_mem_wal = index.name == mem_wal::INDEX_NAME;
        let same = old.iter().find(|(old, _)| {
            if is_mem_wal {
                old.name == index.name
            } else {
                old.stored.uuid == stored.uuid
            }
        });
        let Some((old, old_bytes)) = same else {
            wire::append(&mut section, INDICES_TAG, &stored.encode_to_vec());
            continue;
        };
        if let (true, Some(details), Some(old_details)) = (
            is_mem_wal,
            &mut stored.index_details,
            &old.stored.index_details,
        ) {
            details.value = wire::splice(&details.value, &old_details.value, |tag| {
                mem_wal::PROGRESS_TAGS.contains(&tag)
            })?;
            mem_wal::record_folded(&mut stored, folded)?;
        }
        wire::append(
            &mut section,
            INDICES_TAG,
            &wire::splice(&stored.encode_to_vec(), old_bytes, |tag| {
                tag <= LAST_INDEX_TAG
            })?,
        );
    }
    Ok(section)
}
