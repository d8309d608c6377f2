"""Reads the datasets with both tools, and compares that with the model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import lance
import pyarrow as pa

from support.model.lookups import lookups
from support.model.table import (
    OLD_OR_NEW,
    WORDS,
    ZONE_MAP,
    Row,
    Rows,
    Table,
    without_nulls,
)
from support.model.world import Dataset, Pin, World

LINEAGE = ("_rowid", "_row_created_at_version", "_row_last_updated_at_version")


class Mismatch(Exception):
    """Its first argument says what differs, and the second how."""


def require(what: str, found: object, expected: object) -> None:
    if found == expected:
        return
    if isinstance(found, Mapping) and isinstance(expected, Mapping):
        keys = [
            key for key in {*found, *expected} if found.get(key) != expected.get(key)
        ]
        found = {key: found.get(key) for key in keys}
        expected = {key: expected.get(key) for key in keys}
    raise Mismatch(what, f"found {found}, expected {expected}")


def by_key(table: pa.Table) -> dict[int, Any]:
    rows = {row.pop("id"): without_nulls(row) for row in table.to_pylist()}
    if len(rows) != table.num_rows:
        raise Mismatch("a key is repeated", sorted(table["id"].to_pylist()))
    return rows


def read_base(dataset: lance.LanceDataset, stable_row_ids: bool) -> Table:
    """All that the model knows of a version, as pylance finds it."""
    require("stable row ids", dataset.has_stable_row_ids, stable_row_ids)
    dataset.validate()
    covered = {
        index.name: {id for segment in index.segments for id in segment.fragment_ids}
        for index in dataset.describe_indices()
        if not index.name.startswith("__")
    }
    names = dataset.schema.names
    wanted = [*names, "_rowaddr", *(LINEAGE if stable_row_ids else ())]
    base = {}
    for key, values in by_key(dataset.to_table(wanted)).items():
        fragment = values.pop("_rowaddr") >> 32
        indexed = frozenset(name for name in covered if fragment in covered[name])
        row_id, created, updated = (values.pop(name, None) for name in LINEAGE)
        base[key] = Row(values, row_id, created, updated, indexed)
    return Table(tuple(names[1:]), base, frozenset(covered))


def compare_base(found: Table, expected: Table) -> None:
    require("columns", found.columns, expected.columns)
    require("pylance's rows", found.base_rows(), expected.base_rows())
    require("indices", found.indices, expected.indices)
    for name in ("row_id", "created", "updated", "indexed"):
        known = {key: getattr(row, name) for key, row in expected.base.items()}
        known = {
            key: value
            for key, value in known.items()
            if value not in (None, OLD_OR_NEW)
        }
        stored = {key: getattr(found.base[key], name) for key in known}
        require(f"the rows' {name}", stored, known)


def compare_new_lineage(
    dataset: Dataset, version: int, found: Table, expected: Table
) -> None:
    """What the model leaves open must be new: an unused id, or a version of this step."""
    row_ids = [row.row_id for row in found.base.values()]
    require("distinct row ids", len(set(row_ids)), len(row_ids))
    new_versions = range(dataset.version + 1, version + 1)
    for key, row in found.base.items():
        known = expected.base[key]
        if known.row_id is None and row.row_id in dataset.used_row_ids:
            raise Mismatch("a row id is used again", f"{key}: {row}")
        if known.created is None and row.created not in new_versions:
            raise Mismatch("a new row's created", f"{key}: {row}, not {new_versions}")
        if known.updated is None and row.updated not in new_versions:
            raise Mismatch(
                "a changed row's updated", f"{key}: {row}, not {new_versions}"
            )


def compare_their_lookups(
    world: World, theirs: lance.LanceDataset, table: Table
) -> None:
    number = world.steps_taken % 5 + 1
    rows = table.base_rows()
    note = table.rows().get(world.steps_taken % 40, {}).get("note", "step 0")
    tests = {
        "id": (f"id BETWEEN {number * 6} AND 99", lambda k: number * 6 <= k <= 99),
        "n": (f"n = {number}", lambda k: rows[k].get("n") == number),
        "note": (f"note = '{note}'", lambda k: rows[k].get("note") == note),
    }
    for name in sorted(table.indices - {WORDS}):
        where, passes = tests["n" if name == ZONE_MAP else name]
        expected = {key: row for key, row in rows.items() if passes(key)}
        found = by_key(theirs.to_table(filter=where))
        require(f"a lookup in the index {name}", found, expected)


def compare_our_lookups(world: World, dataset: Dataset) -> None:
    """Through zone maps and masks, with indices and without."""
    rows = dataset.table.rows()
    # Bloom filters that the session has learned would leave an index nothing to save.
    path = world.storage.uncached(dataset.path) if world.has_ballast else dataset.path
    count = 4 if world.has_ballast else 1
    for where, keys in lookups(rows, world.steps_taken, count):
        expected = {key: rows[key] for key in keys}
        for indices in ("true", "false"):
            world.session.sql(f"SET pennon.indices = {indices}")
            result = world.session.sql(f"SELECT * FROM '{path}' WHERE {where}")
            found = by_key(result.to_arrow())
            what = f"Pennon's lookup with indices = {indices}"
            require(what, {where: found}, {where: expected})
            world.counts["lookups in an index"] += result.stats.index_searches > 0
        world.session.sql("SET pennon.indices = true")
        world.counts["lookups"] += 1


def compare_positions(world: World, dataset: Dataset) -> None:
    """Takes the ids at some positions, last first, and finds them there in a scan."""
    table = world.session.open(dataset.path)
    require("the length", len(table), len(dataset.table.rows()))
    ids = table.scan("id").to_arrow()["id"].to_pylist()
    taken = table.take(range(len(ids))[::-1], "id").to_arrow()["id"].to_pylist()
    require("the ids by position", taken, ids[::-1])


def compare_searches(world: World, dataset: Dataset) -> None:
    """Finds the rows with a note's last word, and scores them as with no index."""
    rows = dataset.table.rows()
    words = {key: str(row.get("note", "")).split() for key, row in rows.items()}
    word = (words.get(world.steps_taken % 40) or ["0"])[-1]
    sql = f"SELECT id, _score FROM pennon_search('{dataset.path}', 'note', ?)"
    world.session.sql("SET pennon.indices = false")
    unindexed = by_key(world.session.sql(sql, [word]).to_arrow())
    world.session.sql("SET pennon.indices = true")
    found = by_key(world.session.sql(sql, [word]).to_arrow())
    require("a search's rows", set(found), {key for key in rows if word in words[key]})
    require("a search's scores", found, unindexed)
    world.counts["searches"] += 1


def query(world: World, source: str) -> Rows:
    return by_key(world.session.sql(f"SELECT * FROM {source}").to_arrow())


def verify_dataset(world: World, dataset: Dataset) -> None:
    """Keeps those of the possible tables that agree with both tools, and fills them in."""
    theirs = world.theirs(dataset.path)
    base = read_base(theirs, world.stable_row_ids)
    shown = query(world, f"'{world.storage.uncached(dataset.path)}'")
    agreeing: list[Table] = []
    mismatches = []
    for table in dataset.possible:
        try:
            require("Pennon's rows", shown, table.rows())
            compare_base(base, table)
            if world.stable_row_ids:
                compare_new_lineage(dataset, theirs.version, base, table)
        except Mismatch as mismatch:
            mismatches.append(mismatch.args)
            continue
        filled_in = replace(table, base=base.base)
        if filled_in not in agreeing:
            agreeing.append(filled_in)
    if not agreeing:
        whats, hows = zip(*dict.fromkeys(map(tuple, mismatches)), strict=True)
        raise Mismatch(" or ".join(sorted(set(whats))), "; or ".join(map(str, hows)))

    dataset.possible = agreeing
    dataset.version = theirs.version
    dataset.history[theirs.version] = base
    dataset.used_row_ids.update(row.row_id or 0 for row in base.base.values())
    compare_their_lookups(world, theirs, dataset.table)
    compare_our_lookups(world, dataset)
    compare_positions(world, dataset)
    if WORDS in base.indices:
        compare_searches(world, dataset)


def verify_tag(world: World, name: str, pin: Pin) -> None:
    theirs = world.theirs(pin.dataset.root, name)
    require("a tag's version", theirs.version, pin.version)
    require("pylance's tag", read_base(theirs, world.stable_row_ids), pin.table)
    path = world.storage.uncached(pin.dataset.root)
    found = query(world, f"pennon_scan('{path}', '{name}')")
    require("Pennon's tag", found, pin.table.rows())


def verify(world: World, everything: bool) -> None:
    """The current dataset and every tag, or all else too."""
    for dataset in world.datasets if everything else [world.current]:
        verify_dataset(world, dataset)
    for name, pin in world.tags.items():
        verify_tag(world, name, pin)
    for pin in world.detached if everything else ():
        found = by_key(world.theirs(pin.dataset.path, pin.version).to_table())
        require("a detached version", found, pin.table.rows())
