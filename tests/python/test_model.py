"""A quick share of the model test. tests/README.md has the long run."""

from functools import partial

import pytest

from support.model.our_steps import SqlDelete, StreamedUpsert
from support.model.restores import KeepSetAside, Restore
from support.model.scenario import Player, Scenario, draw, draw_with_ballast
from support.model.storage import Bucket, Disk, compile_library
from support.model.sweep import sweep
from support.model.their_steps import TheirOverwrite, TheirUpsert


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("library"))


@pytest.fixture
def on_disk(pennon, library):
    return Player(partial(Disk, pennon, library))


@pytest.fixture
def on_s3(pennon, s3_server):
    return Player(partial(Bucket, pennon, s3_server))


@pytest.mark.parametrize("seed", range(6))
def test_random_steps(on_disk, seed):
    failure = on_disk.play(draw(seed, 60))
    assert not failure, str(failure)


@pytest.mark.parametrize("seed", range(2))
def test_random_steps_on_a_table_whose_indices_are_searched(on_disk, seed):
    failure = on_disk.play(draw_with_ballast(seed, 10))
    assert not failure, str(failure)
    assert on_disk.counts["lookups in an index"] > on_disk.counts["lookups"] / 10


def test_the_newer_of_two_tiers_that_one_restore_sets_aside_wins(on_disk):
    steps = (
        SqlDelete((1,)),
        StreamedUpsert((12,), 79411),
        TheirOverwrite((6,), 61634),
        TheirUpsert((12,), 83720),
        Restore(745),
        KeepSetAside(),
    )
    failure = on_disk.play(Scenario(True, steps))
    assert not failure, str(failure)


def test_random_steps_on_s3(on_s3):
    failure = on_s3.play(draw(6, 30))
    assert not failure, str(failure)


@pytest.mark.parametrize(
    ("command", "rivals"),
    [
        ("insert", "pylance"),
        ("compact", "pennon"),
        ("upsert", "pennon"),
        ("add column", "kill"),
    ],
)
def test_a_writer_held_before_each_of_its_writes(on_disk, command, rivals):
    for failure in sweep(on_disk, command, rivals, writes_only=True):
        pytest.fail(str(failure))
