//! Compactions that indices have not caught up with.
//!
//! A compaction with deferred remapping leaves the indices as they are, and records where each row
//! went in the fragment reuse index. Whoever reads an index must follow that record.

use lance_table::format::pb;
use lance_table::format::pb::fragment_reuse_index_details::{Content, InlineContent};
use lance_table::system_index::frag_reuse::{
    CompactFragReuseIndex, FRAG_REUSE_INDEX_NAME, FragReuseIndexDetails,
};
use prost::Message;
use roaring::RoaringBitmap;

use crate::error::parse;
use crate::{Error, Index, Manifest, Result, RowSet};

pub(crate) struct Moves {
    record: CompactFragReuseIndex,
    /// The fragments that some compaction has rewritten.
    rewritten: RoaringBitmap,
}

impl Manifest {
    pub fn record_of_moves(&self) -> Option<&Index> {
        let mut indices = self.indices.iter();
        indices.find(|index| index.name == FRAG_REUSE_INDEX_NAME)
    }

    pub(crate) fn moves(&self) -> Result<Option<&Moves>> {
        if let Some(known) = self.moves.get() {
            return Ok(known.as_ref());
        }
        let moves = self
            .record_of_moves()
            .map(|record| Moves::read(self, record));
        let moves = moves
            .transpose()
            .map_err(|error| error.in_file(&self.store.locate(&self.path())))?;
        Ok(self.moves.get_or_init(|| moves).as_ref())
    }
}

impl Moves {
    fn read(manifest: &Manifest, record: &Index) -> Result<Self> {
        if record.version() != 0 {
            return Err(Error::unsupported(format!(
                "{} uses tagged fragment reuse, which Pennon does not support",
                manifest.store.root()
            )));
        }
        let details = record.stored.index_details.as_ref();
        let details = details.map_or(&[][..], |details| &details.value[..]);
        let content = match parse(|| pb::FragmentReuseIndexDetails::decode(details))?.content {
            Some(Content::Inline(content)) => content,
            Some(Content::External(file)) => {
                let (store, folder) = manifest.index_folder(record)?;
                let bytes = store.read(&format!("{folder}/{}", file.path))?;
                let part = bytes
                    .get(file.offset as usize..)
                    .and_then(|rest| rest.get(..file.size as usize))
                    .ok_or_else(|| Error::damaged("its record of reused fragments is truncated"))?;
                parse(|| InlineContent::decode(part))?
            }
            None => return Err(Error::damaged("its record of reused fragments is empty")),
        };
        let details = parse(|| FragReuseIndexDetails::try_from(content))?;
        let rewritten = details
            .versions
            .iter()
            .flat_map(|version| version.old_frag_ids());
        Ok(Self {
            rewritten: rewritten.map(|id| id as u32).collect(),
            record: parse(|| CompactFragReuseIndex::try_new(uuid::Uuid::nil(), details))?,
        })
    }

    pub(crate) fn follow_fragments(&self, fragments: &mut RoaringBitmap) -> Result<()> {
        parse(|| self.record.remap_fragment_bitmap(fragments))
    }

    /// Where the row at an old address is now, unless a compaction dropped it.
    pub(super) fn follow_row(&self, address: u64) -> Option<u64> {
        if self.rewritten.contains((address >> 32) as u32) {
            self.record.remap_row_id(address)
        } else {
            Some(address)
        }
    }

    /// Where the rows at some old addresses are now. Those that a compaction dropped are left out.
    pub(super) fn follow_rows(&self, mut rows: RowSet) -> RowSet {
        let moved = rows.extract_if(.., |&fragment, _| self.rewritten.contains(fragment));
        for (fragment, old_rows) in moved.collect::<Vec<_>>() {
            let old = old_rows
                .iter()
                .map(|row| u64::from(fragment) << 32 | u64::from(row));
            for new in old.filter_map(|address| self.record.remap_row_id(address)) {
                rows.entry((new >> 32) as u32)
                    .or_default()
                    .insert(new as u32);
            }
        }
        rows
    }
}
