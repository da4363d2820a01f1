"""Run it from the checkout, in the test environment: `python -m benchmarks.speed [ROW ...]`."""

import argparse
import sys
import time
import traceback

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import HEADING, Figure
from benchmarks.speed.rows import ONLY_BY_NAME, ROWS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default not churn")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each row's size")
    parser.add_argument("--rounds", type=int, help="in place of each row's own number")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"There is no row {unknown[0]}. Choose from {', '.join(ROWS)}.")
    if options.scale <= 0 or (options.rounds is not None and options.rounds < 1):
        parser.error("--scale and --rounds must be above 0.")

    figures: list[Figure] = []
    broken = []
    with Bench(options.scale, options.rounds) as bench:
        for name in options.rows or [name for name in ROWS if name not in ONLY_BY_NAME]:
            began = time.monotonic()
            try:
                for figure in ROWS[name](bench):
                    figures.append(figure)
                    print(figure.line(), flush=True)
            except Exception:
                traceback.print_exc()
                broken.append(name)
            bench.tidy()
            print(f"({name} took {time.monotonic() - began:.0f} s)", flush=True)
    print("", HEADING, *(figure.line() for figure in figures), sep="\n")
    if broken:
        print(f"\nThese rows failed: {', '.join(broken)}")
    return 2 if broken else 1 if any(figure.met is False for figure in figures) else 0


if __name__ == "__main__":
    sys.exit(main())
