"""The long run. It goes on past failures, and ends with counts."""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.s3.server import minio
from support.cli import Pennon
from support.model.scenario import Failure, Player, draw, draw_with_ballast
from support.model.storage import Bucket, Disk, compile_library
from support.model.sweep import COMMANDS, RIVALS, sweep

LENGTH = 60


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m support.model", description=__doc__)
    add = parser.add_argument
    add("pennon", type=Path, help="the binary")
    add("--steps", type=int, default=20_000, help="stop once this many are taken")
    add("--seed", type=int, default=random.randrange(10**9), help="the first seed")
    add("--ballast", action="store_true", help="add rows until indices are searched")
    add("--sweep", action="store_true", help="hold each command at every call instead")
    add("--minio", type=Path, help="run on S3, against this server's binary")
    add("--shrink", action="store_true", help="shrink the first failure of each kind")
    return parser.parse_args()


def seeded(
    player: Player, first: int, steps: int, has_ballast: bool
) -> Iterator[tuple[str, Failure]]:
    scenario = draw_with_ballast if has_ballast else draw
    print(f"Seeds from {first}", flush=True)
    for seed in itertools.count(first):
        player.counts["seeds"] += 1
        if failure := player.play(scenario(seed, LENGTH)):
            yield f"seed {seed}", failure
        if player.counts["steps"] >= steps:
            return


def swept(player: Player) -> Iterator[tuple[str, Failure]]:
    for command, rivals in itertools.product(COMMANDS, RIVALS):
        for failure in sweep(player, command, rivals, writes_only=False):
            yield f"{command} and {rivals}", failure


def main() -> int:
    arguments = parse_arguments()
    pennon = Pennon(arguments.pennon.absolute())
    kinds: Counter[str] = Counter()
    started = time.monotonic()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if arguments.minio:
            server = stack.enter_context(minio(arguments.minio, scratch))
            player = Player(partial(Bucket, pennon, server))
        else:
            player = Player(partial(Disk, pennon, compile_library(scratch)))
        if arguments.sweep:
            failures = swept(player)
        else:
            failures = seeded(
                player, arguments.seed, arguments.steps, arguments.ballast
            )
        for name, failure in failures:
            kinds[failure.kind] += 1
            print(f"FAILED {name}: {failure.kind}", flush=True)
            if kinds[failure.kind] == 1:
                print(
                    player.shrink(failure) if arguments.shrink else failure, flush=True
                )
    for name, count in sorted(player.counts.items()):
        print(f"{count:8} {name}")
    print(f"{kinds.total():8} failures, in {time.monotonic() - started:.0f} s")
    for kind, count in kinds.most_common():
        print(f"{count:8}   {kind}")
    return 1 if kinds else 0


if __name__ == "__main__":
    sys.exit(main())
