//! What a dataset's metadata says about it.

use std::time::SystemTime;

use arrow::datatypes::SchemaRef;
use pennon_format::{Manifest, References, Result, Store, if_found, list_versions};
use pennon_scan::zones;

use crate::{Job, Snapshot};

/// One version of a dataset, described.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    pub path: String,
    pub version: u64,
    pub time: SystemTime,
    /// Live rows, those of the fresh tier included.
    pub rows: u64,
    /// Live rows of the fresh tier, which plain Lance readers can't see yet.
    pub fresh_rows: u64,
    /// Rows that the fresh tier has replaced or deleted, which plain Lance readers still see.
    pub stale_rows: u64,
    /// Rows that are deleted, but still stored.
    pub deleted_rows: u64,
    pub fragments: u64,
    pub data_files: u64,
    /// Data files that have zone maps.
    pub analyzed_files: u64,
    /// The size of the data files.
    pub bytes: u64,
    /// The Lance file version that new data is written in.
    pub file_version: String,
    pub stable_row_ids: bool,
    pub schema: SchemaRef,
    /// The names of the key's columns.
    pub key: Vec<String>,
    /// The names of other tools' indices.
    pub indices: Vec<String>,
    /// Each tag and the version that it names.
    pub tags: Vec<(String, u64)>,
}

/// One entry of a dataset's history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    pub version: u64,
    pub time: SystemTime,
    /// Lance's name for it, such as `append`. Empty if its record is gone.
    pub operation: String,
    /// Live rows of the base table.
    pub rows: u64,
    /// The library that wrote it, and its version.
    pub writer: String,
    pub tags: Vec<String>,
}

fn tags_of(manifest: &Manifest) -> Result<Vec<(String, u64)>> {
    Ok(References::of(manifest)
        .tags()?
        .into_iter()
        .map(|tag| (tag.name, tag.version))
        .collect())
}

pub fn info(snapshot: &Snapshot) -> Result<Info> {
    let manifest = &snapshot.manifest;
    let store = &manifest.store;
    let schema = &manifest.schema;
    let fragments = &manifest.fragments;
    let files: Vec<_> = fragments
        .iter()
        .flat_map(|fragment| fragment.files().map(move |file| (fragment, file)))
        .collect();
    let facts = store.map_requests(&files, |&(fragment, file)| {
        Ok((
            fragment.size_of(file)?,
            zones::is_analyzed(schema, fragment, file),
        ))
    })?;
    let rows = manifest.live_rows()?;
    let job = &Job::new(1, store.resources());
    let fresh_rows = snapshot.fresh_rows(job)?;
    let stale_rows = snapshot.stale_rows(job)?;
    Ok(Info {
        path: store.root().to_owned(),
        version: manifest.version(),
        time: manifest.time(),
        rows: rows + fresh_rows - stale_rows,
        fresh_rows,
        stale_rows,
        deleted_rows: fragments
            .iter()
            .map(|fragment| u64::from(fragment.rows()))
            .sum::<u64>()
            - rows,
        fragments: fragments.len() as u64,
        data_files: files.len() as u64,
        analyzed_files: facts.iter().filter(|(_, is_analyzed)| *is_analyzed).count() as u64,
        bytes: facts
            .iter()
            .fold(0, |bytes, (size, _)| size.saturating_add(bytes)),
        file_version: manifest.file_version().to_owned(),
        stable_row_ids: manifest.has_stable_row_ids(),
        schema: schema.declared.clone(),
        key: schema.key_names(),
        indices: manifest.index_names(),
        tags: tags_of(manifest)?,
    })
}

/// Describes every stored version, oldest first.
pub fn history(store: &Store) -> Result<Vec<Commit>> {
    let tags = tags_of(&*Manifest::latest(store)?)?;
    let describe = |manifest: &Manifest| {
        Ok(Commit {
            version: manifest.version(),
            time: manifest.time(),
            operation: manifest.operation().unwrap_or_default(),
            rows: manifest.live_rows()?,
            writer: manifest.writer(),
            tags: tags
                .iter()
                .filter(|(_, version)| *version == manifest.version())
                .map(|(name, _)| name.clone())
                .collect(),
        })
    };
    // A version may be vacuumed meanwhile.
    let commits = store.map_requests(&list_versions(store)?, |file| {
        if_found(file.load(store).and_then(|manifest| describe(&manifest)))
    })?;
    Ok(commits.into_iter().flatten().collect())
}
