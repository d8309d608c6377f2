//! A segment of any kind that Pennon reads.

use std::sync::Arc;

use pennon_format::{Index, Manifest, Result};
use pennon_scan::Meter;
use pennon_scan::index::Work;
use pennon_vector::{Codes, Design};
use roaring::RoaringBitmap;

use super::{Definition, Form};

pub(super) enum Segment {
    Scalar(pennon_index::Segment),
    Text(pennon_text::Segment),
    Vector(pennon_vector::Segment),
}

impl Segment {
    /// Opens the manifest's index at some place, without reading its files. The error says why it
    /// can't be used.
    pub(super) fn open(manifest: &Arc<Manifest>, place: usize) -> Result<Self> {
        if let Some(segment) = pennon_vector::Segment::at(manifest, place) {
            return Ok(Self::Vector(segment));
        }
        let text = pennon_text::Segment::at(manifest, place);
        match text.filter(|segment| segment.record().layout().is_some()) {
            Some(segment) => Ok(Self::Text(segment)),
            None => pennon_index::Segment::open(manifest, place).map(Self::Scalar),
        }
    }

    pub(super) fn record(&self) -> &Index {
        match self {
            Self::Scalar(segment) => segment.record(),
            Self::Text(segment) => segment.record(),
            Self::Vector(segment) => segment.record(),
        }
    }

    /// What a new segment that is to stand beside this one looks like.
    pub(super) fn definition(&self) -> Result<Definition<'_>> {
        let (column, form) = match self {
            Self::Scalar(of) => (&of.column, Form::Scalar(of.layout.beside())),
            Self::Text(of) => (&of.column, Form::Text(of.settings()?)),
            Self::Vector(of) => (&of.column, Form::Vector(Design::beside(of)?)),
        };
        Ok(Definition {
            name: &self.record().name,
            column,
            form,
        })
    }

    /// Fails unless the segment's files open, as far as a search for nothing would read them.
    pub(super) fn try_files(&self, meter: &Meter) -> Result<()> {
        match self {
            Self::Scalar(segment) => segment.try_files(meter),
            Self::Text(segment) => segment.try_files(meter),
            Self::Vector(segment) => segment.codes().map(drop),
        }
    }

    /// Whether the segment must make way for a new one before its index can grow: Lance would not
    /// search the two together, would find wrong rows in this one, or its centroids are too few.
    pub(super) fn is_outdated(&self, manifest: &Manifest, meter: &Meter) -> Result<bool> {
        let segment = match self {
            Self::Scalar(_) => return Ok(false),
            Self::Text(segment) => segment,
            Self::Vector(segment) => {
                let is_outgrown =
                    |codes: Arc<Codes>| Design::is_outgrown(segment, codes.centroids());
                return segment.codes()?.map_or(Ok(false), is_outgrown);
            }
        };
        let record = segment.record();
        let lacking = manifest.covered_by(record)? - segment.covered(meter)?;
        let lacks_rows = lacking
            .iter()
            .any(|id| manifest.fragment(id.into()).is_some());
        Ok(lacks_rows || record.version() < segment.settings()?.layout().version)
    }

    pub(super) fn names_rows_of(&self, fragments: &RoaringBitmap, meter: &Meter) -> Result<bool> {
        match self {
            Self::Scalar(segment) => segment.names_rows_of(fragments, meter),
            Self::Text(segment) => segment.names_rows_of(fragments, meter),
            Self::Vector(segment) => segment.names_rows_of(fragments, meter),
        }
    }

    pub(super) fn check(&self, work: Work) -> Result<()> {
        match self {
            Self::Scalar(segment) => segment.check(work),
            Self::Text(segment) => segment.check(work),
            Self::Vector(segment) => segment.check(work),
        }
    }
}
