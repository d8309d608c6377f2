"""The `pennon` command."""

import signal
import sys

from pennon import _pennon


def main() -> int:
    # The command handles Ctrl-C itself, and would pass it on to Python's handler too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _pennon.main(["pennon", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
