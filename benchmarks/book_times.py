"""Time the book's calls in whichever checkout is first on the path, for `benchmarks.backfill`.

    python book_times.py TICKER DATA_DIR BOOK

It prints each call's milliseconds of processor time as JSON, for the calls that the checkout has.
"""

import json
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import vol_assets

_SECONDS = 1.0  # spent on each call, after its first


def main(ticker: str, data_dir: str, path: str) -> None:
    days = sorted(file.name[:10] for file in Path(data_dir, "fair_surfaces", ticker).iterdir())
    fairs = [vol_assets.load_fair_surface(ticker, day, data_dir=data_dir) for day in days]
    book, times = vol_assets.read_book(path), {}
    calls: dict[str, list] = {
        "value_book": fairs[-1:],
        "explain_pnl": fairs[-2:],
        "shock_book": fairs[-1:],
        "value_at_risk": [fairs],
    }
    for name, surfaces in calls.items():
        if call := getattr(vol_assets, name, None):
            timer = timeit.Timer(partial(call, book, *surfaces), timer=time.process_time)
            first = timer.timeit(1)
            times[name] = 1e3 * min([first, *timer.repeat(int(_SECONDS / first), 1)])
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
