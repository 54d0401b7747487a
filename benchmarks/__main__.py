"""Every timing on the performance page, beside QuantLib and a release.

    python -m benchmarks SHARED --release CHECKOUT

SHARED is the folder of recorded quotes. `git worktree add CHECKOUT 9afccd9` gives release 0.1.0,
which also needs matplotlib.
"""

import argparse
import subprocess
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--release", type=Path, required=True)
    args = parser.parse_args()
    market, release = args.shared.absolute() / "market", ["--release", args.release.absolute()]
    spy, rates = market / "history/2026-08-03.csv.gz", market / "fred/DTB3.csv"
    runs: list[list[object]] = [
        ["speed", args.shared / "reference/surfaces/spy_2026-08-03.csv", *release, "--rounds", 3],
        ["greeks"],
        ["fair", spy, "--rates", rates],
        ["book"],
        ["backfill", market / "history", *release],
    ]
    for name, *arguments in runs:
        print(f"\n== {name}", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
