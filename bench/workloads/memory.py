"""Peak memory under `--memory-limit`, aside from mapped files.

The work is in `memory_cases`. A command that fails misses its target, and the
run goes on.
"""

import tempfile
from pathlib import Path

from bench.config import Config
from bench.process import CommandError, progress
from bench.report import Grid, Report
from bench.trial import Trial
from bench.workloads.memory_cases import CASES

QUERIES = tuple(CASES)
USES = ()
LIMIT_MB = 256
TIMES_LIMIT = 1.5


def prepare(config: Config) -> None:
    for name in filter(config.wants, CASES):
        CASES[name].inputs(config)


def run(config: Config, report: Report) -> None:
    limit_mb = config.limit_mb or LIMIT_MB * config.scale / 10
    grid: Grid = {}
    for name in filter(config.wants, CASES):
        progress(f"{name}: Pennon under {limit_mb:g} MB")
        grid |= measure(config, report, name, limit_mb)
    report.add_grid(f"Memory under a limit of {limit_mb:g} MB", grid)


def measure(config: Config, report: Report, name: str, limit_mb: float) -> Grid:
    """Add a case's targets, and give its row of figures."""
    failure = None
    with tempfile.TemporaryDirectory(prefix=".scratch-", dir=config.data) as folder:
        trial = Trial(config, round(limit_mb * 1e6), Path(folder))
        try:
            CASES[name].work(trial)
        except CommandError as error:
            failure = error.summary
            progress(f"{name}: {error}")
        left = len(list(Path(folder).iterdir()))

    row = {}
    if trial.measured:
        peak_mb = trial.measured.peak_bytes / 1e6
        row = {
            "Peak MB": peak_mb,
            "÷ the limit": peak_mb / limit_mb,
            "Seconds": trial.measured.seconds,
            "Left in TMPDIR": left,
        }
    target = f"{name}, peak memory ÷ the limit"
    report.add_target(target, row.get("÷ the limit"), "≤", TIMES_LIMIT, failure)
    target = f"{name}, files and folders left in TMPDIR"
    report.add_target(target, row.get("Left in TMPDIR"), "≤", 0)
    return {f"{name} (failed)" if failure else name: row}
