mod columns;
mod decoding;
mod mutation;
