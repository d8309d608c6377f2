"""A peer's process: a JSON request a line in, its seconds a line out.

Engines are imported on demand, since no one environment holds them all.
"""

import json
import os
import sys
import time

import pyarrow as pa


def open_engine(name: str, threads: int, tables: dict[str, str]) -> object:
    if name == "pylance":
        from bench.peers.pylance_engine import Pylance

        return Pylance(tables)
    if name == "python":
        from bench.peers.pennon_engine import Package

        return Package(threads, tables)
    if name == "polars":
        from bench.peers.polars_engine import Polars

        return Polars(tables)
    if name == "numpy":
        from bench.peers.numpy_engine import NumPy

        return NumPy(tables)
    if name == "tantivy":
        from bench.peers.tantivy_engine import Tantivy

        return Tantivy()
    if name == "faiss":
        from bench.peers.faiss_engine import Faiss

        return Faiss()
    from bench.peers.duckdb_engine import DuckDB

    return DuckDB(name, threads, tables)


def main() -> None:
    # Whatever a library prints must not be taken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    name, threads, tables = sys.argv[1:]
    pa.set_cpu_count(int(threads))
    engine = open_engine(name, int(threads), json.loads(tables))
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        method = getattr(engine, request["method"])
        clock = time.process_time if request["cpu"] else time.perf_counter
        start = clock()
        answer = method(**request["args"])
        seconds = clock() - start
        if request["answer_to"]:
            with pa.ipc.new_stream(request["answer_to"], answer.schema) as writer:
                writer.write_table(answer)
        print(seconds, file=replies, flush=True)


if __name__ == "__main__":
    main()
