//! The indices that a commit starts from.
//!
//! A compaction with deferred remapping leaves each index's fragment list unchanged, and records
//! the move in the fragment reuse index. The lists must be brought up to date first, or the commit
//! drops every index segment that seems to cover nothing.

use lance_table::format::pb::fragment_reuse_index_details::{Content, InlineContent};
use lance_table::format::{IndexMetadata, pb};
use lance_table::system_index::frag_reuse::{
    FRAG_REUSE_INDEX_NAME, FragReuseIndex, FragReuseIndexDetails,
};
use prost::Message;

use crate::error::parse;
use crate::{Error, Index, Manifest, Result};

pub(super) fn current(manifest: &Manifest) -> Result<Vec<IndexMetadata>> {
    let decode = |index: &Index| parse(|| IndexMetadata::try_from(index.stored.clone()));
    let mut indices = manifest
        .indices
        .iter()
        .map(decode)
        .collect::<Result<Vec<_>>>()?;
    let Some(record) = manifest
        .indices
        .iter()
        .find(|index| index.name == FRAG_REUSE_INDEX_NAME)
    else {
        return Ok(indices);
    };
    let moves = read_moves(manifest, record)
        .map_err(|error| error.in_file(&manifest.store.locate(&manifest.path())))?;
    let moves = FragReuseIndex::new(uuid::Uuid::nil(), Vec::new(), moves);
    for fragments in indices
        .iter_mut()
        .filter_map(|index| index.fragment_bitmap.as_mut())
    {
        parse(|| moves.remap_fragment_bitmap(fragments))?;
    }
    Ok(indices)
}

fn read_moves(manifest: &Manifest, record: &Index) -> Result<FragReuseIndexDetails> {
    if record.stored.index_version.unwrap_or(0) != 0 {
        return Err(Error::unsupported(format!(
            "cannot write to {}: it uses tagged fragment reuse, which Pennon does not support",
            manifest.store.root()
        )));
    }
    let details = record
        .stored
        .index_details
        .as_ref()
        .map_or(&[][..], |details| &details.value[..]);
    let content = match parse(|| pb::FragmentReuseIndexDetails::decode(details))?.content {
        Some(Content::Inline(content)) => content,
        Some(Content::External(file)) => {
            let (store, folder) = manifest.index_folder(record)?;
            let bytes = store.read(&format!("{folder}/{}", file.path))?;
            let part = bytes
                .get(file.offset as usize..)
                .and_then(|rest| rest.get(..file.size as usize));
            let part =
                part.ok_or_else(|| Error::damaged("its record of reused fragments is truncated"))?;
            parse(|| InlineContent::decode(part))?
        }
        None => return Err(Error::damaged("its record of reused fragments is empty")),
    };
    parse(|| FragReuseIndexDetails::try_from(content))
}
