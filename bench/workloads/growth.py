"""What ten times the columns, statements or versions cost.

The work is in `growth_cases`. Nothing is synced, or the disk's steady pace
would hide the engine's growth.
"""

from contextlib import ExitStack

from bench import timing
from bench.config import Config
from bench.inputs.many_columns import ManyColumns
from bench.process import CommandError, progress
from bench.report import Grid, Report
from bench.workloads.growth_cases import CASES, Case, small_table

QUERIES = tuple(CASES)
USES = ()
TIMES_USUAL = 12


def prepare(config: Config) -> None:
    for name in filter(config.wants, CASES):
        if CASES[name].unit == "columns":
            for columns in CASES[name].sizes(config):
                ManyColumns(config.data, columns).base()
                ManyColumns(config.data, columns).changes()
        else:
            small_table(config).base()


def run(config: Config, report: Report) -> None:
    grid: Grid = {}
    for name in filter(config.wants, CASES):
        case = CASES[name]
        usual, large = case.sizes(config)
        work = f"{name}, {usual:,} and {large:,} {case.unit}"
        target = f"{name}, {large:,} {case.unit} ÷ {usual:,}"
        progress(work)
        try:
            seconds = compare(config, case)
        except CommandError as error:
            progress(f"{name}: {error}")
            report.add_target(target, None, "≤", TIMES_USUAL, error.summary)
            continue
        growth = seconds[large] / seconds[usual]
        grid[work] = {
            "Seconds at the usual size": seconds[usual],
            "At ten times that": seconds[large],
            "Ratio": growth,
        }
        report.add_target(target, growth, "≤", TIMES_USUAL)
    report.add_grid("Growth", grid)


def compare(config: Config, case: Case) -> dict[int, float]:
    with ExitStack() as stack:
        sizes = case.sizes(config)
        sides = {size: stack.enter_context(case.side(config, size)) for size in sizes}
        return timing.in_turns(sides)
