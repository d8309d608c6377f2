"""Distances between vectors, and the nearest rows, against NumPy."""

import math
from functools import cache
from pathlib import Path

import lance
import numpy as np
import pennon
import pyarrow as pa
import pytest
from pennon import InvalidError, Session

from bench.workers import workers, workers_flag
from support.cli import ALL_OFF
from support.oracle import assert_rows
from support.tables import ZONE, keyed

ROWS, SIZE = 2 * ZONE + 500, 19
FLOATS = {"half": "float16", "single": "float32", "double": "float64"}
NULL, NULL_ITEM, ZERO, NAN, INFINITE = (slice(n, None, 3000) for n in range(10, 15))
QUERY = np.arange(SIZE) % 5 - 1.5
LIST = str(QUERY.tolist())
KEYS = {
    "array_distance({}, {})": "l2",
    "cosine_distance({}, {})": "cosine",
    "inner_product({}, {})": "dot",
    "{} <-> {}": "l2",
    "{} <=> {}": "cosine",
    "{} <#> {}": "negative dot",
}


@cache
def points():
    """Every sum of these is exact, so NumPy's ties are Pennon's. Many rows repeat."""
    rng = np.random.default_rng(1)
    distinct = rng.integers(-16, 17, (ROWS // 3, SIZE)) / 4
    drawn = distinct[rng.integers(0, len(distinct), ROWS)]
    drawn[ZERO], drawn[NAN, 17], drawn[INFINITE, 2] = 0, np.nan, np.inf
    return drawn


@cache
def sample():
    nulls, null_items = np.zeros(ROWS, bool), np.zeros((ROWS, SIZE), bool)
    nulls[NULL], null_items[NULL_ITEM, 5] = True, True
    columns = {"id": pa.array(range(ROWS)), "note": [f"row {n}" for n in range(ROWS)]}
    for name, dtype in FLOATS.items():
        items = pa.array(points().ravel().astype(dtype), mask=null_items.ravel())
        columns[f"v_{name}"] = pa.FixedSizeListArray.from_arrays(
            items, SIZE, mask=pa.array(nulls)
        )
    columns["list"] = columns["v_single"].cast(pa.list_(pa.float32()))
    columns["meta"] = pa.StructArray.from_arrays([columns["v_single"]], ["v"])
    return keyed(pa.table(columns))


@cache
def distances(metric):
    with np.errstate(all="ignore"):
        dot = (points() * QUERY).sum(axis=1)
        norms = np.sqrt((points() ** 2).sum(axis=1)) * np.sqrt((QUERY**2).sum())
        l2 = np.sqrt(((points() - QUERY) ** 2).sum(axis=1))
        by_metric = {
            "l2": l2,
            "cosine": 1 - dot / norms,
            "dot": dot,
            "negative dot": -dot,
        }
    found = by_metric[metric].astype(object)
    found[NULL] = found[NULL_ITEM] = None
    if metric == "cosine":
        found[ZERO] = None
    return found.tolist()


def ranked(metric, ids, direction=""):
    """Ids with their distances. NaN is above every number, and ties go by id."""
    sign = -1 if "DESC" in direction else 1

    def rank(id):
        distance = distances(metric)[id]
        if distance is None:
            return (-2 if "NULLS FIRST" in direction else 2, 0, id)
        return (sign, 0, id) if math.isnan(distance) else (0, sign * distance, id)

    return [(id, distances(metric)[id]) for id in sorted(ids, key=rank)]


LIVE = [id for id in range(ROWS) if id % 7 != 2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`base` and `tier` both hold the rows of `LIVE`."""
    folder = tmp_path_factory.mktemp("distances")
    dataset = lance.write_dataset(
        sample(), folder / "base.lance", max_rows_per_file=ZONE + 99
    )
    dataset.delete("id % 7 = 2")

    # The rows that the tier hides would all be the nearest.
    nearest = ranked("l2", range(ROWS))[0][0]
    hidden = sample().take([nearest] * 2000).set_column(0, "id", [range(2000)])
    rows = pa.concat_tables([keyed(hidden), sample()[2000:]])
    table = pennon.write(rows, folder / "tier.lance")
    with table.writer(maintenance=False) as writer:
        writer.upsert(sample()[:1000])
    table.flush()
    with table.writer(maintenance=False) as writer:
        writer.upsert(sample()[1000:2000])
        writer.delete(list(range(2, ROWS, 7)))
    return folder


@pytest.fixture(scope="module")
def base(folder):
    return folder / "base.lance"


@pytest.fixture(params=["on", "off"])
def session(request):
    session = Session(threads=2)
    for setting in ALL_OFF.split(";")[:-1] if request.param == "off" else ():
        session.sql(setting)
    return session


@pytest.mark.parametrize("key", KEYS)
def test_every_rows_distance(base, key):
    columns = [*(f"v_{name}" for name in FLOATS), "list", "meta.v"]
    calls = [key.format(column, LIST) for column in columns]
    calls.append(key.format(LIST, "v_half"))
    sql = f"SELECT {', '.join(calls)} FROM t"
    expected = [(distances(KEYS[key])[id],) * len(calls) for id in LIVE]
    assert_rows(pennon.sql(sql, t=base).to_arrow(), expected)


@pytest.mark.parametrize("size", [1, 15, 16, 17, 33, 768])
@pytest.mark.parametrize("dtype", FLOATS.values())
def test_two_columns_of_any_length(dtype, size):
    rng = np.random.default_rng(size)
    a, b = rng.normal(size=(2, 20, size)).astype(dtype)
    a_column, b_column = (
        pa.FixedSizeListArray.from_arrays(pa.array(side.ravel()), size)
        for side in (a, b)
    )
    rows = pa.table({"a": a_column, "b": b_column})
    # A slice's items start within their buffer.
    found = pennon.sql("SELECT a <-> b, a <=> b, a <#> b FROM t", t=rows[3:]).to_arrow()
    a, b = a[3:].astype(float), b[3:].astype(float)
    dot = (a * b).sum(axis=1)
    norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    expected = [np.linalg.norm(a - b, axis=1), 1 - dot / norms, -dot]
    np.testing.assert_allclose(found.columns, expected, rtol=1e-11, atol=1e-12)


PAGES = [
    ("", 10, 0),
    ("", 7, 25),
    ("DESC", 12, 0),
    ("NULLS FIRST", 15, 2),
    ("DESC NULLS FIRST", 20, 0),
]


def top_k(key, direction="", limit=10, offset=0, where="true"):
    return (
        f"SELECT id, {key} AS d FROM t WHERE {where} "
        f"ORDER BY d {direction}, id LIMIT {limit} OFFSET {offset}"
    )


@pytest.mark.parametrize("form", ["base", "tier"])
def test_the_nearest_rows(session, folder, form):
    table = session.open(folder / f"{form}.lance")
    columns = [f"v_{name}" for name in FLOATS]
    for turn, (key, metric) in enumerate([*KEYS.items()][2:]):
        for number, (direction, limit, offset) in enumerate(PAGES):
            column = columns[(turn + number) % len(columns)]
            sql = top_k(key.format(column, LIST), direction, limit, offset)
            expected = ranked(metric, LIVE, direction)[offset:][:limit]
            assert_rows(session.sql(sql, t=table).to_arrow(), expected, sql)


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ("id > 8000", lambda id: id > 8000),
        ("id % 10 = 3", lambda id: id % 10 == 3),
        ("id BETWEEN 8 AND 15", lambda id: 8 <= id <= 15),
        ("id < 0", lambda id: False),
        ("note LIKE '%5' AND random() < 2", lambda id: id % 10 == 5),
        ("id IN (SELECT id * 9 FROM t)", lambda id: id % 9 == 0 and id // 9 % 7 != 2),
        (f"v_half <-> {LIST} > 12", lambda id: not (distances("l2")[id] or 0) <= 12),
    ],
    ids=lambda where: where[:20] if isinstance(where, str) else "",
)
def test_the_nearest_rows_that_pass_a_filter(session, base, where, passes):
    sql = top_k(f"v_single <-> {LIST}", where=where)
    expected = ranked("l2", filter(passes, LIVE))[:10]
    assert_rows(session.sql(sql, t=base).to_arrow(), expected)


def test_a_later_key_decides_ties(base):
    order = sorted(ranked("l2", LIVE)[:99], key=lambda row: (row[1], -row[0]))
    cut = next(n for n in range(1, 99) if order[n - 1][1] == order[n][1])
    sql = f"SELECT id FROM t ORDER BY v_half <-> {LIST}, id DESC LIMIT {cut}"
    assert_rows(pennon.sql(sql, t=base).to_arrow(), [row[:1] for row in order[:cut]])


@pytest.mark.parametrize(
    ("vector", "params"),
    [
        (LIST, None),
        (f"'{LIST}'", None),
        (f"{LIST}::FLOAT[{SIZE}]", None),
        ("?", [QUERY.tolist()]),
        ("$q", {"q": QUERY.astype("float32")}),
        ("?", [LIST]),
    ],
    ids=["list", "text", "cast", "parameter", "numpy", "text parameter"],
)
@pytest.mark.parametrize("column", ["v_half", "meta.v"])
def test_the_scan_measures(base, column, vector, params):
    sql = f"SELECT id, note FROM t ORDER BY {column} <=> {vector}, id LIMIT 5 OFFSET 1"
    plan = pennon.explain(sql, params, t=base)
    assert f"nearest=6 by cosine_distance({column})" in plan
    result = pennon.sql(sql, params, t=base)
    expected = [(id, f"row {id}") for id, _ in ranked("cosine", LIVE)[1:6]]
    assert_rows(result.to_arrow(), expected)
    assert result.stats.fallback_values == 0


def test_a_switch_keeps_distances_out_of_the_scan(base):
    session = Session()
    session.sql("SET pennon.dynamic_filters = false")
    assert "nearest=" not in session.explain(top_k(f"v_half <-> {LIST}"), t=base)


def test_a_cluster(pennon, folder):
    with workers(pennon.binary, 2, "--root", folder, "--threads", "2") as started:
        flags = ("-t", f"t={folder / 'tier.lance'}", workers_flag(started))
        for key, (direction, limit, offset) in zip([*KEYS][1:], PAGES, strict=True):
            sql = top_k(key.format("v_single", LIST), direction, limit, offset)
            found, stats = pennon.measure(sql, *flags)
            assert_rows(found, ranked(KEYS[key], LIVE, direction)[offset:][:limit], sql)
            assert all(part["rows_scanned"] for part in stats["workers"].values())


@pytest.mark.parametrize("vector", ["NULL", "[NULL" + ", 1" * 18 + "]", [0] * SIZE])
def test_a_query_with_no_cosine(base, vector):
    found = pennon.sql(top_k(f"v_single <=> {vector}", limit=3), t=base).to_arrow()
    assert_rows(found, [(id, None) for id in LIVE[:3]])


@pytest.mark.parametrize("key", KEYS)
def test_a_wrong_length_is_an_error_with_both(base, key):
    with pytest.raises(InvalidError, match=f"{SIZE} and 3"):
        pennon.sql(top_k(key.format("v_single", [1, 2, 3])), t=base).collect()


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("[0, 0] <-> [3, 4]", 5),
        ("[0,0]<->[3,4]", 5),
        ("'[0,0]' <-> ' [ 3e0 , -4 ] '", 5),
        ("[1, 0] <=> '[0, 2]'", 1),
        ("[1, 2] <#> [3, 4]", -11),
        ("[0, 0] <-> [3, 4] < 6", True),
        ("1 - ([1, 0] <=> [2, 0])", 1),
        ("[1, 2] <-> NULL", None),
        ("1 <=> 1 AND NULL <=> NULL AND NOT '[1]' <=> '[2]'", True),
        ("1 <-2", False),
        ("'<->' || '<#>'", "<-><#>"),
    ],
)
def test_operators(expression, value):
    assert_rows(pennon.sql(f"SELECT {expression}").to_arrow(), [(value,)])


@pytest.mark.parametrize(
    "expression",
    ["[1] <-> '1'", "[1] <=> '[1'", "[1] <#> '[one]'", "1 <-> 2", "['a'] <=> ['a']"],
)
def test_what_is_no_vector_is_refused(expression):
    with pytest.raises(InvalidError):
        pennon.sql(f"SELECT {expression}").collect()


def test_a_file_of_version_2_0():
    rows = sample().select(["id", "v_single"])[:500]
    lance.write_dataset(rows, "t.lance", data_storage_version="2.0")
    sql = top_k(f"v_single <#> {LIST}", "NULLS FIRST")
    expected = ranked("negative dot", range(500), "NULLS FIRST")[:10]
    assert_rows(pennon.sql(sql, t=Path("t.lance")).to_arrow(), expected)
