"""What statements and operations report."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class Stats:
    """What a statement or an operation cost."""

    seconds: float
    partitions: int
    """Workers of the widest scan."""
    rows_scanned: int
    """Stored rows in which at least one column was decoded or tested."""
    bytes_read: int
    zones_skipped: int
    """Zones that statistics ruled out."""
    sources_opened: int
    """Fragments and generations whose data files were touched."""
    fallback_values: int
    """Values that went through the reference decoder."""
    index_searches: int = 0
    """How often a segment of an index gave a scan its candidate rows."""


@dataclass(frozen=True, kw_only=True)
class _Work:
    stats: Stats = field(repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Change(_Work):
    """What a merge did."""

    version: int
    inserted: int
    updated: int
    deleted: int


@dataclass(frozen=True, kw_only=True)
class Written(_Work):
    """What an upsert or a delete did."""

    rows: int
    """Rows of the input, all of which are durable, or those that `where` deleted."""


@dataclass(frozen=True, kw_only=True)
class Flush(_Work):
    """What a flush did."""

    rows: int
    generations: int


@dataclass(frozen=True, kw_only=True)
class Compaction(_Work):
    """What a compaction did."""

    version: int
    fresh_rows_folded: int
    stale_rows_removed: int
    fresh_rows_left: int
    """Rows that plain Lance readers still can't see."""
    fragments_removed: int
    fragments_added: int
    fragments_left_for_indices: int
    """Fragments that were worth rewriting, but that an index refers to."""


@dataclass(frozen=True, kw_only=True)
class Indexing(_Work):
    """What `Table.create_index` did."""

    name: str
    version: int
    rows: int
    """Rows that were indexed. Those of the fresh tier are, once they are compacted."""


@dataclass(frozen=True, kw_only=True)
class IndexInfo:
    """One index of a table."""

    name: str
    kind: str
    columns: list[str]
    rows_covered: int
    rows_not_covered: int
    """Live rows that are scanned instead, those of the fresh tier among them."""
    bytes: int
    status: str
    """`used`, or why queries don't use it."""


@dataclass(frozen=True, kw_only=True)
class Analysis(_Work):
    """How many data files were given zone maps, and how many had them."""

    files_analyzed: int
    files_skipped: int


@dataclass(frozen=True, kw_only=True)
class Check(_Work):
    """What reading every row found."""

    version: int
    rows: int
    problems: list[str]
    """Each names a file and what is wrong with it. Empty for a sound dataset."""


@dataclass(frozen=True, kw_only=True)
class Vacuum(_Work):
    """What a vacuum removed, or would remove."""

    versions_removed: int
    files: list[str]
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Commit:
    """One version in a dataset's history."""

    version: int
    time: datetime
    operation: str
    rows: int
    writer: str
    tags: list[str]


@dataclass(frozen=True, kw_only=True)
class Reference:
    """A tag, or a branch and the version that it started from."""

    name: str
    version: int
    branch: str | None
    """The branch that has that version, if not the trunk."""


@dataclass(frozen=True, kw_only=True)
class Info:
    """A table, described."""

    path: str
    version: int
    time: datetime
    rows: int
    """Live rows, those of the fresh tier included."""
    fresh_rows: int
    """Live rows of the fresh tier, which plain Lance readers can't see yet."""
    stale_rows: int
    """Rows that the fresh tier has replaced or deleted, which they still see."""
    deleted_rows: int
    fragments: int
    data_files: int
    analyzed_files: int
    bytes: int
    file_version: str
    stable_row_ids: bool
    key: list[str]
    indices: list[str]
    tags: list[tuple[str, int]]
    """Each tag and the version that it names."""
