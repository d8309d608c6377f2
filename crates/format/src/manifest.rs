//! One version of a dataset.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use bytes::Bytes;
use lance_file::version::ConcreteFileVersion;
use lance_table::format::pb;
use lance_table::transaction::Transaction;
use prost::Message;
use roaring::RoaringBitmap;

use crate::error::parse;
use crate::fragment::Bases;
use crate::versions::VersionFile;
use crate::{Cache, Cursor, Error, Fragment, Result, Store, TableSchema, flags};

static MANIFESTS: LazyLock<Cache<(String, usize), Arc<Manifest>>> =
    LazyLock::new(|| Cache::new(64));

pub struct Manifest {
    pub store: Store,
    pub schema: Arc<TableSchema>,
    pub fragments: Vec<Arc<Fragment>>,
    pub indices: Vec<Index>,
    pub(crate) file: VersionFile,
    pub(crate) lance: lance_table::format::Manifest,
    /// The file as stored, so that a commit can carry over what our Lance release does not know.
    bytes: Bytes,
    message_start: usize,
}

/// Another tool's index, or one of Lance's own records that is stored as one.
pub struct Index {
    pub name: String,
    /// The folder under `_indices`.
    pub folder: String,
    /// The fragments that it covers, if it says.
    pub fragments: Option<RoaringBitmap>,
    pub(crate) stored: pb::IndexMetadata,
}

impl Index {
    fn of(stored: pb::IndexMetadata) -> Result<Self> {
        let uuid =
            parse(|| uuid::Uuid::from_slice(stored.uuid.as_ref().map_or(&[], |id| &id.uuid)))?;
        let bitmap = Some(&stored.fragment_bitmap[..]).filter(|bitmap| !bitmap.is_empty());
        let fragments = bitmap
            .map(|bitmap| parse(|| RoaringBitmap::deserialize_from(bitmap)))
            .transpose()?;
        Ok(Self {
            name: stored.name.clone(),
            folder: uuid.to_string(),
            fragments,
            stored,
        })
    }

    /// Whether this is a record of Lance's own rather than an index on columns.
    pub fn is_system(&self) -> bool {
        self.name.starts_with("__lance_")
    }
}

impl Manifest {
    pub(crate) fn load(store: &Store, file: VersionFile) -> Result<Arc<Self>> {
        Self::of_bytes(store, file, store.read(&file.path())?)
    }

    pub(crate) fn of_bytes(store: &Store, file: VersionFile, bytes: Bytes) -> Result<Arc<Self>> {
        // A manifest holds its store, so it is shared only among users of the same options.
        let key = (store.locate(&file.path()), store.options().fingerprint());
        // The same name has other bytes once a dataset has been removed and made again.
        if let Some(cached) = MANIFESTS.get(&key).filter(|cached| cached.bytes == bytes) {
            return Ok(cached);
        }
        let weight = bytes.len() * 8;
        let manifest =
            Arc::new(Self::parse(store, file, bytes).map_err(|error| error.in_file(&key.0))?);
        MANIFESTS.insert(key, manifest.clone(), weight);
        Ok(manifest)
    }

    fn parse(store: &Store, file: VersionFile, bytes: Bytes) -> Result<Self> {
        const FOOTER_BYTES: usize = 16;
        if bytes.len() < FOOTER_BYTES || !bytes.ends_with(b"LANC") {
            return Err(Error::damaged("it is truncated, or not a Lance manifest"));
        }
        let message_start = Cursor::at(&bytes, bytes.len() - FOOTER_BYTES).uint(8)?;
        let message = Cursor::at(&bytes, message_start).prefixed(4)?;
        let stored = parse(|| pb::Manifest::decode(message))?;
        flags::check_readable(stored.reader_feature_flags, store.root())?;
        let lance = parse(|| lance_table::format::Manifest::try_from(stored))?;
        if lance.version != file.version {
            return Err(Error::damaged(format!(
                "it holds version {}",
                lance.version
            )));
        }
        if lance.data_storage_format.version == ConcreteFileVersion::V1 {
            let advice = "rewrite it with pylance and data_storage_version=\"2.2\"";
            return Err(Error::unsupported(format!(
                "{} uses the legacy Lance file format 0.1; {advice}",
                store.root()
            )));
        }
        let bases = Arc::new(Bases::of(store, &lance.base_paths));
        let fragments = lance
            .fragments
            .iter()
            .map(|fragment| Fragment::new(&bases, fragment.clone()))
            .collect::<Result<_>>()?;
        let schema = TableSchema::of(&lance.schema)?;
        let mut manifest = Self {
            store: store.clone(),
            schema,
            fragments,
            indices: Vec::new(),
            file,
            lance,
            bytes,
            message_start,
        };
        let section = manifest.index_section()?;
        manifest.indices = parse(|| pb::IndexSection::decode(section))?
            .indices
            .into_iter()
            .map(Index::of)
            .collect::<Result<_>>()?;
        Ok(manifest)
    }

    pub(crate) fn message(&self) -> Result<&[u8]> {
        Cursor::at(&self.bytes, self.message_start).prefixed(4)
    }

    pub(crate) fn index_section(&self) -> Result<&[u8]> {
        self.lance
            .index_section
            .map_or(Ok(&[]), |start| Cursor::at(&self.bytes, start).prefixed(4))
    }

    pub fn version(&self) -> u64 {
        self.lance.version
    }

    /// The manifest's own path in the store.
    pub fn path(&self) -> String {
        self.file.path()
    }

    pub fn time(&self) -> SystemTime {
        self.lance.timestamp().into()
    }

    pub fn writer(&self) -> String {
        self.lance
            .writer_version
            .as_ref()
            .map(|writer| format!("{} {}", writer.library, writer.version))
            .unwrap_or_default()
    }

    /// The version that new data files are written in.
    pub fn file_version(&self) -> &str {
        self.lance.data_storage_format.version.to_manifest_string()
    }

    pub fn has_stable_row_ids(&self) -> bool {
        self.lance.uses_stable_row_ids()
    }

    /// Whether every index stays valid for rows that move to another fragment, since it holds their stable ids.
    pub fn indices_follow_rows(&self) -> bool {
        let holds_ids = |index: &Index| {
            lance_table::format::IndexMetadata::try_from(index.stored.clone())
                .is_ok_and(|index| !index.results_are_row_addrs())
        };
        let is_marked = self.lance.writer_feature_flags & flags::POSITIONAL_INDICES != 0;
        self.has_stable_row_ids() && !is_marked && self.indices.iter().all(holds_ids)
    }

    /// The other folders that hold some of the dataset's files.
    pub fn base_paths(&self) -> impl Iterator<Item = &str> {
        self.lance
            .base_paths
            .values()
            .map(|base| base.path.as_str())
    }

    pub fn fragment(&self, id: u64) -> Option<&Arc<Fragment>> {
        let sorted = self
            .fragments
            .binary_search_by_key(&id, |fragment| fragment.id())
            .ok()
            .map(|index| &self.fragments[index]);
        sorted.or_else(|| self.fragments.iter().find(|fragment| fragment.id() == id))
    }

    pub fn live_rows(&self) -> Result<u64> {
        self.fragments
            .iter()
            .map(|fragment| fragment.live_rows().map(u64::from))
            .sum()
    }

    pub fn transaction_path(&self) -> Option<String> {
        self.lance
            .transaction_file
            .as_ref()
            .map(|name| format!("_transactions/{name}"))
    }

    /// What made this version, if its record survives.
    pub fn operation(&self) -> Option<String> {
        let record = match self.lance.transaction_section {
            Some(start) => self
                .bytes
                .slice_ref(Cursor::at(&self.bytes, start).prefixed(4).ok()?),
            None => self.store.read(&self.transaction_path()?).ok()?,
        };
        let record = pb::Transaction::decode(record).ok()?;
        Some(
            parse(|| Transaction::try_from(record))
                .ok()?
                .operation
                .name()
                .to_lowercase(),
        )
    }

    pub fn check_writable(&self) -> Result<()> {
        flags::check_writable(
            self.lance.writer_feature_flags | self.lance.reader_feature_flags,
            self.store.root(),
        )
    }
}
