"""A quick share of the model test. tests/README.md has the long run."""

from functools import partial

import pytest

from support.model.scenario import Player, draw, draw_with_ballast
from support.model.storage import Bucket, Disk, compile_library
from support.model.sweep import sweep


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
