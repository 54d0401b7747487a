"""Fit random noisy surfaces from no start, against the exact engine started at the truth.

python -m benchmarks.robustness --surfaces 1000
"""

import argparse

import numpy as np
import pandas as pd

from vol_assets import HestonParams, calibrate, heston_implied_vol
from vol_assets.calibration.controls import search_region, to_x
from vol_assets.calibration.engines import exact_problem
from vol_assets.calibration.quotes import read_market
from vol_assets.calibration.solver import minimise
from vol_assets.studies.benchmark.study import ROUTES, Points, exact_rmse_bp
from vol_assets.surrogate.domain import DOMAIN
from vol_assets.training.measure import strikes_by_delta

# Values beyond the domain for κ, θ, ξ, ρ and v0, and then for one maturity.
_OUTSIDE = [
    (0.01, 0.05, 50, 90),
    (0.001, 0.003, 2, 4),
    (0.005, 0.02, 9, 15),
    (-0.995, -0.99, 0.7, 0.95),
    (3e-4, 1e-3, 3, 5),
    (0.5 / 365, 1 / 365, 5, 10),
]


def random_surface(rng: np.random.Generator, *, outside: bool) -> tuple[HestonParams, Points]:
    """3 to 12 expiries of 8 to 23 strikes by delta, with 5 to 100 bp of noise."""
    draw = DOMAIN.from_unit(rng.random((1, 6)))[0]
    if outside:
        axis = rng.integers(6)
        draw[axis] = rng.choice(_OUTSIDE[axis])
    expiries = np.append(
        np.exp(rng.uniform(np.log(7 / 365), np.log(3), rng.integers(2, 12))), draw[5]
    )
    draws = np.column_stack([np.tile(draw[:5], (len(expiries), 1)), expiries])
    k = strikes_by_delta(draws)[:, 1 : -1 : rng.integers(1, 4)]
    truth, maturity = HestonParams.from_array(draw[:5]), np.repeat(expiries, k.shape[1])
    noise = rng.choice([5e-4, 20e-4, 50e-4, 100e-4]) * rng.normal(size=k.size)
    vol = np.abs(heston_implied_vol(truth, k.ravel(), maturity) + noise)
    return truth, Points(k.ravel(), maturity, vol)


def _rmse_bp_from(truth: HestonParams, points: Points) -> float:
    """Of the exact engine on every quote, to a far finer tolerance than a fit's."""
    problem = exact_problem(search_region("heston", None, None, feller=False))
    x, quotes = to_x(truth.to_array()), read_market(*points).quotes
    none_known, curvature = np.empty((0, len(x) + 1)), np.zeros((len(x), len(x)))
    return float(minimise(problem, quotes, x, curvature, 1e-9, 1000, none_known).point.rmse * 1e4)


def shortfalls(surfaces: int, seed: int, *, outside: bool) -> pd.DataFrame:
    """By how many bp each route's exact RMSE exceeds the one reached from the truth."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(surfaces):
        truth, points = random_surface(rng, outside=outside)
        best = _rmse_bp_from(truth, points)
        for route, options in ROUTES.items():
            fit = calibrate(*points, **options)
            excess = exact_rmse_bp(fit.params, points) - best
            rows.append((route, excess, not excess <= 0.1, fit.engine == "exact"))
    return pd.DataFrame(rows, columns=["route", "excess_bp", "missed", "exact_finished"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surfaces", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for outside in (False, True):
        table = shortfalls(args.surfaces, args.seed, outside=outside).groupby("route", sort=False)
        print(f"{args.surfaces} surfaces {'outside' if outside else 'inside'} the domain")
        print(table.agg({"excess_bp": "max", "missed": "sum", "exact_finished": "sum"}), "\n")


if __name__ == "__main__":
    main()
