//! Helpers for the types that Rust and C++ share.

use std::marker::PhantomData;

/// Asserts a shared struct's size and the offsets of its fields, and that it is aligned to 8 bytes.
///
/// `shim/api.hpp` asserts the same numbers of the C++ struct, so a change to one side alone does
/// not compile.
macro_rules! assert_layout {
    ($type:ty, $size:literal, { $($field:ident: $offset:literal),* $(,)? }) => {
        const _: () = {
            assert!(size_of::<$type>() == $size);
            assert!(align_of::<$type>() == 8);
            $(assert!(std::mem::offset_of!($type, $field) == $offset);)*
        };
    };
}

/// Asserts that a shared enum takes one byte, and the value of each variant.
macro_rules! assert_values {
    ($type:ty, { $($variant:ident: $value:literal),* $(,)? }) => {
        const _: () = {
            assert!(size_of::<$type>() == 1);
            $(assert!(<$type>::$variant as u8 == $value);)*
        };
    };
}
pub(crate) use {assert_layout, assert_values};

/// The items of a C++ vector, lent for `'a`. In a C++ struct this is two fields: a pointer and a
/// count.
#[repr(C)]
pub struct List<'a, T> {
    first: *const T,
    count: usize,
    loan: PhantomData<&'a [T]>,
}
assert_layout!(List<usize>, 16, { first: 0, count: 8 });

impl<'a, T> List<'a, T> {
    /// # Safety
    /// Unless `count` is 0, `first` points to that many values, which stay live and unchanged
    /// throughout `'a`.
    pub unsafe fn new(first: *const T, count: usize) -> Self {
        Self {
            first,
            count,
            loan: PhantomData,
        }
    }

    pub fn as_slice(&self) -> &'a [T] {
        // An empty vector's pointer may be null, which a slice's may not.
        if self.count == 0 {
            return &[];
        }
        // SAFETY: by the contract of `new`, which the shim also keeps for the lists that it makes.
        unsafe { std::slice::from_raw_parts(self.first, self.count) }
    }
}
