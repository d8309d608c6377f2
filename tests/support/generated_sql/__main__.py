"""A long run, which goes on past failures. See tests/README.md."""

import argparse
import json
import sys
import tempfile
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from bench.workers import workers, workers_flag
from support.cli import Pennon
from support.generated_sql.trial import CLUSTER, LOCAL, Trial, rotation

QUERIES_PER_SEED = 1000


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m support.generated_sql", description=__doc__
    )
    add = parser.add_argument
    add("--pennon", type=Path, required=True, help="the binary, for the cluster")
    add(
        "--seed",
        type=int,
        required=True,
        help=f"the first; each gives {QUERIES_PER_SEED} queries",
    )
    add("--queries", type=int, default=QUERIES_PER_SEED)
    add("--start", type=int, default=0, help="the number of the first query")
    add(
        "--on",
        nargs="+",
        choices=[*LOCAL, *CLUSTER, "all"],
        help="by default, one in rotation",
    )
    add(
        "--cluster-every",
        type=int,
        default=20,
        help="the cluster's turn in the rotation",
    )
    add("--failures", type=Path, default=Path("failures.jsonl"))
    return parser.parse_args()


def main() -> int:
    options = arguments()
    program = Pennon(options.pennon.absolute())
    chosen = LOCAL + CLUSTER if "all" in (options.on or []) else options.on
    counts: Counter[str] = Counter({"wrong answer": 0, "error": 0, "no reference": 0})
    with (
        tempfile.TemporaryDirectory() as root,
        workers(program.binary, 2, "--root", root, "--threads", "2") as started,
        options.failures.open("w") as failures,
    ):
        seed = options.seed
        while left := options.queries - counts["queries"]:
            start = options.start if seed == options.seed else 0
            with tempfile.TemporaryDirectory(dir=root) as folder:
                trial = Trial(seed, Path(folder), program, workers_flag(started))
                for number in range(start, min(start + left, QUERIES_PER_SEED)):
                    configurations = chosen or rotation(number, options.cluster_every)
                    for failure in trial.check(number, configurations):
                        counts[failure.kind] += 1
                        print(json.dumps(asdict(failure)), file=failures, flush=True)
            counts.update(trial.counts, distributed=trial.distributed)
            print(f"after seed {seed}: {json.dumps(counts)}", flush=True)
            seed += 1
    return 1 if counts["wrong answer"] or counts["error"] else 0


if __name__ == "__main__":
    sys.exit(main())
