"""Time ticks in whichever checkout is on the path. It imports only what release 0.2.0 has too.

`benchmarks.tick` runs this file, and sends it pickled ticks. It answers each line that follows with
the seconds that each tick takes, step by step.
"""

import logging
import pickle
import sys
import time
from collections.abc import Iterator

import numpy as np

from vol_assets import Chain, build_surface, calibrate, fit_fair_surface


def run(chains: list[Chain], rate: float, warm: bool) -> Iterator[tuple[np.ndarray, tuple]]:
    """For each tick after the first: the seconds of its three steps, and their results."""
    starts: list[dict] = [{}, {}, {}]
    for chain in chains:
        times = [time.process_time()]
        surface = build_surface(chain, rate, **starts[0])
        times.append(time.process_time())
        fit = calibrate(surface, **starts[1])
        times.append(time.process_time())
        fair = fit_fair_surface(surface, **starts[2])
        times.append(time.process_time())
        if chain is not chains[0]:
            yield np.diff(times), (surface, fit, fair)
        if warm:
            starts = [{"start": each} for each in (surface, fit, fair)]


def seconds(chains: list[Chain], rate: float, warm: bool) -> np.ndarray:
    return np.array([steps for steps, _ in run(chains, rate, warm)])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    ticks, rate = pickle.load(sys.stdin.buffer)
    chains = [Chain(**tick) for tick in ticks]
    while sys.stdin.buffer.readline():
        pickle.dump(seconds(chains, rate, warm=False), sys.stdout.buffer)
        sys.stdout.flush()
