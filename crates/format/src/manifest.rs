//! One version of a dataset.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use lance_file::version::ConcreteFileVersion;
use lance_table::format::{DataStorageFormat, pb};
use lance_table::transaction::Transaction;
use prost::Message;

use crate::error::parse;
use crate::fragment::Bases;
use crate::index::Moves;
use crate::references::anchor_bases;
use crate::versions::VersionFile;
use crate::{
    CacheKey, Cursor, Error, Fragment, Index, Restore, Result, Store, TableSchema, flags, if_found,
};

/// Our name in the manifests that we write.
pub(crate) const LIBRARY: &str = "pennon";

/// A dataset's versions share a few cache slots, so that a stream of commits does not fill the
/// cache with old versions.
#[derive(Hash, PartialEq, Eq)]
struct ManifestKey {
    root: String,
    place: u64,
    /// A fingerprint of the store's options. A manifest holds its store, so only users of the same
    /// options may share it.
    options: usize,
}

impl CacheKey for ManifestKey {
    type Value = Arc<Manifest>;
}

impl ManifestKey {
    fn of(store: &Store, file: VersionFile) -> Self {
        let place = file.version % Manifest::CACHED_VERSIONS;
        Self {
            root: store.root().to_owned(),
            place,
            options: store.options().fingerprint(),
        }
    }
}

pub struct Manifest {
    pub store: Store,
    pub schema: Arc<TableSchema>,
    pub fragments: Vec<Arc<Fragment>>,
    pub indices: Vec<Index>,
    pub(crate) file: VersionFile,
    pub(crate) lance: lance_table::format::Manifest,
    /// The file as stored, so that a commit can carry over what our Lance release does not know.
    pub(crate) bytes: Bytes,
    message_start: usize,
    pub(crate) bases: Arc<Bases>,
    /// The memoized result of [`Self::moves`].
    pub(crate) moves: OnceLock<Option<Moves>>,
    /// The memoized result of [`Self::unsettled_restore`].
    pub(crate) restore: OnceLock<Option<Restore>>,
}

/// The offset of the protobuf message in a manifest file, read from the file's footer.
pub(crate) fn message_start(bytes: &[u8]) -> Result<usize> {
    const FOOTER_BYTES: usize = 16;
    if bytes.len() < FOOTER_BYTES || !bytes.ends_with(b"LANC") {
        return Err(Error::damaged("it is truncated, or not a Lance manifest"));
    }
    Cursor::at(bytes, bytes.len() - FOOTER_BYTES).uint(8)
}

/// Refuses the file versions that Pennon lacks, and corrects the default that some old writers
/// recorded wrongly.
fn settle_file_version(lance: &mut lance_table::format::Manifest, root: &str) -> Result<()> {
    use ConcreteFileVersion::{V1, V2_3};
    let files = lance.fragments.iter().flat_map(|fragment| &fragment.files);
    let mut versions: Vec<_> = files.filter_map(|file| file.file_version().ok()).collect();
    versions.dedup();
    if let (V1, [only]) = (lance.data_storage_format.version, &versions[..]) {
        lance.data_storage_format = DataStorageFormat::new(*only);
    }
    let advice = "rewrite it with pylance and data_storage_version=\"2.2\"";
    match lance.data_storage_format.version {
        V1 => Err(Error::unsupported(format!(
            "{root} uses the legacy Lance file format 0.1; {advice}"
        ))),
        default if default == V2_3 || versions.contains(&V2_3) => Err(Error::unsupported(format!(
            "{root} uses Lance file version 2.3, which Pennon does not support; {advice}"
        ))),
        _ => Ok(()),
    }
}

impl Manifest {
    /// How many cache slots a dataset has for its manifests.
    pub const CACHED_VERSIONS: u64 = 16;

    pub(crate) fn load(store: &Store, file: VersionFile) -> Result<Arc<Self>> {
        Self::of_bytes(store, file, store.read(&file.path())?)
    }

    pub(crate) fn of_bytes(store: &Store, file: VersionFile, bytes: Bytes) -> Result<Arc<Self>> {
        // Compare the bytes: a dataset that was deleted and recreated reuses its manifests' names.
        if let Some(cached) = Self::in_cache(store, file).filter(|cached| cached.bytes == bytes) {
            return Ok(cached);
        }
        let weight = bytes.len() * 8;
        let manifest = Self::parse(store, file, bytes)
            .map_err(|error| error.in_file(&store.locate(&file.path())))?;
        let manifest = Arc::new(manifest);
        store
            .cache()
            .insert(ManifestKey::of(store, file), manifest.clone(), weight);
        Ok(manifest)
    }

    fn in_cache(store: &Store, file: VersionFile) -> Option<Arc<Self>> {
        store
            .cache()
            .get(ManifestKey::of(store, file))
            .filter(|cached| cached.file == file)
    }

    /// The cached manifest of a version, if its file still exists and has the same bytes.
    pub(crate) fn cached(store: &Store, file: VersionFile) -> Result<Option<Arc<Self>>> {
        let Some(cached) = Self::in_cache(store, file) else {
            return Ok(None);
        };
        Ok(if_found(store.read(&file.path()))?
            .filter(|bytes| *bytes == cached.bytes)
            .map(|_| cached))
    }

    pub(crate) fn parse(store: &Store, file: VersionFile, bytes: Bytes) -> Result<Self> {
        let message_start = message_start(&bytes)?;
        let message = Cursor::at(&bytes, message_start).prefixed(4)?;
        let stored = parse(|| pb::Manifest::decode(message))?;
        flags::check_readable(stored.reader_feature_flags, store.root())?;
        let mut lance = parse(|| lance_table::format::Manifest::try_from(stored))?;
        if lance.version != file.version {
            return Err(Error::damaged(format!(
                "it holds version {}",
                lance.version
            )));
        }
        settle_file_version(&mut lance, store.root())?;
        let mut base_paths = lance.base_paths.clone();
        anchor_bases(store, lance.branch.as_deref(), &mut base_paths);
        let bases = Arc::new(Bases::of(store, &base_paths));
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
            bases,
            moves: OnceLock::new(),
            restore: OnceLock::new(),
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

    /// The other folders that hold some of the dataset's files.
    pub fn base_paths(&self) -> impl Iterator<Item = &str> {
        self.bases.paths()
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

    /// The name of the operation that made this version, if its transaction record survives.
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
