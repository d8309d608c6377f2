//! One version of a dataset.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use lance_file::version::ConcreteFileVersion;
use lance_table::format::{DataStorageFormat, pb};
use lance_table::transaction::Transaction;
use prost::Message;
use roaring::RoaringBitmap;

use crate::error::parse;
use crate::fragment::Bases;
use crate::references::anchor_bases;
use crate::versions::VersionFile;
use crate::{
    CacheKey, Cursor, Error, Fragment, Restore, Result, Store, TableSchema, flags, if_found,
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
    bases: Arc<Bases>,
    /// The memoized result of [`Self::unsettled_restore`].
    pub(crate) restore: OnceLock<Option<Restore>>,
}

/// Another tool's index, or one of Lance's own records that is stored as one.
pub struct Index {
    pub name: String,
    /// The folder under `_indices`.
    pub folder: String,
    /// The ids of the fragments that the index covers, if recorded.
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

    fn parse(store: &Store, file: VersionFile, bytes: Bytes) -> Result<Self> {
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

    /// For each index on columns, whether it covers the fragment.
    pub fn coverage(&self, fragment: &Fragment) -> Vec<bool> {
        let covers = |index: &Index| {
            index
                .fragments
                .as_ref()
                .is_none_or(|ids| ids.contains(fragment.id() as u32))
        };
        self.indices
            .iter()
            .filter(|index| !index.is_system())
            .map(covers)
            .collect()
    }

    /// Whether the indices stay valid if the fragment's rows are rewritten elsewhere.
    pub fn can_move(&self, fragment: &Fragment) -> bool {
        /// Lance's record of compactions that indices have not caught up with.
        const FRAGMENT_REUSE_INDEX: &str = "__lance_frag_reuse";
        let coverage = self.coverage(fragment);
        if self
            .indices
            .iter()
            .any(|index| index.name == FRAGMENT_REUSE_INDEX)
        {
            return coverage.is_empty();
        }
        !coverage.contains(&true) || self.indices_follow_rows()
    }

    /// Whether every index holds stable row ids, and so stays valid when rows move to another
    /// fragment.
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
        self.bases.paths()
    }

    /// The sorted names of the indices on columns. An index with several segments is named once.
    pub fn index_names(&self) -> Vec<String> {
        let names = self
            .indices
            .iter()
            .filter(|index| !index.is_system())
            .map(|index| index.name.clone());
        names
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// The store that holds an index's files, and their folder in it. For a clone or a branch, the
    /// store may be another dataset's.
    pub fn index_folder(&self, index: &Index) -> Result<(Store, String)> {
        let (store, is_dataset) = self.bases.store(index.stored.base_id)?;
        Ok((
            store,
            [if is_dataset { "_indices/" } else { "" }, &index.folder].concat(),
        ))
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
