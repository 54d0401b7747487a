"""Every timing on the performance page, beside QuantLib and a release.

    python -m benchmarks SHARED --release CHECKOUT

SHARED is the folder of recorded quotes. `git worktree add CHECKOUT 5a10bc3` gives release 0.2.0,
which also needs puremagic.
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
    spx, names = market / "chains/long_spx_2026-08-03.csv.gz", market / "names/2026-07-14"
    ticks = [spy, spx, market / "names/2026-08-21/AAPL.json.gz", market / "intraday"]
    runs: list[list[object]] = [
        ["speed", args.shared / "reference/surfaces/spy_2026-08-03.csv", *release, "--rounds", 3],
        ["greeks"],
        ["fair", spy, "--rates", rates],
        ["book"],
        ["exotics", spx],
        ["tick", *ticks, *release],
        ["market", names, "--rates", rates, *release],
        ["backfill", market / "history", spx, *release],
    ]
    for name, *arguments in runs:
        print(f"\n# benchmarks.{name}", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
