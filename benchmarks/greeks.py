"""The network's Greeks against the exact pricer's: `python -m benchmarks.greeks`."""

import time

import numpy as np
import pandas as pd

from vol_assets import HestonParams, black_delta, heston_greeks, heston_implied_vol
from vol_assets.arrays import Floats
from vol_assets.training.sampling import even_draws

DRAWS, PATHS = 2000, 20_000
SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)


def smile_errors(draw: Floats) -> pd.DataFrame:
    """At Black deltas of 1% to 99%. All but the deltas are over the smile's largest value."""
    p, maturity = HestonParams.from_array(draw[:5]), draw[5]
    k = np.linspace(-8, 4, 49) * heston_implied_vol(p, 0, maturity) * np.sqrt(maturity)
    delta = black_delta(1, np.exp(k), maturity, heston_implied_vol(p, k, maturity), True)
    strikes = np.exp(k[np.abs(delta - 0.5) <= 0.49])
    network = heston_greeks(p, 1, strikes, maturity, True)
    exact = heston_greeks(p, 1, strikes, maturity, True, engine="exact")
    errors = {}
    for name in "delta", "min_variance_delta", "gamma", "vega":
        found, true = getattr(network, name), getattr(exact, name)
        errors[name] = np.abs(found - true) / (1 if "delta" in name else np.abs(true).max())
    return pd.DataFrame(errors)[network.from_network]


def main() -> None:
    rng = np.random.default_rng(0)
    errors = pd.concat(map(smile_errors, even_draws(DRAWS, rng)))
    summary = errors.describe(percentiles=[0.99]).loc[["mean", "99%", "max"]]
    print(f"{len(errors):,} options on {DRAWS:,} smiles", summary.T.map("{:.0e}".format), sep="\n")

    forward, variance = rng.uniform(90, 110, PATHS), rng.uniform(0.005, 0.1, PATHS)
    for engine in ("surrogate", "exact"):
        start = time.process_time()
        heston_greeks(SPY, forward, 100, 0.25, True, variance=variance, engine=engine)
        print(f"{engine}: {(time.process_time() - start) / PATHS * 1e6:.1f} µs a path")


if __name__ == "__main__":
    main()
