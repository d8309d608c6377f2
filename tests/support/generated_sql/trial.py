"""One seed's tables and queries, on DuckDB and on each configuration of Pennon."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb

from support.cli import Pennon
from support.generated_sql.answers import Answer
from support.generated_sql.engines import (
    MERGE_JOINS,
    SMALL_BATCHES,
    STRESS,
    SUFFIXES,
    Cluster,
    Engine,
    Local,
    Storage,
)
from support.generated_sql.queries import query
from support.generated_sql.tables import ZONES, for_duckdb, tables

# How the rows are stored, and on how many threads or on what the query runs.
LOCAL = ["base/1", "tier/4", "parquet/1", "base/4", "tier/1", "parquet/4"]
CLUSTER = ["base/cluster", "tier/cluster"]


def rotation(number: int, cluster_every: int) -> list[str]:
    """One configuration. A cluster costs a process for each query, so it comes seldom."""
    turn, place = divmod(number, cluster_every)
    if place == 0:
        return [CLUSTER[turn % len(CLUSTER)]]
    return [LOCAL[(number - turn) % len(LOCAL)]]


@dataclass(frozen=True)
class Failure:
    seed: int
    number: int
    configuration: str
    kind: str
    detail: str
    sql: str


class Trial:
    """The workers must have `folder` under their root."""

    def __init__(
        self, seed: int, folder: Path, program: Pennon, workers_flag: str
    ) -> None:
        self.seed = seed
        self.counts: Counter[str] = Counter()
        zone = ZONES[seed % len(ZONES)]
        self.oracle = duckdb.connect(
            config={"autoinstall_known_extensions": False, "threads": 1}
        )
        self.unoptimized_oracle = self.oracle.cursor()
        self.unoptimized_oracle.execute("PRAGMA disable_optimizer")
        for oracle in (self.oracle, self.unoptimized_oracle):
            oracle.execute(f"SET TimeZone = '{zone}'; SET integer_division = true")
        storages = {form: Storage(folder, form) for form in SUFFIXES}
        for name, table in tables(random.Random(seed)).items():
            self.oracle.from_arrow(for_duckdb(table)).create(name)
            for storage in storages.values():
                storage.write(name, table)
        self.engines: dict[str, Engine] = {}
        for configuration in LOCAL + CLUSTER:
            form, runner = configuration.split("/")
            settings = [f"SET datafusion.execution.time_zone = '{zone}'"]
            if runner != "1" and seed % 2:
                settings.append(SMALL_BATCHES)
            if runner != "1" and seed % 5 == 3:
                settings.append(MERGE_JOINS)
            if seed % 4 in (1, 2):
                settings.append(STRESS)
            if runner == "cluster":
                self.engines[configuration] = Cluster(
                    storages[form], program, workers_flag, settings
                )
            else:
                self.engines[configuration] = Local(
                    storages[form], int(runner), settings
                )

    @property
    def distributed(self) -> int:
        return sum(
            e.distributed for e in self.engines.values() if isinstance(e, Cluster)
        )

    def check(self, number: int, configurations: Sequence[str]) -> Iterator[Failure]:
        made = query(self.seed, number)
        self.counts["queries"] += 1
        try:
            answer = Answer(made, self.oracle.sql(made.reference).to_arrow_table())
        except duckdb.Error as error:
            yield Failure(
                self.seed, number, "duckdb", "no reference", str(error), made.reference
            )
            return
        self.counts["queries with rows"] += answer.count > 0
        for configuration in configurations:
            self.counts[configuration] += 1
            try:
                result = self.engines[configuration].run(made.sql)
            except Exception as error:
                detail = f"{type(error).__name__}: {error}"
                yield Failure(
                    self.seed, number, configuration, "error", detail, made.sql
                )
                continue
            if not (fault := answer.fault(result)):
                continue
            # DuckDB's optimizer has wrong answers of its own.
            unoptimized = self.unoptimized_oracle.sql(made.reference).to_arrow_table()
            if Answer(made, unoptimized).fault(result):
                yield Failure(
                    self.seed, number, configuration, "wrong answer", fault, made.sql
                )
            else:
                self.counts["as DuckDB without its optimizer"] += 1
