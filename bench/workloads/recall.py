"""Recall against time, as each engine probes more partitions."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack

from bench import timing
from bench.config import Config
from bench.files import fill_page_cache
from bench.inputs import searched
from bench.process import progress
from bench.report import Curves, Point
from bench.workloads import searches
from bench.workloads.searches import PENNON, Contender, Running, Searches

DEFAULT = f"{PENNON} at its default"
HIGHEST = 0.995
LEAST_GAIN = 0.002
"""A curve ends at the highest recall, or once doubling the probes gains less."""


def sweep(running: Running, most: int) -> Iterator[tuple[int, Running, float]]:
    """Doubles the probes. A peer keeps the other settings that it was tuned to."""
    before = 0.0
    for probes in (2**power for power in range(most.bit_length())):
        probing = running.using({**running.contender.options, "nprobes": probes})
        recall = probing.recall()
        yield probes, probing, recall
        if recall >= HIGHEST or recall - before < LEAST_GAIN:
            return
        before = recall


def legend(title: str, contender: Contender) -> str:
    kept = (f"{k}={v}" for k, v in contender.options.items() if k != "nprobes")
    return ", ".join([title, *kept])


def curves(
    config: Config, everyone: Mapping[str, Contender], sought: Searches
) -> Curves:
    most = searched.partitions(config, searched.FAISS_PARTITIONS) // 2
    with ExitStack() as stack:
        ours = stack.enter_context(searches.start(config, everyone[PENNON], sought))
        settings: dict[tuple[str, int | None], tuple[Running, float]] = {
            (DEFAULT, None): (ours, ours.recall())
        }
        for title, contender in everyone.items():
            progress(f"{sought.name}: {title}")
            fill_page_cache(contender.path)
            running = stack.enter_context(searches.start(config, contender, sought))
            for probes, probing, recall in sweep(running, most):
                settings[legend(title, contender), probes] = probing, recall
        seconds = timing.in_turns(
            {
                key: searches.one_run_a_turn(r.seconds)
                for key, (r, _) in settings.items()
            }
        )
    found: Curves = {}
    for (title, count), (_, recall) in settings.items():
        found.setdefault(title, []).append(Point(count, seconds[title, count], recall))
    return found
