"""The calibration benchmark: each way of fitting, on the same quotes, on one thread."""

import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field
from threadpoolctl import threadpool_limits

from vol_assets.arrays import Floats
from vol_assets.calibration.fit import calibrate
from vol_assets.calibration.quotes import MIN_QUOTES
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import PARAM_NAMES, HestonParams
from vol_assets.studies.benchmark.fft_fit import fft_fit, onto_lattice
from vol_assets.studies.lattice import LATTICE
from vol_assets.studies.spec import StudySpec
from vol_assets.surrogate.model import Surrogate

START = HestonParams(kappa=2.0, theta=0.05, xi=1.0, rho=-0.7, v0=0.03)
SURROGATE, AUDITED, EXACT = "surrogate", "surrogate, audited", "exact"
FFT, QUANTLIB = "FFT", "QuantLib"
ROUTES: dict[str, dict] = {SURROGATE: {"audit": False}, AUDITED: {}, EXACT: {"engine": "exact"}}

_FIRST_FIT = """
import numpy as np
from vol_assets import calibrate
k = np.tile(np.linspace(-0.2, 0.1, 8), 2)
calibrate(k, np.repeat([0.25, 1.0], 8), 0.2 - 0.2 * k + 0.3 * k * k)
"""


class BenchmarkSpec(StudySpec):
    kappa: float = Field(default=3.0, gt=0, description="True speed of mean reversion.")
    theta: float = Field(default=0.07, gt=0, description="True long-run variance.")
    xi: float = Field(default=0.6, gt=0, description="True vol of variance.")
    rho: float = Field(default=-0.6, gt=-1, lt=1, description="True correlation.")
    v0: float = Field(default=0.05, gt=0, description="True variance today.")
    sizes: list[int] = Field(
        default=[50, 500, 5_000, 50_000], min_length=1, description="Numbers of quotes to time."
    )
    quantlib_limit: int = Field(
        default=5_000,
        ge=0,
        description="Largest size that QuantLib is timed on: it takes 1 ms a quote.",
    )
    time_compiling: bool = Field(
        default=False, description="Also time a first process that must compile: about a minute."
    )

    @property
    def truth(self) -> HestonParams:
        return HestonParams(*(getattr(self, name) for name in PARAM_NAMES))


class Points(NamedTuple):
    """Quotes by maturity and then strike."""

    k: Floats
    maturity: Floats
    vol: Floats


@dataclass(frozen=True)
class BenchmarkResult:
    """Each frame has a row per fit: method, quotes, ms, rmse_bp and the parameters."""

    spec: BenchmarkSpec
    # "known", with recovery_error, the largest relative error of a parameter; and any "stored"
    cases: dict[str, pd.DataFrame]
    scaling: pd.DataFrame
    cold_start: dict[str, float]  # seconds, by what the process had to do

    @property
    def headline(self) -> dict[str, float]:
        figures = {f"cold_start_s/{name}": seconds for name, seconds in self.cold_start.items()}
        for case, fits in self.cases.items():
            shown = fits.set_index("method").drop(columns=["quotes", *PARAM_NAMES]).stack()
            figures |= {f"{case}/{method}/{name}": value for (method, name), value in shown.items()}
        return dict(sorted(figures.items()))


def median_seconds(call: Callable[[], object], budget: float = 0.3) -> float:
    """The median of as many calls as fit in `budget` seconds, after one to warm up."""
    timer = timeit.Timer(call)
    timer.timeit(1)
    laps: list[float] = []
    while sum(laps) < budget:
        laps.append(timer.timeit(1))
    return float(np.median(laps))


def exact_rmse_bp(params: HestonParams, points: Points) -> float:
    error = heston_implied_vol(params, points.k, points.maturity) - points.vol
    return float(np.sqrt(np.mean(error**2)) * 1e4)


def _compare(points: Points, surrogate: Surrogate, *, fft: bool, quantlib: bool) -> pd.DataFrame:
    fits: dict[str, tuple[HestonParams, float]] = {}
    for method, options in ROUTES.items():
        fit = partial(calibrate, *points, start=START, surrogate=surrogate, **options)
        fits[method] = fit().params, median_seconds(fit)
    if fft and len((nodes := onto_lattice(*points))[0]) >= MIN_QUOTES:
        by_fft = partial(fft_fit, nodes, START)
        fits[FFT] = by_fft(), median_seconds(by_fft)
    if quantlib and find_spec("QuantLib"):
        from vol_assets.studies.benchmark.quantlib import quantlib_fit

        fits[QUANTLIB] = quantlib_fit(*points, START)
    table = pd.DataFrame(
        {"method": method, "quotes": len(points.k), "ms": 1e3 * seconds}
        | {"rmse_bp": exact_rmse_bp(params, points), **asdict(params)}
        for method, (params, seconds) in fits.items()
    )
    if QUANTLIB in fits:
        table["times_quantlib"] = 1e3 * fits[QUANTLIB][1] / table["ms"]
    return table


def _priced(truth: HestonParams, k: Floats, maturity: Floats) -> Points:
    """Exact vols, at maturities rounded to the whole days that QuantLib counts in."""
    k, maturity = (a.flatten() for a in np.broadcast_arrays(k, np.rint(maturity * 365) / 365))
    return Points(k, maturity, heston_implied_vol(truth, k, maturity))


def _chain(truth: HestonParams, size: int, rng: np.random.Generator) -> Points:
    """About `size` quotes on up to 25 expiries, with 20 bp of noise."""
    expiries = int(np.clip(size // 10, 2, 25))
    maturity = np.geomspace(14 / 365, 2, expiries)[:, None]
    z = np.linspace(-2.5, 1.5, max(size // expiries, 3))
    points = _priced(truth, z * np.sqrt(truth.v0 * maturity), maturity)
    return points._replace(vol=np.abs(points.vol + rng.normal(0, 20e-4, len(points.k))))


def cold_start_seconds(*, compiling: bool) -> float:
    """A new Python process, from its start through the import to the end of one audited fit."""
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if compiling else {})
        command = [sys.executable, "-c", _FIRST_FIT]
        return timeit.timeit(partial(subprocess.check_call, command, env=environment), number=1)


def calibration_benchmark(
    spec: BenchmarkSpec | None = None,
    *,
    quotes: pd.DataFrame | None = None,
    surrogate: Surrogate | None = None,
) -> BenchmarkResult:
    """Fit known parameters' lattice, real `quotes` if given, and chains of growing size.

    `quotes` has the columns log_moneyness, maturity and implied_vol. Every method starts from
    `START`, and every RMSE is the exact pricer's, over all the quotes.
    """
    spec = spec or BenchmarkSpec()
    compare = partial(_compare, surrogate=surrogate or Surrogate.load())
    truth, rng = spec.truth, np.random.default_rng(spec.seed)
    with threadpool_limits(1):
        lattice = _priced(truth, np.log(LATTICE.strikes), LATTICE.maturities[:, None])
        known = compare(lattice, fft=True, quantlib=True)
        error = (known[list(PARAM_NAMES)] - truth.to_array()).abs()
        scale = [truth.kappa, truth.theta, truth.xi, 1, truth.v0]
        known["recovery_error"] = (error / scale).max(axis=1)
        cases = {"known": known}
        if quotes is not None:
            ordered = quotes.sort_values(["maturity", "log_moneyness"])
            columns = ordered[["log_moneyness", "maturity", "implied_vol"]].to_numpy().T
            cases["stored"] = compare(Points(*columns), fft=True, quantlib=True)
        scaling = pd.concat(
            compare(_chain(truth, size, rng), fft=False, quantlib=size <= spec.quantlib_limit)
            for size in spec.sizes
        )
    cold_start = {"compiled": cold_start_seconds(compiling=False)}
    if spec.time_compiling:
        cold_start["compiling"] = cold_start_seconds(compiling=True)
    return BenchmarkResult(spec, cases, scaling, cold_start)
