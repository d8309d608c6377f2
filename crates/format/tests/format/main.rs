//! Pennon's reading and writing of Lance files, against Lance's own.

mod columns;
mod decoding;
mod mutation;
