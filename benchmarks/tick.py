"""From moved quotes to an audited Heston fit and a fair surface, beside a release.

    python -m benchmarks.tick CHAIN [CHAIN ...] [--release CHECKOUT] [--ticks 20]

Each chain is moved tick by tick: the spot by 5 bp and the vols by 0.5% of themselves, as standard
deviations. Each bid and ask keeps its distance from the fair price, and is rounded outward to the
tick grid again. A folder is taken as recorded ticks of one ticker, in the order of its files.
"""

import argparse
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import tick_times
from benchmarks.tables import show
from vol_assets import Chain, Surface, build_surface, fit_fair_surface, read_chain
from vol_assets.fair.value import fair_vol
from vol_assets.pricing.vanilla import Vanillas

RATE = 0.0375
_ROUNDS = 3
_RELEASED_FIELDS = "ticker", "trade_date", "quotes", "source", "quote_time", "is_close", "spot"


def moved_chains(
    chain: Chain, count: int, spot_step: float = 5e-4, vol_step: float = 5e-3, seed: int = 0
) -> Iterator[Chain]:
    """The chain, and then `count` ticks of a random walk from it, a second apart."""
    fair, quotes = fit_fair_surface(build_surface(chain, RATE)), chain.quotes
    listed = zip(quotes["root"], quotes["expiry"].dt.date, strict=True)
    maturity = np.array([fair.carry.maturity(*each) for each in listed])
    live = (maturity > 0) & (quotes["ask"] > 0).to_numpy()
    strike, is_call, bid, ask = (quotes[n].to_numpy() for n in ("strike", "is_call", "bid", "ask"))
    options = Vanillas(strike[live], maturity[live], is_call[live], fair.american, fair.carry)
    on_nickels = np.nanmax(np.abs(20 * ask - np.round(20 * ask))) < 1e-6
    grid, rng = 0.05 if on_nickels else 0.01, np.random.default_rng(seed)

    def price(spot: float, vol_factor: float) -> np.ndarray:
        return options.price(spot, vol_factor * fair_vol(fair, options, spot))

    yield chain
    first, change = np.zeros((2, len(quotes)))
    first[live] = price(fair.spot, 1.0)
    # Before it was rounded, a side lay up to a tick nearer to the fair price.
    exact_bid = bid + rng.random(len(bid)) * np.clip(first - bid, 0, grid)
    exact_ask = ask - rng.random(len(ask)) * np.clip(ask - first, 0, grid)
    walk = np.exp(rng.normal(0, [spot_step, vol_step], (count, 2)).cumsum(axis=0))
    for n, (spot_factor, vol_factor) in enumerate(walk, 1):
        change[live] = price(fair.spot * spot_factor, vol_factor) - first[live]
        new_bid = grid * np.floor((exact_bid + change) / grid + 1e-9).clip(0)
        new_ask = grid * np.ceil((exact_ask + change) / grid - 1e-9).clip(1)
        moved = quotes.assign(
            bid=np.where(live & (bid > 0), new_bid, bid).round(2),
            ask=np.where(live, new_ask, ask).round(2),
        )
        later = chain.quote_time and chain.quote_time + timedelta(seconds=n)
        yield replace(
            chain, quotes=moved, spot=chain.spot and chain.spot * spot_factor, quote_time=later
        )


def gaps_bp(warm: tuple, cold: tuple) -> list[float]:
    """The RMS gaps in vol of the Heston fits and of the fair surfaces, on the cold start's quotes.

    Each surface is read at its own forward, so that a gap in the carry counts too.
    """
    strike, maturity = cold[0].quotes["strike"], cold[0].maturity

    def vols(surface: Surface, model: Any) -> np.ndarray:
        return model.implied_vol(np.log(strike / surface.carry.forward(maturity)), maturity)

    gaps = (vols(warm[0], warm[n]) - vols(cold[0], cold[n]) for n in (1, 2))
    return [1e4 * float(np.sqrt(np.mean(gap**2))) for gap in gaps]


def measure(chains: list[Chain], release: Path | None = None) -> dict[str, float]:
    """The median tick, in ms, from the least time that each step took. The sides take turns."""
    times: dict[str, list[np.ndarray]] = {"tick": [], "cold": [], "release": []}
    other: Any = release and subprocess.Popen(
        [sys.executable, tick_times.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=release,
        env=os.environ | {"PYTHONPATH": str(release.resolve()), "OPENBLAS_NUM_THREADS": "1"},
    )
    if other:
        ticks = [{name: getattr(chain, name) for name in _RELEASED_FIELDS} for chain in chains]
        pickle.dump((ticks, RATE), other.stdin)
    for _ in range(_ROUNDS):
        for name in "tick", "cold":
            times[name].append(tick_times.seconds(chains, RATE, warm=name == "tick"))
        if other:
            other.stdin.write(b"\n")
            other.stdin.flush()
            times["release"].append(pickle.load(other.stdout))
    if other:
        other.communicate()
    least = {name: 1e3 * np.min(each, axis=0) for name, each in times.items() if each}
    both = zip(*(tick_times.run(chains, RATE, warm) for warm in (True, False)), strict=True)
    heston, fair = np.transpose([gaps_bp(warm, cold) for (_, warm), (_, cold) in both])
    row = {f"{name}, ms": np.median(each.sum(axis=1)) for name, each in least.items()}
    if release:
        row["times as fast"] = row["release, ms"] / row["tick, ms"]
    gaps = np.maximum(heston, fair)
    return row | {"gap, bp": np.sqrt(np.mean(gaps**2)), "worst gap, bp": gaps.max()}


def compare(paths: list[Path], release: Path | None = None, ticks: int = 20) -> pd.DataFrame:
    """A row for each chain or folder: times in ms, and the RMS gaps from a cold start."""
    rows = {}
    with threadpool_limits(1):
        for path in paths:
            if path.is_dir():
                chains = [read_chain(file) for file in sorted(path.iterdir())]
            else:
                chains = list(moved_chains(read_chain(path), ticks))
            how = "recorded" if path.is_dir() else "moved"
            rows[f"{chains[0].ticker}, {len(chains[0].quotes):,} quotes, {how}"] = measure(
                chains, release
            )
    return pd.DataFrame(rows).T.rename_axis("chain")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chains", type=Path, nargs="+")
    parser.add_argument("--release", type=Path)
    parser.add_argument("--ticks", type=int, default=20)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    show("A tick", compare(arguments.chains, arguments.release, arguments.ticks))


if __name__ == "__main__":
    main()
