"""The package's build backend: maturin's, after a build of the DuckDB extension."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import maturin

ROOT = Path(__file__).absolute().parents[2]
EXTENSION = ROOT / "python/pennon/pennon.duckdb_extension"
LIBRARY = "libpennon_duckdb.so"

# maturin would warn that pip won't use it.
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def __getattr__(hook: str) -> Any:
    """The hooks that build nothing are maturin's own."""
    return getattr(maturin, hook)


def build_wheel(*arguments: Any, **options: Any) -> Any:
    build_extension()
    return maturin.build_wheel(*arguments, **options)


def build_editable(*arguments: Any, **options: Any) -> Any:
    build_extension()
    return maturin.build_editable(*arguments, **options)


def build_extension() -> None:
    """Puts the extension in the package. Where it can't be built, the rest still is."""
    EXTENSION.unlink(missing_ok=True)
    compiler = shlex.split(os.environ.get("CXX") or "c++")[0]
    if sys.platform != "linux" or not all(map(shutil.which, ("cargo", compiler))):
        needs = "Linux, Cargo and a C++ compiler"
        print(f"warning: leaving out the DuckDB extension, which needs {needs}")
        return
    package = ROOT / "crates/duckdb/package.sh"
    subprocess.run(["sh", package, compile_library(), EXTENSION], check=True)


def compile_library() -> str:
    # With the command line selected too, each dependency gets the features that the
    # Python module needs, so it is compiled once for both.
    command = "cargo build --release --locked --lib -p pennon-duckdb -p pennon-cli"
    messages = subprocess.check_output(
        [*command.split(), "--message-format=json-render-diagnostics"], cwd=ROOT
    )
    files: list[str] = []
    for message in messages.splitlines():
        files += json.loads(message).get("filenames", [])
    return next(file for file in files if Path(file).name == LIBRARY)
