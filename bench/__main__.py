"""Run Pennon's benchmarks beside its peers, and say which targets are met."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

from bench import chart, process
from bench.config import PEERS, ROOT, BenchError, Config
from bench.inputs.tiers import TIERS
from bench.peers import client
from bench.report import Report
from bench.workloads import (
    changes,
    cluster,
    columns,
    extension,
    fresh,
    general,
    growth,
    importing,
    indices,
    keywords,
    memory,
    merge,
    python,
    reads,
    remote,
    scans,
    tpch,
    vectors,
)

WORKLOADS = {
    "scans": scans,
    "reads": reads,
    "merge": merge,
    "import": importing,
    "fresh": fresh,
    "tpch": tpch,
    "general": general,
    "extension": extension,
    "s3": remote,
    "cluster": cluster,
    "python": python,
    "memory": memory,
    "growth": growth,
    "columns": columns,
    "indices": indices,
    "keywords": keywords,
    "vectors": vectors,
    "changes": changes,
}


def names_among(known: Iterable[str]) -> Callable[[str], tuple[str, ...]]:
    choices = list(dict.fromkeys(known))

    def parse(text: str) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(filter(None, text.split(","))))
        if unknown := [name for name in names if name not in choices]:
            message = f"unknown name {unknown[0]!r}; choose from {', '.join(choices)}"
            raise argparse.ArgumentTypeError(message)
        return names

    return parse


def absolute(text: str) -> Path:
    # Not resolved: a virtual environment's python is a link out of it.
    return Path(text).expanduser().absolute()


def parse_arguments() -> argparse.Namespace:
    env = os.environ
    cache = env.get("XDG_CACHE_HOME") or "~/.cache"
    target = env.get("CARGO_TARGET_DIR") or ROOT / "target"
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "--scale",
        type=float,
        default=10.0,
        help="sizes every table, and the limit of `memory` (default: 10)",
    )
    add("--threads", type=int, default=2, help="for every engine (default: 2)")
    add(
        "--limit-mb",
        type=float,
        help=f"the limit of `memory` (default: {memory.LIMIT_MB} at scale 10)",
    )
    for flag, known in (("--only", WORKLOADS), ("--peers", PEERS), ("--tiers", TIERS)):
        listed = f"some of {','.join(known)} (default: all)"
        add(flag, type=names_among(known), default=tuple(known), help=listed)
    queries = [name for workload in WORKLOADS.values() for name in workload.QUERIES]
    listed = f"some of {', '.join(dict.fromkeys(queries))} (default: all)"
    add("--queries", type=names_among(queries), default=(), help=listed)
    add(
        "--data",
        type=absolute,
        default=f"{cache}/pennon/bench",
        help="where inputs are kept (default: %(default)s)",
    )
    add("--out", type=absolute, help="where results go (default: the data folder)")
    add(
        "--pennon",
        type=absolute,
        default=env.get("PENNON") or f"{target}/release/pennon",
        help="the binary (default: $PENNON, or Cargo's release build)",
    )
    add(
        "--extension",
        type=absolute,
        default=ROOT / "dist" / "pennon.duckdb_extension",
        help="Pennon's DuckDB extension (default: the one that `make duckdb` builds)",
    )
    add(
        "--package",
        type=absolute,
        default=ROOT / "dist" / "python",
        help="the folder with Pennon's Python package (default: that of `make python`)",
    )
    add(
        "--official-python",
        type=absolute,
        help="a Python that has requirements-official.txt installed",
    )
    add(
        "--minio",
        type=absolute,
        default=ROOT / ".venv" / "minio" / "bin" / "minio",
        help="the S3 server (default: the one that `make bench` installs)",
    )
    add("--prepare", action="store_true", help="generate the inputs and stop")
    arguments = parser.parse_args()
    if not arguments.scale >= 0.01 or arguments.threads < 1:
        parser.error("--scale must be at least 0.01, and --threads at least 1")
    if arguments.limit_mb is not None and not arguments.limit_mb > 0:
        parser.error("--limit-mb must be more than 0")
    return arguments


def check_engines(config: Config, workloads: list[ModuleType]) -> None:
    """Find a missing engine now rather than an hour into the run."""
    if not config.pennon.is_file():
        raise BenchError(f"{config.pennon} is missing: build it, or pass --pennon")
    if extension in workloads and not config.extension.is_file():
        raise BenchError(f"{config.extension} is missing: run `make duckdb`")
    from_python = (python, columns, indices, keywords, vectors, changes, general)
    needs_package = any(w in workloads for w in from_python)
    if needs_package and not (config.package / "pennon").is_dir():
        raise BenchError(f"{config.package} has no package: run `make python`")
    for peer in config.peers:
        if any(peer in workload.USES for workload in workloads):
            with client.start(config, peer):
                pass


def setting_of(config: Config) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    ours = process.run((config.pennon, "--version"), config.threads).stdout.decode()
    packages = ("pylance", "duckdb", "polars", "tantivy", "faiss-cpu")
    theirs = [f"{name} {version(name)}" for name in packages]
    processor = model[1] if model else platform.machine()
    return {
        "Scale": f"{config.scale:g}",
        "Threads": str(config.threads),
        "Machine": f"{process.cores()} cores, {processor}",
        "Versions": ", ".join([ours.strip(), *theirs]),
    }


def run(config: Config, workloads: list[ModuleType], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    report = Report(setting_of(config))
    print("# Pennon's benchmarks\n")
    print(*(f"- {key}: {value}" for key, value in report.setting.items()), "", sep="\n")
    try:
        for workload in workloads:
            workload.run(config, report)
    finally:
        # What was measured before a failure has been checked, and is worth keeping.
        report.print_targets()
        report.write_json(out / "results.json")
        chart.write(report.timings, out / "results.svg")
        if "Scans" in report.timings:
            chart.write({"Scans": report.timings["Scans"]}, out / "scans.svg")
        if report.curves:
            chart.write_curves(report.curves, out / "recall.svg")
        process.progress(f"wrote results.json and the charts in {out}")


def main() -> None:
    arguments = parse_arguments()
    config = Config(**{f.name: getattr(arguments, f.name) for f in fields(Config)})
    chosen = (WORKLOADS[name] for name in arguments.only)
    workloads = [w for w in chosen if any(map(config.wants, w.QUERIES))]
    if not workloads:
        raise BenchError("--only and --queries leave nothing to run")
    if not arguments.prepare:
        check_engines(config, workloads)
    for workload in workloads:
        workload.prepare(config)
    if not arguments.prepare:
        run(config, workloads, arguments.out or config.data)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
