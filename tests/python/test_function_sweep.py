"""Every function, operator and cast on NULLs, empty values and extremes.

Constants and columns must give the same, and the same as DuckDB. A seeded share runs
by default. PENNON_SWEEP=all runs every call on every combination of its arguments.
"""

import os
import random
import re
from pathlib import Path

import duckdb
import pennon
import pytest

from support.sweep import aggregate_calls, everyday_calls, list_calls, scalar_calls
from support.sweep.aggregates import AggregateSweep, WindowSweep
from support.sweep.call import ZONES
from support.sweep.outcomes import Engines
from support.sweep.scalars import ScalarSweep

IS_SAMPLED = os.environ.get("PENNON_SWEEP") != "all"
SEED = os.environ.get("PENNON_SWEEP_SEED", "0")
SAMPLED_CALLS = 250
SAMPLED_ROWS = 24

SWEEPS = [
    *((ScalarSweep, call) for call in scalar_calls.ALL),
    *((ScalarSweep, call) for call in list_calls.ALL),
    *((ScalarSweep, call) for call in everyday_calls.ALL),
    *((AggregateSweep, call) for call in aggregate_calls.AGGREGATES),
    *((WindowSweep, call) for call in aggregate_calls.WINDOWS),
]
CHOSEN = random.Random(SEED).sample(SWEEPS, SAMPLED_CALLS) if IS_SAMPLED else SWEEPS

# The planner puts these in place of operators, casts and calls that are swept.
PLANNED = {
    *("array_equals_any", "at_time_zone", "canonical", "compare_nested"),
    *("checked_add", "checked_multiply", "checked_negate", "checked_subtract"),
    *("convert_to", "try_convert_to", "interval_nanoseconds", "round_half_even"),
    *("array_agg_ordered", "numbered", "signed_count", "trunc_decimal"),
    *("cast_to_json", "try_cast_to_json", "json_texts"),
    *("struct_merge", "map_of_last_entries"),
    *("sort_bytes", "sort_row", "text_slice", "glob_pattern"),
    *("multiply_interval", "divide_interval"),
}
# These stand for a clause or a setting, or take a union, which no literal spells.
NOT_ON_VALUES = {
    *("at_most_one_row", "grouping", "union_extract", "union_tag"),
    *("as_of", "row_of", "uniform_hash", "real_operand"),
    *("json_children", "json_descendants"),
}


@pytest.fixture(scope="module")
def engines():
    settings = {"autoinstall_known_extensions": False, "threads": 1}
    return {zone: Engines(duckdb.connect(config={**settings}), zone) for zone in ZONES}


@pytest.mark.parametrize(("sweep", "call"), CHOSEN, ids=[str(c) for _, c in CHOSEN])
def test_constants_columns_and_duckdb_agree(engines, sweep, call):
    rng = random.Random(f"{SEED} {call}")
    most = SAMPLED_ROWS if IS_SAMPLED else None
    faults = list(sweep(engines[call.zone], call, most).faults(rng))
    assert not faults, "\n".join(faults[:10])


def test_every_function_is_swept():
    routines = pennon.sql("SELECT routine_name FROM information_schema.routines")
    functions = {row["routine_name"] for row in routines.to_pylist()}
    texts = [text for _, call in SWEEPS for text in (call.ours, *call.aliases)]
    called = {word for text in texts for word in re.findall(r"\w+", text)}
    assert functions - called == PLANNED | NOT_ON_VALUES


def test_every_difference_is_documented():
    folder = Path(__file__).parents[2] / "docs"
    docs = (folder / "dialect.md").read_text() + (folder / "functions.md").read_text()
    listed = {known.words for _, call in SWEEPS for known in call.differences}
    assert not {words for words in listed if words not in docs}
