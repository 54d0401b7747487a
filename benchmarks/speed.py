"""Time this package beside QuantLib, on one thread, on one surface.

    python -m benchmarks.speed SURFACE.csv

The file has the columns days, log_moneyness and implied_vol. Each round times everything once, and
the table gives the medians of the rounds' times and of their ratios.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from vol_assets import HestonParams, Surrogate, calibrate, heston_price
from vol_assets.studies.benchmark.quantlib import quantlib_fit, quantlib_prices
from vol_assets.studies.benchmark.study import ROUTES, START, Points, exact_rmse_bp, median_seconds
from vol_assets.studies.lattice import LATTICE, box_draws
from vol_assets.training.sampling import even_draws

SCENARIOS = 10_000


def _fits(points: Points) -> list[dict[str, object]]:
    theirs, baseline = quantlib_fit(*points, START)
    rows = [_row("fit: QuantLib", baseline, baseline, f"{exact_rmse_bp(theirs, points):.4f} bp")]
    for name, options in ROUTES.items():
        fit = partial(calibrate, *points, **options)
        note = f"{exact_rmse_bp(fit().params, points):.4f} bp, engine {fit().engine}"
        rows.append(_row(f"fit: {name}", median_seconds(fit), baseline, note))
    return rows


def _pricing(points: Points) -> dict[str, object]:
    params, n = calibrate(*points).params, len(points.k)
    price = partial(heston_price, params, 1.0, np.exp(points.k), points.maturity, points.k >= 0)
    theirs, baseline = quantlib_prices(params, points.k, points.maturity)
    note = f"prices differ by {np.abs(price() - theirs).max():.0e} at most"
    return _row("exact pricing, per option", median_seconds(price) / n, baseline / n, note)


def _scenarios(device: str) -> list[dict[str, object]]:
    rng, surrogate = np.random.default_rng(0), Surrogate.load()
    k, maturity = (a.ravel() for a in np.meshgrid(np.log(LATTICE.strikes), LATTICE.maturities))
    rows = []
    for name, sets in (
        ("the small box", box_draws(SCENARIOS, rng)),
        ("the whole domain", even_draws(SCENARIOS, rng)[:, :5]),
    ):
        baseline = np.mean([quantlib_prices(HestonParams(*p), k, maturity)[1] for p in sets[:200]])
        if device == "cuda":
            sets = np.tile(sets, (200, 1))
        batch = partial(surrogate.implied_vol_batch, sets, k, maturity, device=device)  # type: ignore[arg-type]
        seconds = median_seconds(batch) / len(sets)
        rows.append(_row(f"scenarios from {name}, per surface", seconds, float(baseline), device))
    return rows


def _row(task: str, seconds: float, baseline: float, note: str) -> dict[str, object]:
    return {"task": task, "µs": seconds * 1e6, "× QuantLib": baseline / seconds, "note": note}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surface")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for scenarios")
    args = parser.parse_args()
    table = pd.read_csv(args.surface)
    columns = table["log_moneyness"], table["days"] / 365, table["implied_vol"]
    points = Points(*(column.to_numpy() for column in columns))
    rows = []
    with threadpool_limits(1):
        for _ in range(args.rounds):
            rows += [*_fits(points), _pricing(points), *_scenarios(args.device)]
    medians = {"µs": "median", "× QuantLib": "median", "note": "last"}
    summary = pd.DataFrame(rows).groupby("task", sort=False).agg(medians)
    print(f"{len(points.k):,} quotes\n{summary.to_string(float_format='{:,.2f}'.format)}")


if __name__ == "__main__":
    main()
