"""Prices of the products that remember their path, with the known vanillas as control variates."""

from collections.abc import Sequence

import numpy as np
from scipy.integrate import simpson

from vol_assets.arrays import Floats
from vol_assets.exotics.leverage import Dynamics
from vol_assets.exotics.life import Life
from vol_assets.exotics.market import Market
from vol_assets.exotics.on_grid import Estimate
from vol_assets.exotics.paths import Singles, Walk, joined, shocks, step_times

_BATCHES = 16  # whose independent estimates give the standard error
_FINENESS = (2, 4, 8)  # each is checked against steps that are twice as long
_CONTROL_DATES = 6
_CONTROL_STRIKES = np.array([-2.0, -1.0, 0.0, 0.8])  # in standard deviations
_LOG_STRIKES = 30 * np.sinh(np.linspace(0, 10, 401)) / np.sinh(10)  # of a log contract's options


def price_on_paths(life: Life, models: Sequence[Dynamics], seed: int) -> Estimate:
    """Steps are halved until their bias is below the standard error.

    The bias and the Greeks are differences between runs on the same Brownian motions.
    """
    for fineness in _FINENESS:
        fine, coarse = (step_times(models[0], life.times, f) for f in (fineness, fineness // 2))
        runs = [_Run(life, models[0], fine), _Run(life, models[0], coarse)]
        runs += [_Run(life, model, coarse) for model in models[1:]]
        for normals in shocks(fine, _BATCHES, seed):
            runs[0].add(normals)
            longer = joined(normals)
            for run in runs[1:]:
                run.add(longer)
        estimates = np.array([run.estimates() for run in runs])
        price, *others = estimates.mean(axis=1)
        std_error, bias = estimates[0].std(ddof=1) / np.sqrt(_BATCHES), abs(price - others[0]) / 3
        if bias <= std_error:
            break
    return Estimate(price + np.array(others) - others[0], max(std_error, bias), bias)


class _Controls:
    """Claims on the price over its forward, less the worth that the market gives them."""

    def __init__(self, market: Market, dates: Floats) -> None:
        self._chosen = np.unique(np.linspace(0, len(dates) - 1, _CONTROL_DATES).round().astype(int))
        t = dates[self._chosen]
        k = market.total_vol(t)[:, None] * _CONTROL_STRIKES
        options = np.array([market.prices(row, t[i : i + 1])[0] for i, row in enumerate(k)])
        self._strikes, self._calls = np.exp(k), options + np.maximum(1 - np.exp(k), 0)
        wings = [market.prices(k, t[[0, -1]]) * np.exp(-k) for k in (-_LOG_STRIKES, _LOG_STRIKES)]
        self._logs = -simpson(np.add(*wings), x=_LOG_STRIKES)

    def __call__(self, x: Floats) -> list[Floats]:
        """Rows whose means are 0, for paths shaped (date, path)."""
        chosen = x[self._chosen]
        calls = np.maximum(chosen[:, None] - self._strikes[..., None], 0) - self._calls[..., None]
        logs = np.log(x[[0, -1]]) - self._logs[:, None]
        hedge = (x[1:] / x[:-1]).sum(axis=0) - (len(x) - 1)  # of the log contract
        return [*calls, chosen - 1, logs, hedge]


class _Run:
    """One model's payoffs on one set of steps."""

    def __init__(self, life: Life, model: Dynamics, times: Floats) -> None:
        market, dates = model.market, life.times
        self._life, self._walk = life, Walk(model, times, dates)
        self._forwards, self._controls = market.forward(dates), _Controls(market, dates)
        self._discount = market.discount(market.maturities([life.product.expiry]))
        self._means: list[Floats] = []
        self._products: Floats | float = 0.0

    def add(self, normals: Singles) -> None:
        x, fixed = self._walk(normals), self._life.fixed
        closes = np.empty((len(fixed) + len(x), x.shape[1]))
        closes[: len(fixed)] = fixed[:, None]
        np.multiply(x, self._forwards[:, None], out=closes[len(fixed) :])
        rows = np.vstack([self._discount * self._life.product.payoff(closes.T), *self._controls(x)])
        self._means.append(rows.mean(axis=1))
        rows -= self._means[-1][:, None]
        self._products += rows @ rows.T

    def estimates(self) -> Floats:
        """Each batch's mean payoff, less what its controls' errors explain."""
        means, products = np.array(self._means), np.asarray(self._products)
        slopes = np.linalg.lstsq(products[1:, 1:], products[1:, 0], rcond=1e-11)[0]
        return np.asarray(means[:, 0] - means[:, 1:] @ slopes)
