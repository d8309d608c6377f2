"""Vector indices as files: shared with pylance 14 and 15, kept up, and damaged."""

import random
import shutil
import warnings
from pathlib import Path

import lance
import numpy as np
import pennon
import pyarrow as pa
import pytest

from support.datasets import files, scramble, truncate, unchanged
from support.vectors import METRICS, Exact, hits, pages, points, queries

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

T, THEIRS = "t.lance", "theirs.lance"
ROWS, LENGTH, PARTITIONS = 2000, 32, 16
SOUGHT = queries(10, LENGTH)
KINDS = {
    "flat": ("IVF_FLAT", {}),
    "sq": ("IVF_SQ", {}),
    "pq8": ("IVF_PQ", {"num_sub_vectors": 16, "max_iters": 3}),
    "pq4": ("IVF_PQ", {"num_sub_vectors": 32, "num_bits": 4, "max_iters": 3}),
    "rq": ("IVF_RQ", {}),
    "rq1": ("IVF_RQ", {"num_bits": 1}),
    "rq3": ("IVF_RQ", {"num_bits": 3}),
    "rq8": ("IVF_RQ", {"num_bits": 8}),
    "hnsw-flat": ("IVF_HNSW_FLAT", {"ef_construction": 20}),
    "hnsw-sq": ("IVF_HNSW_SQ", {"ef_construction": 20}),
    "hnsw-pq": (
        "IVF_HNSW_PQ",
        {"num_sub_vectors": 16, "max_iters": 3, "ef_construction": 20},
    ),
}


def rows(keys=range(ROWS), seed=0, width="float32"):
    return points(keys, seed, LENGTH, width)


def opened(path=T):
    """In a session that has cached nothing."""
    return pennon.Session(sync=False).open(path)


def their_index(pylance, kind, path=T, **more):
    name, options = KINDS[kind]
    pylance.apply(
        path, "create_index", "v", name, num_partitions=PARTITIONS, **options, **more
    )


def segments(path=T):
    (index,) = (i for i in lance.dataset(path).describe_indices() if i.name == "v_idx")
    return len(index.segments)


def assert_serves(metric="l2", path=T, sought=SOUGHT, share=0.2):
    """Wrong estimates would go unseen if a search made up for them by reranking all."""
    table = opened(path)
    live = table.scan().to_arrow()
    found = pages(table.search(vector=sought, columns="id").to_arrow(), len(sought))
    assert Exact.of(live, metric).recall(found, sought) >= 0.95
    # With the codes cached, only vectors are read.
    stats = table.search(vector=sought, columns=[]).collect().stats
    assert stats.index_searches == len(sought) * segments(path)
    assert 0 < stats.bytes_read < len(sought) * live["v"].nbytes * share


def their_recall(pylance, metric="l2", path=T, **options):
    found, plan = pylance.call("nearest", path, SOUGHT, metric=metric, **options)
    assert "ANNSubIndex" in plan
    return Exact.of(pylance.read(path), metric).overlap(found, SOUGHT)


def assert_serves_them(pylance):
    assert their_recall(pylance, nprobes=1000, refine_factor=10) >= 0.98


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_of_their_kinds(pylance, kind, metric):
    pylance.write(rows(), T, max_rows_per_file=1200)
    their_index(pylance, kind, metric=metric)
    assert_serves(metric)
    assert opened().indexes()[0].status == "used"
    assert opened().check().problems == []


@pytest.mark.parametrize(
    ("width", "metric"), [("float16", "cosine"), ("float16", "l2"), ("float64", "dot")]
)
@pytest.mark.parametrize("kind", ["flat", "sq", "pq8", "rq"])
def test_their_other_widths(pylance, kind, width, metric):
    pylance.write(rows(width=width), T)
    their_index(pylance, kind, metric=metric)
    assert_serves(metric)


@pytest.mark.parametrize("bits", [1, 5])
@pytest.mark.parametrize(
    ("metric", "width"),
    [
        *((metric, "float32") for metric in METRICS),
        ("l2", "float16"),
        ("cosine", "float64"),
    ],
)
def test_they_search_ours_as_well_as_their_own(peers, metric, width, bits):
    lance.write_dataset(rows(width=width), T)
    shutil.copytree(T, THEIRS)
    options = {"metric": metric, "num_bits": bits}
    opened().create_index("v", num_partitions=PARTITIONS, **options)
    assert_serves(metric)
    their_index(peers[-1], "rq", THEIRS, **options)
    for way in ({"nprobes": PARTITIONS}, {"nprobes": 6, "refine_factor": 5}):
        own = their_recall(peers[-1], metric, THEIRS, **way)
        # pylance's training has no seed, and estimates from one bit are mostly noise.
        slack = 0.2 if bits == 1 and "refine_factor" not in way else 0.1
        for peer in peers:
            assert their_recall(peer, metric, **way) >= own - slack


@pytest.mark.parametrize("length", [8, 24, 72, 136])
def test_lengths_that_fill_no_block(pylance, length):
    sought = queries(5, length)
    for path in (T, THEIRS):
        pylance.write(points(range(1200), length=length), path)
    opened().create_index("v", num_partitions=4)
    pylance.apply(THEIRS, "create_index", "v", "IVF_RQ", num_partitions=4)
    for path in (T, THEIRS):
        assert_serves(path=path, sought=sought, share=0.3)
    found, _ = pylance.call("nearest", T, sought, nprobes=4)
    assert Exact.of(pylance.read(T)).overlap(found, sought) >= 0.8


@pytest.mark.parametrize(
    ("maker", "has_stable_ids"), [("ours", False), ("ours", True), ("theirs", False)]
)
def test_each_keeps_the_index_up(pylance, maker, has_stable_ids):
    pylance.write(rows(), T, enable_stable_row_ids=has_stable_ids)
    if maker == "ours":
        opened().create_index("v", num_partitions=PARTITIONS)
    else:
        their_index(pylance, "rq")

    def ours(keys):
        table = opened()
        table.upsert(rows(keys, keys.start))
        table.compact()

    def theirs(keys, merged):
        pylance.apply(T, "insert", rows(keys, keys.start))
        pylance.apply(T, "delete", f"n % 10 = {merged}")
        pylance.call("optimize", T, "optimize_indices", num_indices_to_merge=merged)

    for step in (
        lambda: ours(range(1900, 2200)),
        lambda: theirs(range(2200, 2500), 0),
        lambda: ours(range(2400, 2600)),
        lambda: theirs(range(2600, 2800), 9),
        lambda: pylance.call("optimize", T, "compact_files"),
    ):
        step()
        assert opened().indexes()[0].rows_not_covered == 0
        assert_serves(sought=SOUGHT[:6])
        assert_serves_them(pylance)
    assert opened().check().problems == []


def test_another_kind_is_searched_beside_rows_that_it_lacks(pylance):
    pylance.write(rows(), T)
    their_index(pylance, "sq")
    table = opened()
    table.upsert(rows(range(1950, 2050), 1))
    table.compact()
    assert table.indexes()[0].rows_not_covered == 100
    assert_serves(share=0.3)
    assert_serves_them(pylance)


@pytest.mark.parametrize("maker", ["ours", "theirs"])
@pytest.mark.parametrize("trainer", ["ours", "theirs"])
def test_an_index_that_waits_for_rows(pylance, maker, trainer):
    pylance.write(rows(range(100)), T)
    if maker == "ours":
        opened().create_index("v", metric="cosine")
    else:
        pylance.apply(T, "create_index", "v", "IVF_RQ", metric="cosine", train=False)
    table = opened()
    table.compact()
    assert "waits" in table.indexes()[0].status
    assert table.check().problems == []
    exact = Exact.of(pylance.read(T), "cosine")
    exact.assert_page(hits(table.search(vector=SOUGHT[0]).to_arrow()), SOUGHT[0], 10)
    found, _ = pylance.call("nearest", T, SOUGHT, metric="cosine")
    assert exact.overlap(found, SOUGHT) == 1

    pylance.apply(T, "insert", rows(range(100, ROWS), 1))
    if trainer == "ours":
        table.compact()
    else:
        pylance.call("optimize", T, "optimize_indices")
    (index,) = table.indexes()
    assert (index.status, index.rows_covered) == ("used", ROWS)
    assert_serves("cosine")
    assert their_recall(pylance, "cosine", nprobes=1000, refine_factor=10) >= 0.98


def centroids():
    """Those of each segment."""
    stats = lance.dataset(T).stats.index_stats("v_idx")
    return [np.array(segment["centroids"]) for segment in stats["indices"]]


def test_centroids_are_kept_until_the_table_outgrows_them(pylance15, monkeypatch):
    monkeypatch.setenv("LANCE_INCLUDE_VECTOR_CENTROIDS", "true")
    table = pennon.Session(sync=False).write(rows(range(400)), T, key="id")
    table.create_index("v")
    (first,) = centroids()
    for start in range(400, 1400, 200):
        table.upsert(rows(range(start, start + 200), start))
        table.compact()
        assert table.indexes()[0].rows_not_covered == 0
        assert segments() <= 3
        assert all(np.array_equal(own, first) for own in centroids())
    table.upsert(rows(range(1400, ROWS), 1))
    table.compact()
    (last,) = centroids()
    assert len(last) > 2 * len(first)
    assert_serves()
    assert_serves_them(pylance15)
    with unchanged(T):
        table.compact()


def test_two_metrics_on_one_column():
    table = pennon.Session(sync=False).write(rows(), T)
    for name, metric in (("a", "dot"), ("b", "cosine")):
        table.create_index("v", name=name, metric=metric, num_partitions=4)
    for asked, used, searches in (
        (None, "dot", 1),
        ("cosine", "cosine", 1),
        ("l2", "l2", 0),
    ):
        result = table.search(vector=SOUGHT[0], metric=asked)
        assert (
            Exact.of(rows(), used).judge(hits(result.to_arrow()), SOUGHT[0], 10) >= 0.9
        )
        assert result.stats.index_searches == searches


def test_refusals():
    data = rows(range(10)).append_column("odd", points(range(10), length=12)["v"])
    data = data.append_column("loose", pa.array([[1.0] * 8] * 10))
    data = data.append_column("whole", pa.array([[1] * 8] * 10, pa.list_(pa.int8(), 8)))
    table = pennon.write(data, T)
    with unchanged(T):
        for column, options, message in (
            ("n", {}, "fixed length"),
            ("loose", {}, "fixed length"),
            ("whole", {}, "floats"),
            ("odd", {}, "multiple of 8.*12"),
            ("v", {"metric": "hamming"}, "l2, cosine or dot"),
            ("v", {"num_bits": 3}, "1 or 5"),
            ("v", {"num_partitions": 0}, "1 to 65536"),
            ("v", {"num_partitions": -1}, "1 to 65536"),
            ("v", {"num_partitions": 2.5}, "1 to 65536"),
            ("v", {"nprobes": 2}, "nprobes.*num_partitions"),
        ):
            with pytest.raises(pennon.Error, match=message):
                table.create_index(column, "ivf_rq", **options)
        with pytest.raises(pennon.Error, match="ivf_rq"):
            table.create_index("v", "ivf_pq")
    assert not files(Path(T, "_indices"))


def search_with_warnings():
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = pages(opened().search(vector=SOUGHT[:2], columns="id").to_arrow(), 2)
    return found, " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("name", ["index.idx", "auxiliary.idx"])
@pytest.mark.parametrize("harm", [Path.unlink, truncate])
def test_a_lost_file_is_passed_over_and_made_anew(name, harm):
    pennon.write(rows(), T).create_index("v", metric="dot", num_partitions=4)
    (file,) = Path(T).glob(f"_indices/*/{name}")
    harm(file)
    found, warned = search_with_warnings()
    assert Exact.of(rows(), "dot").recall(found, SOUGHT[:2]) == 1
    assert "v_idx" in warned
    assert file.parent.name in str(opened().check().problems)
    opened().compact()
    assert opened().check().problems == []
    assert_serves("dot")


@pytest.mark.parametrize("kind", ["flat", "sq", "pq8", "pq4", "rq"])
def test_changed_bytes_cost_recall_at_most(pylance15, kind):
    data = rows(range(300))
    lance.write_dataset(data, T)
    their_index(pylance15, kind)
    exact, rng, noticed = Exact.of(data), random.Random(1), 0
    for file in files(Path(T, "_indices")) * 12:
        whole = file.read_bytes()
        file.write_bytes(scramble(whole, rng, rng.choice([None, 200, 1000])))
        found, warned = search_with_warnings()
        exact.recall(found, SOUGHT[:2])
        problems = str(opened().check().problems)
        assert "panic" not in warned + problems and "internal" not in warned + problems
        if warned:
            assert file.parent.name in problems
            noticed += 1
        file.write_bytes(whole)
    assert noticed


def test_check_finds_rows_that_an_index_lacks():
    holed = rows().set_column(
        2,
        "v",
        pa.chunked_array([pa.nulls(1, rows()["v"].type), *rows()["v"][1:].chunks]),
    )
    for path, data in ((THEIRS, holed), (T, rows())):
        pennon.write(data, path).create_index("v", num_partitions=4)
    assert opened(THEIRS).check().problems == []
    (ours,), (swapped,) = (Path(p).glob("_indices/*") for p in (T, THEIRS))
    for file in files(swapped):
        shutil.copyfile(file, ours / file.name)
    assert ours.name in str(opened().check().problems)
