"""Random rows by position, as a training loop reads them."""

from contextlib import ExitStack

import lance
import numpy as np
import pyarrow as pa

from bench import timing
from bench.config import Config
from bench.files import fill_page_cache
from bench.inputs import samples
from bench.peers import client
from bench.queries import Query
from bench.report import Report, Times, ratio

ROWS, CALLS = 256, 20
COLUMNS = {
    "every column": samples.SCHEMA.names,
    "two numbers": ["id", "label"],
    "text": ["text"],
    "a vector": ["vector"],
}
PYTHON = "Pennon from Python"


def run(config: Config, report: Report) -> None:
    path = samples.dataset(config)
    fill_page_cache(path)
    dataset = lance.dataset(path)
    random = np.random.default_rng(0)
    draws = random.integers(dataset.count_rows(), size=(CALLS, ROWS)).tolist()
    engines = {PYTHON: "python"}
    if "pylance" in config.peers:
        engines["pylance"] = "pylance"
    times: Times = {}
    with ExitStack() as stack:
        peers = {
            label: stack.enter_context(client.start(config, engine, {"t": path}))
            for label, engine in engines.items()
        }
        for name, columns in COLUMNS.items():
            expected = pa.concat_tables(dataset.take(draw, columns) for draw in draws)
            query = Query.expecting(f"take, {name}", "", expected, ordered=True)
            sides = {
                label: peer.side(query, "take", draws=draws, columns=columns)
                for label, peer in peers.items()
            }
            seconds = timing.in_turns(sides, timing.CLOSE_ROUNDS)
            times[name] = {label: whole / CALLS for label, whole in seconds.items()}
            versus = ratio(seconds[PYTHON], seconds.get("pylance"))
            report.add_target(f"take of {ROWS} rows, {name} ÷ pylance", versus, "≤", 1)
    report.add_times(f"A take of {ROWS} random rows", times, (PYTHON, "pylance"))
