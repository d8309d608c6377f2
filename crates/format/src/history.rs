//! What other tools have done to a dataset, read from its manifests without parsing their
//! fragments.

use std::time::SystemTime;

use lance_table::format::pb;
use lance_table::format::pb::transaction::Operation;
use prost::Message;

use crate::error::parse;
use crate::manifest::{LIBRARY, message_start};
use crate::versions::VersionFile;
use crate::{Cursor, ErrorKind, Manifest, Result, Store, if_found};

/// How many manifests are fetched from an object store at a time.
const REMOTE_BATCH: u64 = 32;

/// The fields of a manifest that say who made it, and how.
#[derive(Message)]
struct Header {
    #[prost(string, tag = "12")]
    transaction_file: String,
    #[prost(message, optional, tag = "13")]
    writer: Option<pb::manifest::WriterVersion>,
    #[prost(message, optional, tag = "7")]
    timestamp: Option<prost_types::Timestamp>,
    #[prost(uint64, optional, tag = "23")]
    transaction_section: Option<u64>,
}

/// What made a version.
#[derive(Clone, Copy)]
enum Origin {
    Pennon,
    Restore(SystemTime),
    /// Another tool's operation, other than a restore, that our Lance release knows.
    Known,
    /// The transaction record is missing or can't be decoded.
    Unknown,
}

impl Origin {
    fn of(store: &Store, bytes: &[u8]) -> Result<Self> {
        let message = Cursor::at(bytes, message_start(bytes)?).prefixed(4)?;
        let header = parse(|| Header::decode(message))?;
        // A restore or a clone copies the old writer's name, so the name alone doesn't identify
        // Pennon. Unlike Pennon, they embed their transaction record in the manifest.
        let record = match header.transaction_section {
            Some(start) => Some(Cursor::at(bytes, start as usize).prefixed(4)?.to_vec()),
            None if header
                .writer
                .is_some_and(|writer| writer.library == LIBRARY) =>
            {
                return Ok(Self::Pennon);
            }
            None if header.transaction_file.is_empty() => None,
            None => if_found(store.read(&format!("_transactions/{}", header.transaction_file)))?
                .map(Vec::from),
        };
        let transaction = record.and_then(|record| pb::Transaction::decode(&record[..]).ok());
        Ok(
            match transaction.and_then(|transaction| transaction.operation) {
                Some(Operation::Restore(_)) => Self::Restore(parse(|| {
                    SystemTime::try_from(header.timestamp.unwrap_or_default())
                })?),
                Some(_) => Self::Known,
                None => Self::Unknown,
            },
        )
    }

    /// `None` if the version is gone or damaged.
    fn read(store: &Store, file: VersionFile) -> Result<Option<Self>> {
        match store
            .read(&file.path())
            .and_then(|bytes| Self::of(store, &bytes))
        {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Damaged) => {
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

/// A version in which another tool restored an earlier version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restore {
    pub version: u64,
    /// The earlier of the manifest's timestamp and its file's modification time. The latter alone
    /// would be too late in a copy of the dataset.
    pub time: SystemTime,
}

impl Manifest {
    /// Whether this version is itself a restore.
    pub fn is_restore(&self) -> bool {
        matches!(Origin::of(&self.store, &self.bytes), Ok(Origin::Restore(_)))
    }

    /// Whether Pennon committed this version.
    pub fn is_ours(&self) -> bool {
        self.lance.transaction_section.is_none()
            && self
                .lance
                .writer_version
                .as_ref()
                .is_some_and(|writer| writer.library == LIBRARY)
    }

    /// The newest restore, at or before this version, with no Pennon commit after it.
    ///
    /// The search ends at a missing version, which may have been such a commit.
    pub fn unsettled_restore(&self) -> Result<Option<Restore>> {
        if let Some(known) = self.restore.get() {
            return Ok(*known);
        }
        let found = if self.is_ours() {
            None
        } else {
            self.search_for_restore()?
        };
        Ok(*self.restore.get_or_init(|| found))
    }

    fn search_for_restore(&self) -> Result<Option<Restore>> {
        let store = &self.store;
        let mut files = vec![self.file];
        let mut origins = vec![Some(
            Origin::of(store, &self.bytes).unwrap_or(Origin::Unknown),
        )];
        let mut oldest = self.version();
        while !files.is_empty() {
            for (file, origin) in files.iter().zip(origins) {
                match origin {
                    None | Some(Origin::Pennon) => return Ok(None),
                    Some(Origin::Restore(time)) => {
                        let stored = if_found(store.stamp(&file.path(), None))?;
                        let time = stored.map_or(time, |stamp| stamp.modified.min(time));
                        return Ok(Some(Restore {
                            version: file.version,
                            time,
                        }));
                    }
                    Some(Origin::Known | Origin::Unknown) => oldest = file.version,
                }
            }
            let previous = VersionFile {
                version: oldest.saturating_sub(1),
                ..self.file
            };
            if let Some(known) =
                Self::cached(store, previous)?.and_then(|manifest| manifest.restore.get().copied())
            {
                return Ok(known);
            }
            let count = if store.is_remote() { REMOTE_BATCH } else { 1 };
            let versions = (oldest.saturating_sub(count).max(1)..oldest).rev();
            files = versions
                .map(|version| VersionFile {
                    version,
                    ..self.file
                })
                .collect();
            origins = store.map_requests(&files, |&file| Origin::read(store, file))?;
        }
        Ok(None)
    }

    /// Whether every version since `older` survives, and was made by a known operation other than a
    /// restore.
    pub fn follows_plainly(&self, older: &Self) -> Result<bool> {
        let versions = older.version() + 1..=self.version();
        let files: Vec<_> = versions
            .map(|version| VersionFile {
                version,
                ..self.file
            })
            .collect();
        let origins = self
            .store
            .map_requests(&files, |&file| Origin::read(&self.store, file))?;
        let is_plain =
            |origin: &Option<Origin>| matches!(origin, Some(Origin::Pennon | Origin::Known));
        Ok(!origins.is_empty() && origins.iter().all(is_plain))
    }
}
