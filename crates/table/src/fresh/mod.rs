//! The fresh tier.

use pennon_format::{Error, Manifest, Result, mem_wal};

/// Answering from the base alone would show stale rows.
pub(crate) fn refuse(manifest: &Manifest) -> Result<()> {
    if manifest.indices.iter().any(|index| index.name == mem_wal::INDEX_NAME) {
        let root = manifest.store.root();
        return Err(Error::unsupported(format!("{root} has a MemWAL, which Pennon does not support")));
    }
    Ok(())
}
