"""Threads, signals, forks and exits, most of them in an interpreter of their own."""

import pickle
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import pennon
import pytest

from support.cli import HANG, Pennon, finish
from support.datasets import unchanged
from support.tables import ENDLESS, events

PRELUDE = f"""
import os, signal, sys, threading, time
import pennon, pyarrow as pa

FOREVER = "SELECT max(value) FROM {ENDLESS}"

def raises(kind, work):
    try:
        work()
    except kind:
        return
    raise AssertionError(f"no {{kind}}")

def interrupted(work):
    # pyarrow imports pandas on first use, and an import can swallow a KeyboardInterrupt.
    pa.table({{"a": [1]}})

    def start():
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        work()

    raises(KeyboardInterrupt, start)

def in_child(work):
    if not (child := os.fork()):
        signal.alarm({HANG // 2})
        work()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

def count(table):
    return pennon.sql("SELECT count(*) n FROM t", t=table).to_pylist()[0]["n"]
"""


def run(script, prelude=PRELUDE, flags=()):
    command = [sys.executable, *flags, "-c", prelude + dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_threads_share_a_table_and_a_writer(table):
    def work(n):
        (table if n % 2 else writer).upsert(events([100 + n]))
        return pennon.sql("SELECT id FROM t WHERE id = ?", [100 + n], t=table)

    with table.writer() as writer, ThreadPoolExecutor(8) as pool:
        found = [result.to_pylist() for result in pool.map(work, range(40))]
    assert found == [[{"id": 100 + n}] for n in range(40)]


def test_ctrl_c_stops_its_own_call_alone():
    # Without the GIL released, the timer's thread would never run.
    run("""
        from concurrent.futures import ThreadPoolExecutor, wait

        other = pennon.sql(FOREVER)
        running = ThreadPoolExecutor().submit(other.collect)
        for read in (pennon.Result.to_arrow, list, repr):
            result = pennon.sql(FOREVER)
            read(pennon.sql("SELECT 1"))
            interrupted(lambda: read(result))
            raises(pennon.CancelledError, result.collect)
        assert not wait([running], 0.2).done
        other.cancel()
        raises(pennon.CancelledError, running.result)
        assert count({"a": [1]}) == 1
    """)


def test_ctrl_c_reaches_a_library_that_reads_a_result():
    run("""
        import polars

        def fail_and_wait(read, result):
            raises(Exception, lambda: read(result))
            for _ in range(6000):
                time.sleep(0.01)

        for read in (pa.table, polars.DataFrame):
            read(pennon.sql("SELECT 1"))
            result = pennon.sql(FOREVER)
            interrupted(lambda: fail_and_wait(read, result))
    """)


def test_an_interrupted_write_leaves_nothing(table):
    with unchanged("t.lance"):
        run(f"""
            import itertools

            def endless():
                batches = itertools.repeat(pa.record_batch({{"v": [1] * 100}}))
                return pa.RecordBatchReader.from_batches(next(batches).schema, batches)

            count(pa.table({{"v": [1]}}).to_reader())
            for work in (
                lambda: pennon.write(endless(), "t.lance", mode="overwrite"),
                lambda: pennon.sql("FROM f", f=endless()),
                lambda: pennon.sql("INSERT INTO 't.lance' (id) FROM {ENDLESS}"),
            ):
                interrupted(work)
        """)


def test_a_forked_child_reads_and_writes(table):
    run("""
        table, old = pennon.open("t.lance"), pennon.open("t.lance", 1)
        nested = pennon.write({"v": [[{"a": 1}]]}, "nested.lance")
        writer = table.writer()
        writer.upsert({"id": [100]})
        kept, unread = nested.scan().collect(), pennon.sql(FOREVER)

        def child():
            assert (count(table), count(old)) == (101, 100)
            assert nested.scan().to_pylist() == kept.to_pylist()
            raises(pennon.ForkError, unread.collect)
            raises(pennon.ForkError, lambda: writer.upsert({"id": [1]}))
            in_child(lambda: table.upsert({"id": [101]}))
            pennon.write(nested, "copy.lance")

        in_child(child)
        writer.upsert({"id": [102]})
        assert (count(table), count("copy.lance")) == (103, 1)
    """)


def test_a_fork_beside_other_threads_never_hangs(table):
    run("""
        table, stop = pennon.open("t.lance"), threading.Event()

        def busy():
            while not stop.is_set():
                table.upsert({"id": [1]})
                count(table)

        def child():
            try:
                assert count(table) == 100
            except pennon.ForkError:
                pass

        count(table)
        thread = threading.Thread(target=busy, daemon=True)
        thread.start()
        for _ in range(10):
            in_child(child)
        stop.set()
        thread.join()
    """)


def test_a_fork_in_the_middle_of_a_long_call_is_an_error():
    run("""
        begun = threading.Event()
        schema = pa.schema({"a": pa.int8()})
        stuck = (time.sleep(600) for _ in [0] if not begun.set())
        rows = pa.RecordBatchReader.from_batches(schema, stuck)
        threading.Thread(target=count, args=[rows], daemon=True).start()
        begun.wait()
        in_child(lambda: raises(pennon.ForkError, lambda: pennon.sql("SELECT 1")))
    """)


def test_tables_can_be_pickled(table):
    table.merge(events([100]))
    Path("tables").write_bytes(pickle.dumps([table, pennon.open("t.lance", 1)]))
    run("""
        import pickle

        assert list(map(count, pickle.load(open("tables", "rb")))) == [101, 100]
    """)


def test_the_interpreter_ends_while_work_goes_on(table):
    run(f"""
        import numpy

        frame = pa.table({{"v": numpy.arange(1000)}})
        unread = pennon.sql("SELECT max(v + value) FROM f, {ENDLESS}", f=frame)
        del frame
        writer = pennon.open("t.lance").writer()
        writer.upsert({{"id": [100]}})
        threading.Thread(target=pennon.sql(FOREVER).collect, daemon=True).start()
    """)
    assert table.info().rows == 101


def test_a_broken_stream_is_an_exception_even_if_it_causes_a_panic():
    run("""
        import ctypes as c

        class Broken:
            def __init__(self, slot, status):
                self.slot = slot
                self.callback = c.CFUNCTYPE(c.c_int)(lambda: status)

            def __arrow_c_stream__(self, requested_schema=None):
                capsule = pa.table({"a": [1]}).__arrow_c_stream__()
                pointer = c.pythonapi.PyCapsule_GetPointer
                pointer.restype = c.POINTER(c.c_void_p)
                stream = pointer(c.py_object(capsule), b"arrow_array_stream")
                stream[self.slot] = c.cast(self.callback, c.c_void_p)
                return capsule

        GET_SCHEMA, GET_NEXT = 0, 1
        raises(pennon.InvalidError, lambda: count(Broken(GET_NEXT, 5)))
        # Arrow panics on a schema that was never filled in.
        raises(pennon.InternalError, lambda: count(Broken(GET_SCHEMA, 0)))
        assert count({"a": [1]}) == 1
    """)


def test_it_outlives_the_thread_that_imported_it():
    script = """
        import threading

        def query():
            import pennon

            print(pennon.Session().sql("SELECT 7").to_arrow()[0][0])

        for _ in range(3):
            thread = threading.Thread(target=query)
            thread.start()
            thread.join()
    """
    assert run(script, prelude="") == "7\n" * 3


def test_no_other_package_is_needed(table):
    script = 'import pennon; print(pennon.open("t.lance").scan("note", "id = ?", params=[7]))'
    assert "old 7" in run(script, prelude="", flags=["-S"])


@pytest.mark.parametrize("order", [1, -1])
def test_it_loads_beside_the_others(table, extension, order):
    names = ["pennon", "lance", "duckdb", "polars", "pandas"][::order]
    script = f"""
        import {", ".join(names)}

        settings = {{"allow_unsigned_extensions": True, "autoinstall_known_extensions": False}}
        db = duckdb.connect(config=settings)
        db.load_extension({str(extension)!r})
        print(len(db.sql("FROM 't.lance'")), pennon.open(lance.dataset("t.lance")).info().rows)
    """
    assert run(script, prelude="") == "100 100\n"


def test_the_example_prints_what_it_says():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    example = re.findall("```python\n(.*?)```", page, re.DOTALL)[0]
    assert example.endswith(f"\n# {run(example, prelude='')}")


def test_the_readme_example_needs_no_other_package():
    page = (Path(__file__).parents[2] / "README.md").read_text()
    (example,) = re.findall("```python\n(.*?)```", page, re.DOTALL)
    printed = run(example, prelude="import sys; sys.modules['pyarrow'] = None\n")
    assert re.search(r"click\W+1\W+view\W+999", printed)


def test_the_command(table):
    command = Pennon(Path("pennon"), (sys.executable, "-m"))
    assert len(command.read("t.lance")) == 100
    assert command.run("--version").text == f"pennon {pennon.__version__}\n"
    assert command.attempt("nonsense").status == 2
    command.refuses("info", "absent.lance", naming="absent.lance")
    with command.start("sql", f"FROM {ENDLESS}", "--format", "csv") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        outcome = finish(process)
    assert outcome.status == 130
    assert "Traceback" not in outcome.errors
