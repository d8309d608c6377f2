"""Replay a change log of orders while querying it, then roll back a bad batch.

Run it with `python examples/orders.py [PENNON]`. It needs the `pennon` command, and
the Python packages `pennon` and `duckdb`. DuckDB replays the same log as a check.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

import duckdb
import pennon

Change = dict[str, object]

PENNON = sys.argv[1] if len(sys.argv) > 1 else "pennon"
COLUMNS = "id BIGINT PRIMARY KEY, status VARCHAR, cents BIGINT"
BATCHES, BATCH_ROWS = 8, 100


def change_log() -> Iterator[list[Change]]:
    """Inserts, patches and deletes. The field `coupon` appears halfway."""
    random = Random(1)
    for number in range(BATCHES):
        batch: list[Change] = []
        for _ in range(BATCH_ROWS):
            kinds: list[Change] = [
                {"op": "insert", "status": "new", "cents": random.randrange(9999)},
                {"op": "patch", "status": random.choice(["paid", "sent", None])},
                {"op": "delete"},
                {"op": "patch", "coupon": random.choice(["SPRING", None])},
            ]
            kind = random.choice(kinds if number >= BATCHES // 2 else kinds[:-1])
            batch.append({"id": random.randrange(300), **kind})
        yield batch


def replay_in_duckdb() -> list[tuple[object, ...]]:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.sql(f"CREATE TABLE orders ({COLUMNS}, coupon VARCHAR)")
    for batch in change_log():
        for change in batch:
            if change.pop("op") == "delete":
                database.execute("DELETE FROM orders WHERE id = ?", [change["id"]])
                continue
            names, places = ", ".join(change), ", ".join("?" * len(change))
            sql = f"INSERT OR REPLACE INTO orders ({names}) VALUES ({places})"
            database.execute(sql, list(change.values()))
    return database.sql("FROM orders ORDER BY id").fetchall()


def main(path: Path) -> None:
    pennon.sql(f"CREATE TABLE '{path}' ({COLUMNS})")
    orders = pennon.open(path)

    def show(title: str) -> None:
        sql = "SELECT count(*) AS n, sum(cents) AS cents FROM t"
        print(f"{title:<20}", *pennon.sql(sql, t=orders).to_pylist(), orders.columns)

    command = [PENNON, "upsert", "-", str(path), "--input-format", "jsonl", "--ack"]
    command += ["--partial", "--add-columns", "--delete-when", "op = 'delete'"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as writer:
        sent = 0

        def send(batch: list[Change]) -> None:
            """Waits for the acknowledgement: the count of rows that are durable."""
            nonlocal sent
            assert writer.stdin and writer.stdout
            writer.stdin.writelines(json.dumps(change) + "\n" for change in batch)
            writer.stdin.flush()
            sent += len(batch)
            while int(writer.stdout.readline()) < sent:
                pass

        *batches, last = change_log()
        for number, batch in enumerate(batches, 1):
            send(batch)
            show(f"After batch {number}")

        # The writer keeps running through the tag and the restore.
        orders.tag("good")
        send([{"id": id, "op": "patch", "cents": 0} for id in range(300)])
        show("After a bad batch")
        orders.restore("good")
        show("After the restore")
        send(last)
        show("After the last one")
        writer.communicate()

    found = pennon.sql("FROM t ORDER BY id", t=orders).to_pylist()
    if [tuple(row.values()) for row in found] != replay_in_duckdb():
        sys.exit("The orders differ from DuckDB's.")
    print(f"All {len(found)} orders equal DuckDB's.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "orders.lance"))
