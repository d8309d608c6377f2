//! Snapshots and writes, without SQL.

mod fresh;
