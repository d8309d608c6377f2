"""Rules for the proxy in front of the S3 server."""

import threading
from collections import Counter

from bench.s3.proxy import Fault, Refusal, Request, Rule
from support.cli import HANG


def first_tries(fault: Fault | Refusal, method: str, part: str = "") -> Rule:
    """Breaks each request that matches, until it comes again."""
    seen: Counter[tuple[str, str | None]] = Counter()

    def rule(request: Request) -> Fault | Refusal | None:
        if request.method != method or part not in request.path:
            return None
        key = (request.path, request.headers.get("range"))
        seen[key] += 1
        return fault if seen[key] == 1 else None

    return rule


def gathering(count: int, part: str) -> Rule:
    """Holds the requests that match until that many have come."""
    barrier = threading.Barrier(count)

    def rule(request: Request) -> None:
        if part in request.path:
            barrier.wait(HANG)

    return rule
