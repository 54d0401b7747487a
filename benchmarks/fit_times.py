"""Time `calibrate` in whichever checkout is first on the path, for `benchmarks.speed`.

It reads pickled tasks from standard input, and writes their results to standard output. It imports
only what release 0.2.0 has too.
"""

import pickle
import sys
import timeit
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from vol_assets import calibrate

_SECONDS = 0.3  # spent on each task


def time_fits(surfaces: list[Any], options: dict[str, Any]) -> tuple[float, float, str]:
    """The seconds for one fit, the mean RMSE in bp, and the engines that finished."""
    fits = [calibrate(*quotes, **options) for quotes in surfaces]
    timer = timeit.Timer(lambda: [calibrate(*quotes, **options) for quotes in surfaces])
    laps = [timer.timeit(1)]
    laps += timer.repeat(int(_SECONDS / laps[0]), 1)
    engines = "/".join(sorted({fit.engine for fit in fits}))
    return (
        float(np.median(laps)) / len(fits),
        float(np.mean([fit.rmse_bp for fit in fits])),
        engines,
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        results = [time_fits(*task) for task in pickle.load(sys.stdin.buffer)]
    pickle.dump(results, sys.stdout.buffer)
