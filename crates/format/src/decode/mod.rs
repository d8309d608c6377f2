//! Pennon's own decoders for pages.

mod bitpack;
mod chunk;
mod codec;
mod constant;
mod fsst;
mod inflate;
mod layers;
mod layout;
mod lists;
mod page;
mod runs;
mod sieve;
mod zipped;

pub(crate) use chunk::{Chunk, Wanted};
pub(crate) use constant::{Constant, Rows as ConstantRows};
pub(crate) use layers::Layers;
pub(crate) use layout::PageEncoding;
pub(crate) use lists::Lists;
pub(crate) use page::{Chunks, PageIndex};
pub use sieve::Affixes;
pub(crate) use zipped::{Unzipped, Zipped};

use arrow::buffer::MutableBuffer;

/// An aligned buffer that only grows, so that decoding a chunk neither allocates nor clears.
#[derive(Default)]
struct Scratch(MutableBuffer);

impl Scratch {
    /// The first `len` bytes, to write to. They may hold stale data.
    #[inline]
    fn room(&mut self, len: usize) -> &mut [u8] {
        if self.0.len() < len {
            self.0.resize(len, 0);
        }
        &mut self.0.as_slice_mut()[..len]
    }

    #[inline]
    fn get<T: bytemuck::Pod>(&self, count: usize) -> &[T] {
        bytemuck::cast_slice(&self.0.as_slice()[..count * size_of::<T>()])
    }
}
