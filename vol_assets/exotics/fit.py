"""A checked leverage function: the mesh is refined until its prices can be trusted."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline

from vol_assets.arrays import Floats
from vol_assets.errors import Refusal
from vol_assets.exotics.leverage import Dynamics, fit_leverage, on_half_the_nodes
from vol_assets.exotics.market import INSTANT, Market
from vol_assets.exotics.mesh import build_mesh
from vol_assets.exotics.variance import Variance
from vol_assets.fair import spline
from vol_assets.pricing.black import black_implied_vol
from vol_assets.pricing.params import HestonParams

_FINENESS = (2, 4, 8)
# RMS errors of the vols, as shares of themselves: 0.3% is 6 bp at a vol of 20%.
_GOOD, _USABLE = 0.003, 0.01
_MOST_BP = 5.0  # of the mesh's own vols, which miss only where the fit has broken down
_SCORES = np.linspace(-3, 3, 25)  # the strikes that are checked, as a normal's quantiles
_CHECKED_EXPIRIES = 12
_SMALLEST_PRICE = 1e-13  # over the forward. The mesh can't tell a smaller one from rounding


def checked_fit(
    market: Market, params: HestonParams, mixing: float, horizon: float
) -> tuple[Dynamics, float]:
    """The model and its RMS error in bp, or a `Refusal` if no mesh makes it reprice the market.

    The fit matches prices on its own mesh, so a coarse mesh would hide the error that the leverage
    makes in a simulation. That error falls as the square of the spacing, so it is a third of the
    change that half of the nodes make.
    """
    variance = Variance(replace(params, xi=params.xi * mixing))
    k, t = _checked_points(market, horizon)
    wanted = market.fair.implied_vol(k, t)
    for fineness in _FINENESS:
        with np.errstate(all="ignore"):  # a fit that blows up fails the check
            model = fit_leverage(market, variance, build_mesh(market, horizon, fineness))
            own = implied_vols(model, k, t)
            hidden = (implied_vols(on_half_the_nodes(model), k, t) - own) / 3
            error = _rms(np.hypot(own - wanted, hidden) / wanted)
        rmse_bp = 1e4 * _rms(own - wanted)
        if rmse_bp <= _MOST_BP and error <= (_USABLE if fineness == _FINENESS[-1] else _GOOD):
            return model, rmse_bp
    raise Refusal(
        f"No leverage function reprices {market.fair.ticker} on {market.fair.trade_date} with "
        f"mixing {mixing:g}: on the finest grid its vols are off by {rmse_bp:.0f} bp, and a "
        f"simulation's by about {error:.1%} of themselves. Try a fit with prior=True, a lower "
        "mixing or a shorter horizon."
    )


def _checked_points(market: Market, horizon: float) -> tuple[Floats, Floats]:
    listed = market.fair.maturities
    t = np.append(listed[listed < horizon - INSTANT], horizon)
    t = t[np.unique(np.linspace(len(t) - 1, 0, _CHECKED_EXPIRIES).round().astype(int))]
    k = np.log1p(market.fair.distribution.splines(t) @ spline.gain_matrix(_SCORES).T)
    return k.ravel(), np.repeat(t, k.shape[1])


def _rms(errors: Floats) -> float:
    """Over the checked points, each weighted by its probability."""
    squares = errors.reshape(-1, len(_SCORES)) ** 2
    return float(np.sqrt(np.average(squares, axis=1, weights=np.exp(-(_SCORES**2) / 2)).mean()))


def implied_vols(model: Dynamics, k: Floats, t: Floats) -> Floats:
    """The mesh's own vols, smooth across its nodes, and flat beyond those that it can price."""
    times = model.mesh.times
    after = np.searchsorted(times, t - INSTANT).clip(1, len(times) - 1)
    share = ((t - times[after - 1]) / (times[after] - times[after - 1])).clip(0, 1)
    share[(share > 1 - 1e-4) | (after == 1)] = 1
    variance = np.zeros(len(k))
    nodes_of = {step + 1: nodes for steps, nodes in model.mesh for step in steps}
    for end in np.unique([after, after - (share < 1)]):
        weight = np.where(after == end, share, (after == end + 1) * (1 - share))
        prices, rows = model.prices[end - 1], np.flatnonzero(weight)
        nodes = model.mesh.k[nodes_of[end]]
        vols = black_implied_vol(prices, 1.0, np.exp(nodes), 1.0, nodes >= 0)
        run = np.cumsum(unsound := ~((prices > _SMALLEST_PRICE) & np.isfinite(vols)))
        sound = ~unsound & (run == run[np.searchsorted(nodes, 0.0)])  # the run around the money
        if sound.sum() < 2:
            return np.full(len(k), np.nan)
        smile = CubicSpline(nodes[sound], vols[sound])
        variance[rows] += weight[rows] * smile(k[rows].clip(*nodes[sound][[0, -1]])) ** 2
    return np.sqrt(variance / np.maximum(t, times[1]))
