//! Hands over the vectors of a column one by one, from where they lie.

use arrow::array::{Array, AsArray};
use arrow::util::bit_chunk_iterator::UnalignedBitChunk;

use super::ColumnReader;
use super::pages::Visited;
use crate::{Error, Result, Selection, fixed_width};

impl ColumnReader {
    /// Calls `visit` with the position and the bytes of each selected row of a column of vectors.
    /// The bytes are `None` if the vector, or any of its items, is NULL.
    pub fn visit_vectors(
        &mut self,
        selection: &Selection,
        visit: &mut dyn FnMut(usize, Option<&[u8]>),
    ) -> Result<()> {
        if !self.decodes(std::slice::from_ref(selection))? {
            return self.visit_decoded_vectors(selection, visit);
        }
        let items = self.leaves[0].leaf.vector_items.unwrap_or(0);
        let mut visit_piece = |visited: Visited| {
            let piece = visited.piece;
            let is_whole = |row: usize| {
                visited.item_validity.is_none_or(|(bits, first)| {
                    UnalignedBitChunk::new(bits, first + row * items, items).count_ones() == items
                })
            };
            selection.for_each(piece.at, piece.len, |row| {
                visit(piece.at + row, piece.get(row).filter(|_| is_whole(row)));
            });
            Ok(())
        };
        self.walk(selection, None, &mut visit_piece).map(drop)
    }

    fn visit_decoded_vectors(
        &mut self,
        selection: &Selection,
        visit: &mut dyn FnMut(usize, Option<&[u8]>),
    ) -> Result<()> {
        let unfit = || Error::internal("a column holds no vectors");
        self.for_each_run(selection, |at, run| {
            let vectors = run.as_fixed_size_list_opt().ok_or_else(unfit)?;
            let width = fixed_width(vectors.data_type()).ok_or_else(unfit)?;
            let items = vectors.value_length() as usize;
            let values = vectors.values().to_data();
            let bytes = values.buffers().first().ok_or_else(unfit)?;
            let bytes = &bytes[values.offset() * width / items..];
            let is_whole = |row: usize| {
                let has_nulls = values
                    .nulls()
                    .is_some_and(|nulls| nulls.slice(row * items, items).null_count() > 0);
                vectors.is_valid(row) && !has_nulls
            };
            selection.for_each(at, run.len(), |row| {
                visit(
                    at + row,
                    is_whole(row).then(|| &bytes[row * width..][..width]),
                );
            });
            Ok(())
        })
    }
}
