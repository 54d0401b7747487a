"""Time this package beside QuantLib, on one thread, on one surface.

    python -m benchmarks.speed SURFACE.csv [--release CHECKOUT]

The file has the columns days, log_moneyness and implied_vol. Each round times everything once, and
the table gives the medians of the rounds' times and of their ratios. Given a checkout of an earlier
release, the fits are timed there too.
"""

import argparse
import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import fit_times
from benchmarks.quantlib_prices import quantlib_prices
from benchmarks.robustness import random_surface
from benchmarks.tables import show
from vol_assets import HestonParams, Surrogate, calibrate, heston_price
from vol_assets.studies.benchmark.quantlib import quantlib_fit
from vol_assets.studies.benchmark.study import ROUTES, START, Points, exact_rmse_bp, median_seconds
from vol_assets.studies.lattice import LATTICE, box_draws
from vol_assets.training.sampling import even_draws

SCENARIOS = 10_000


def _tasks(points: Points) -> dict[str, tuple[list[Any], dict[str, Any]]]:
    """Surfaces and options that the release takes too, by name."""
    rng = np.random.default_rng(0)
    maturity = rng.uniform(0.05, 2, 4000)
    flat = rng.uniform(-0.3, 0.1, 4000) * np.sqrt(maturity), maturity, np.full(4000, 0.2)
    small = [tuple(random_surface(rng, outside=False)[1]) for _ in range(40)]
    few = tuple(column[:: max(len(column) // 100, 1)].copy() for column in points)
    return {f"fit: {name}": ([tuple(points)], options) for name, options in ROUTES.items()} | {
        "fit: about 100 of the quotes": ([few], {}),
        "fit: small noisy surfaces, mean": (small, {}),
        "fit: 4,000 flat quotes and maturities": ([flat], {}),
    }


def _in_checkout(folder: Path, tasks: list[Any]) -> list[tuple[float, float, str]]:
    done = subprocess.run(
        [sys.executable, fit_times.__file__],
        input=pickle.dumps(tasks),
        stdout=subprocess.PIPE,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder.resolve())},
        check=True,
    )
    return list(pickle.loads(done.stdout))


def _fits(points: Points, release: Path | None) -> list[dict[str, object]]:
    theirs, baseline = quantlib_fit(*points, START)
    rows = [_row("fit: QuantLib", baseline, baseline, f"{exact_rmse_bp(theirs, points):.3f} bp")]
    tasks = _tasks(points)
    for name, options in ROUTES.items():
        tasks[f"Heston++: {name}"] = [tuple(points)], options | {"model": "heston++"}
    before = (
        dict(zip(tasks, _in_checkout(release, [*tasks.values()]), strict=True)) if release else {}
    )
    for name, (surfaces, options) in tasks.items():
        seconds, rmse_bp, engines = fit_times.time_fits(surfaces, options)
        same_quotes = surfaces[0][0] is points.k
        row = _row(
            name, seconds, baseline if same_quotes else np.nan, f"{rmse_bp:.3f} bp, {engines}"
        )
        if name in before:
            row["× release"] = before[name][0] / seconds
            row["note"] = f"{row['note']}; the release {before[name][1]:.3f} bp"
        rows.append(row)
    seconds = median_seconds(lambda: calibrate(*points).std_errors)
    return [*rows, _row("audited fit and its standard errors", seconds, baseline, "")]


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
    ratios = {"× QuantLib": baseline / seconds, "× release": np.nan}
    return {"task": task, "µs": seconds * 1e6, **ratios, "note": note}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surface")
    parser.add_argument("--release", type=Path, help="a checkout to compare the fits with")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for scenarios")
    args = parser.parse_args()
    if args.release and not (args.release / "vol_assets").is_dir():
        parser.error(f"{args.release} is no checkout: it has no folder vol_assets")
    table = pd.read_csv(args.surface)
    columns = table["log_moneyness"], table["days"] / 365, table["implied_vol"]
    points = Points(*(column.to_numpy() for column in columns))
    rows = []
    with threadpool_limits(1):
        for _ in range(args.rounds):
            rows += [*_fits(points, args.release), _pricing(points), *_scenarios(args.device)]
    medians = {"µs": "median", "× QuantLib": "median", "× release": "median", "note": "last"}
    show("Fits", pd.DataFrame(rows).groupby("task", sort=False).agg(medians))


if __name__ == "__main__":
    main()
