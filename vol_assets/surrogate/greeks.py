"""Heston Greeks from the network's own derivatives, or from the exact pricer's.

Both engines give, per unit of forward, the rows below for the out-of-the-money option, whose price
is F·c(k) at k = ln(strike / F). So its delta is c − c′ and its gamma (c″ − c′)/F.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from vol_assets.arrays import Floats
from vol_assets.pricing import contour
from vol_assets.pricing.black import intrinsic_value
from vol_assets.pricing.inputs import call_flags, non_negative, positive
from vol_assets.pricing.params import PARAM_NAMES, HestonParams
from vol_assets.pricing.smiles import Batch
from vol_assets.surrogate import forward as network
from vol_assets.surrogate.model import Surrogate

_PRICE, _BY_PARAMS, _DELTA, _GAMMA, _ROWS = 0, slice(1, 6), 6, 7, 8


@dataclass(frozen=True, eq=False)
class Greeks:
    """Undiscounted, on the forward F. Each derivative holds every other input fixed."""

    price: Floats
    delta: Floats  # ∂price/∂F at fixed variance: the naive smile delta
    gamma: Floats
    sensitivities: dict[str, Floats]  # ∂price/∂parameter, by name
    min_variance_delta: Floats  # delta + (ρξ/F)·vega, as the variance moves with F
    from_network: NDArray[np.bool_]  # False where the exact pricer answered, or none had to

    @property
    def vega(self) -> Floats:
        """∂price/∂v0, per unit of variance. Times 2·√v0, it is per unit of vol."""
        return self.sensitivities["v0"]


def heston_greeks(
    params: HestonParams,
    forward: ArrayLike,
    strike: ArrayLike,
    maturity: ArrayLike,
    is_call: ArrayLike,
    *,
    variance: ArrayLike | None = None,
    engine: Literal["surrogate", "exact"] = "surrogate",
    surrogate: Surrogate | None = None,
) -> Greeks:
    """Prices and Greeks of European options. Arrays broadcast, and maturities are in years.

    `variance` takes the place of `params.v0`, and may differ from path to path. The exact pricer
    answers for the network outside its domain or strike range, as at zero variance and in the
    last two days. At expiry an option is worth its payoff, and at the money its delta is ±½.

    For Greeks on a spot S, with the discount factor D: price and sensitivities take a factor D,
    both deltas D·F/S, and gamma D·(F/S)².
    """
    if engine not in ("surrogate", "exact"):
        raise ValueError(f'engine must be "surrogate" or "exact", got {engine!r}')
    forward, strike, is_call, maturity, variance = np.broadcast_arrays(
        positive("forward", forward),
        positive("strike", strike),
        call_flags(is_call),
        non_negative("maturity", maturity),
        non_negative("variance", params.v0 if variance is None else variance),
    )
    shape, k = forward.shape, np.log(strike / forward)
    moving = (maturity > 0) & (variance + params.kappa * params.theta > 0)
    model = (surrogate or Surrogate.load()) if engine == "surrogate" else None
    rows, from_network = np.zeros((_ROWS, *shape)), np.zeros(shape, dtype=bool)
    rows[:, moving], from_network[moving] = _evaluate(
        model, params, variance[moving], maturity[moving], k[moving]
    )

    # The call is the out-of-the-money option from k = 0 up, and parity gives the other.
    in_the_money = np.where(moving | (k != 0), k < 0, 0.5)
    delta = rows[_DELTA] + in_the_money - ~is_call
    sensitivities = dict(zip(PARAM_NAMES, rows[_BY_PARAMS] * forward, strict=True))
    return Greeks(
        price=rows[_PRICE] * forward + intrinsic_value(forward, strike, is_call),
        delta=delta,
        gamma=rows[_GAMMA] / forward,
        sensitivities=sensitivities,
        min_variance_delta=delta + params.rho * params.xi * sensitivities["v0"] / forward,
        from_network=from_network[()],
    )


def _evaluate(
    model: Surrogate | None, params: HestonParams, variance: Floats, maturity: Floats, k: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """The rows, and where the network gave them. Options of one smile share one pass."""
    order = np.lexsort((k, variance, maturity))
    variance, maturity = variance[order], maturity[order]
    first = np.flatnonzero(np.diff([variance, maturity], prepend=-1).any(axis=0))
    sets = np.tile(params.to_array(), (len(first), 1))
    sets[:, PARAM_NAMES.index("v0")] = variance[first]
    batch = Batch(sets, maturity[first], np.append(first, len(k)), k[order])

    rows, covered = np.empty((_ROWS, len(k))), np.zeros(len(k), dtype=bool)
    if model is not None:
        inside = np.repeat(model.domain.contains(sets, batch.maturities), np.diff(batch.starts))
        vols = network.network_vols(model.layers, *batch.select(inside), _ROWS)
        in_range = np.abs(vols[-1]) <= 1
        covered[inside] = in_range
        rows[:, covered] = _from_vols(batch.k[covered], maturity[covered], vols[:-1, in_range])
    rows[:, ~covered] = _from_exact_prices(batch.select(~covered))
    back = np.argsort(order)
    return rows[:, back], covered[back]


def _from_vols(k: Floats, maturity: Floats, vols: Floats) -> Floats:
    """The chain rule through Black's formula, in the total vol s(k) = σ(k)·√T."""
    total = vols * np.sqrt(maturity)
    s, slope, bend = total[network.VOL], total[network.BY_STRIKE], total[network.BY_STRIKE_TWICE]
    side, d1 = np.where(k < 0, -1.0, 1.0), s / 2 - k / s
    vega, black_delta = np.exp(-d1 * d1 / 2) / math.sqrt(2 * math.pi), side * ndtr(side * d1)
    rows = total * vega
    rows[_PRICE] = black_delta - side * np.exp(k) * ndtr(side * (d1 - s))
    rows[_DELTA] = black_delta - vega * slope
    rows[_GAMMA] = vega * ((1 + d1 * slope) * (1 + (d1 - s) * slope) / s + bend)
    return rows


def _from_exact_prices(batch: Batch) -> Floats:
    out = contour.price_smiles(*batch, contour.BY_STRIKE_TWICE + 1)
    price = np.exp(out[contour.LOG_PRICE])
    out = np.where(price == 0, 0.0, out) * price
    slope, bend = out[contour.BY_STRIKE], out[contour.BY_STRIKE_TWICE]
    return np.vstack([price, out[contour.BY_PARAMS], price - slope, bend - slope])
