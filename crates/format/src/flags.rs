//! The features that a manifest can require, and which of them Pennon has.

use crate::{Error, Result};

const READ_WRITE: (bool, bool) = (true, true);
const READ_ONLY: (bool, bool) = (true, false);
const NEITHER: (bool, bool) = (false, false);

/// Each feature's name and whether Pennon can (read, write) it, indexed by flag bit.
const FEATURES: [(&str, (bool, bool)); 19] = [
    ("deletion files", READ_WRITE),
    ("stable row ids", READ_WRITE),
    ("file format 2", READ_WRITE),
    ("table configuration", READ_WRITE),
    ("base paths", READ_WRITE),
    ("disabled transaction files", READ_WRITE),
    ("data overlay files", NEITHER),
    ("covering indices", READ_WRITE),
    ("mixed file versions", READ_WRITE),
    ("fragment reuse with stable row ids", READ_ONLY),
    ("tagged fragment reuse", READ_ONLY),
    ("spilled row lineage", READ_ONLY),
    ("fragment trees", NEITHER),
    ("independent covering fields", READ_ONLY),
    ("managed blobs", READ_ONLY),
    ("non-reusable field ids", READ_WRITE),
    ("zone statistics seeds", READ_ONLY),
    ("clustering and object metadata", READ_ONLY),
    ("indices of row positions beside stable row ids", READ_WRITE),
];

/// A writer flag, set by Lance 15 and unknown to our Lance release: some index holds row positions
/// despite stable row ids, so it does not follow rows to a new fragment. Pennon keeps the flag set,
/// and never moves an index that way.
pub(crate) const POSITIONAL_INDICES: u64 = 1 << 18;

pub(crate) fn check_readable(flags: u64, dataset: &str) -> Result<()> {
    check(flags, dataset, "read", |(read, _)| read)
}

pub(crate) fn check_writable(flags: u64, dataset: &str) -> Result<()> {
    check(flags, dataset, "write to", |(_, write)| write)
}

fn check(
    flags: u64,
    dataset: &str,
    action: &str,
    supported: fn((bool, bool)) -> bool,
) -> Result<()> {
    let lacking =
        (0..64)
            .filter(|bit| flags >> bit & 1 == 1)
            .find_map(|bit| match FEATURES.get(bit) {
                Some((name, support)) => {
                    (!supported(*support)).then(|| format!("{name} (feature flag bit {bit})"))
                }
                None => Some(format!("an unknown feature flag (bit {bit})")),
            });
    lacking.map_or(Ok(()), |name| {
        Err(Error::unsupported(format!(
            "cannot {action} {dataset}: it uses {name}, which Pennon does not support"
        )))
    })
}
