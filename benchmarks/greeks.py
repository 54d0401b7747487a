"""The network's Greeks against the exact pricer's: `python -m benchmarks.greeks`."""

import time
import timeit
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.tables import show
from vol_assets import HestonParams, black_delta, heston_greeks, heston_implied_vol, simulate_paths
from vol_assets.arrays import Floats
from vol_assets.pricing.params import MATURITY, PHI
from vol_assets.surrogate.domain import DOMAINS
from vol_assets.training.sampling import even_draws

DRAWS, PATHS = 2000, 100_000
SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)


def smile_errors(draw: Floats) -> pd.DataFrame:
    """At Black deltas of 1% to 99%. All but the deltas are over the smile's largest value."""
    p, maturity, phi = draw[:MATURITY], draw[MATURITY], draw[PHI] if len(draw) > PHI else None
    vol = partial(heston_implied_vol, p, maturity=maturity, displacement=phi)
    k = np.linspace(-8, 4, 49) * vol(0) * np.sqrt(maturity)
    delta = black_delta(1, np.exp(k), maturity, vol(k), True)
    strikes = np.exp(k[np.abs(delta - 0.5) <= 0.49])
    network = heston_greeks(p, 1, strikes, maturity, True, displacement=phi)
    exact = heston_greeks(p, 1, strikes, maturity, True, displacement=phi, engine="exact")
    errors = {}
    for name in "delta", "min_variance_delta", "gamma", "vega":
        found, true = getattr(network, name), getattr(exact, name)
        errors[name] = np.abs(found - true) / (1 if "delta" in name else np.abs(true).max())
    return pd.DataFrame(errors)[network.from_network]


def compare(forward: Floats, variance: Floats, **more: Any) -> dict[str, float]:
    options = {"strike": 100, "maturity": 0.25, "is_call": True, "variance": variance, **more}
    times = []
    for engine in ("surrogate", "exact"):
        call = partial(heston_greeks, SPY, forward, engine=engine, **options)
        times.append(min(timeit.repeat(call, timer=time.process_time, repeat=3, number=1)))
    network, exact = 1e6 * np.array(times) / PATHS
    return {"network, µs": network, "exact, µs": exact, "times as fast": exact / network}


def main() -> None:
    rng = np.random.default_rng(0)
    for model, domain in DOMAINS.items():
        errors = pd.concat(map(smile_errors, even_draws(DRAWS, rng, domain)))
        summary = errors.describe(percentiles=[0.99]).loc[["mean", "99%", "max"]]
        print(f"{model}: {len(errors):,} options on {DRAWS:,} smiles")
        print(summary.T.map("{:.0e}".format))

    even = rng.uniform(90, 110, PATHS), rng.uniform(0.005, 0.1, PATHS)
    spot, variance = (values[-1] for values in simulate_paths(SPY, PATHS, 21, steps_per_day=4))
    at_zero = f"{(variance == 0).mean():.0%} of them at zero variance"
    rows = {
        "Variances from 0.005 to 0.1": compare(*even),
        f"Simulated paths, {at_zero}": compare(spot, variance),
        "Heston++ on those paths": compare(spot, variance, displacement=0.002),
        "Each path with its own maturity": compare(*even, maturity=rng.uniform(0.1, 1, PATHS)),
    }
    show("Greeks", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
