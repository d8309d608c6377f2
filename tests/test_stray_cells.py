"""The warning about a few cells that make a column text, and the flags that it names."""

import re
import shlex
from pathlib import Path

import pytest

from support.cli import Pennon

FLAG = r"--null[ =]'\S+'|--skip-after-header 1"


@pytest.mark.parametrize(
    ("text", "place", "types"),
    [
        ("a,b\n1,1.5\n2,#DIV/0!\n3,2\n", 'line 3, column "b"', "int64 double"),
        ("a,b\nx,#REF!\ny,1\nz,2\n", 'line 2, column "b"', "string int64"),
        ("a,b\n1,2024-01-31\n2,2024-02-01\nNA,--\n", "line 4", "int64 date32[day]"),
        ("a\n1\n2\n3\n4\nn/a\n#NUM!\nit's\n", "line 7", "int64"),
        ("a,b,c\n,kg,m/s\nx,1,2.5\ny,3,4\n", "line 2: ", "string int64 double"),
        ("a,b\ns,kg\n1,1\n2,2\n3,3\n4,4\n5,?\n", "line 7", "int64 int64"),
    ],
)
def test_the_flags_of_the_warning_settle_it(
    pennon: Pennon, text: str, place: str, types: str
) -> None:
    Path("in.csv").write_text(text)
    warning = pennon.run("import", "in.csv", "t.lance").errors
    assert f"warning: in.csv, {place}" in warning
    flags = shlex.split(" ".join(re.findall(FLAG, warning)))
    outcome = pennon.run("sql", "FROM 'in.csv'", "--format=arrow", *flags)
    assert not outcome.errors
    assert " ".join(map(str, outcome.table.schema.types)) == types
    skipped = 1 + ("--skip-after-header" in flags)
    assert outcome.table.num_rows == text.count("\n") - skipped


def test_a_query_that_fails_for_it_warns_once(pennon: Pennon) -> None:
    Path("in.csv").write_text("n\n1\n2\n#VALUE!\n")
    outcome = pennon.attempt("sql", "SELECT sum(n) FROM 'in.csv'")
    assert outcome.status == 1
    assert outcome.errors.count("--null '#VALUE!'") == 1
    assert not pennon.run("sql", "FROM 'in.csv'", "--type=n=text").errors


@pytest.mark.parametrize(
    "cells", ["a b 1", "10115 80331 01067", "1 2 3 4 2024-01-31 x", "1 2 NA"]
)
def test_no_warning_for_other_columns(pennon: Pennon, cells: str) -> None:
    Path("in.csv").write_text("\n".join(["n", *cells.split()]))
    assert not pennon.run("sql", "FROM 'in.csv'").errors


def test_units_in_files_that_were_joined(pennon: Pennon) -> None:
    Path("in.csv").write_text("a,b\ns,kg\n1,2\n3,4\n" * 2)
    sql = "FROM read_csv('in.csv', skip_after_header = 1)"
    assert pennon.query(sql)["b"].to_pylist() == [2, 4, 2, 4]
    flags = ("--no-header", "--skip-after-header=1")
    pennon.refuses("sql", "FROM 'in.csv'", *flags, naming="no header")
