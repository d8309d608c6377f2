"""Makes `pennon` importable, around the library that was built beside the binary."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.tables import events

ROOT = Path(__file__).parents[2]
LIBRARY = Path(os.environ.get("PENNON", "")).absolute().with_name("lib_pennon.so")
EXTENSION = os.environ.get("PENNON_DUCKDB", "")
FOLDER = tempfile.mkdtemp(prefix="pennon-package-")

atexit.register(shutil.rmtree, FOLDER)
subprocess.run(
    [ROOT / "crates/python/package.sh", LIBRARY, FOLDER, EXTENSION], check=True
)
sys.path.insert(0, FOLDER)


@pytest.fixture(autouse=True)
def importable_by_children(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PYTHONPATH", FOLDER)


@pytest.fixture
def table():
    import pennon

    return pennon.write(events(range(100)), "t.lance", key="id")
