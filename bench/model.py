"""What the keyed table must hold after some writes, worked out with no engine."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from bench import answers
from bench.config import BenchError
from bench.inputs.keyed import Keyed, Numbers, Write
from bench.queries import Query

ABSENT = -1
PAGE_ROWS = 100


class Model:
    """Builds queries on a table `t` that know their right answers."""

    def __init__(self, keyed: Keyed, writes: Iterable[Write]) -> None:
        self.keyed = keyed
        self.v = np.full(keyed.key_space, ABSENT, np.int64)
        self.last_write = np.zeros(keyed.key_space, np.uint8)
        for index, write in enumerate((keyed.base_write(), *writes)):
            self.v[write.numbers] = write.v
            self.last_write[write.numbers] = index

    def rows(self, numbers: Numbers) -> pa.Table:
        """The live rows among these keys, each once."""
        live = np.unique(numbers[self.v[numbers] != ABSENT])
        return self.keyed.table(live, self.v[live])

    def totals(self) -> Query:
        live = self.v[self.v != ABSENT]
        expected = pa.table({"count": [len(live)], "sum": [live.sum()]})
        sql = "SELECT count(*), sum(v) FROM t"
        return Query.expecting("totals", sql, expected, ordered=True)

    def sum(self) -> Query:
        expected = pa.table({"sum": [self.v[self.v != ABSENT].sum()]})
        return Query.expecting("sum", "SELECT sum(v) FROM t", expected, ordered=True)

    def sought_row(self, name: str) -> pa.Table:
        """The middle key or, for `lookup_base`, the next that only the base has."""
        number = self.keyed.rows // 2
        if name == "lookup_base":
            number += int(np.argmin(self.last_write[number:]))
        return self.rows(np.array([number]))

    def lookup_predicate(self, name: str) -> str:
        return f"id = {self.sought_row(name)['id'][0].as_py()!r}"

    def lookup(self, name: str = "lookup") -> Query:
        sql = f"SELECT * FROM t WHERE {self.lookup_predicate(name)}"
        return Query.expecting(name, sql, self.sought_row(name), ordered=True)

    def page(self, name: str, offset: int) -> Query:
        """Engines order the tiers differently: any full page of live rows is right."""

        def check(what: str, page: pa.Table) -> None:
            if len(page) != PAGE_ROWS:
                raise BenchError(f"wrong answer, {what}: a page of {len(page)} rows")
            expected = self.rows(self.keyed.numbers(page["id"]))
            answers.check(what, page, expected, ordered=False)

        return Query(name, f"SELECT * FROM t LIMIT {PAGE_ROWS} OFFSET {offset}", check)
