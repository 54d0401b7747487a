"""Heston and Heston++ Greeks, from the network's own derivatives or the exact pricer's.

Both engines give, per unit of forward, the rows below for the out-of-the-money option, whose price
is F·c(k) at k = ln(strike / F). So its delta is c − c′ and its gamma (c″ − c′)/F.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.pricing import contour
from vol_assets.pricing.black import intrinsic_value
from vol_assets.pricing.displacement import DisplacementLike, displacement_at
from vol_assets.pricing.inputs import call_flags, non_negative, one_of, positive
from vol_assets.pricing.params import (
    ENGINES,
    MATURITY,
    MODELS,
    PARAM_NAMES,
    V0,
    Engine,
    ParamsLike,
    as_model,
)
from vol_assets.surrogate.forward import POSITION, VOL
from vol_assets.surrogate.model import Surrogate
from vol_assets.surrogate.options import network_rows
from vol_assets.surrogate.tables import exact_rows, tabled_rows

_PRICE, _DELTA, _GAMMA = 0, -2, -1  # the rows between are by the parameters, and by φ
_ROWS = len(PARAM_NAMES) + 4


@dataclass(frozen=True, eq=False)
class Greeks:
    """Undiscounted, on the forward F. Each derivative holds every other input fixed."""

    price: Floats
    delta: Floats  # ∂price/∂F at fixed variance: the naive smile delta
    gamma: Floats
    sensitivities: dict[str, Floats]  # ∂price/∂parameter, by name, "displacement" too
    min_variance_delta: Floats  # for Heston delta + (ρξ/F)·vega, as the variance moves with F
    from_network: Bools  # False where the exact pricer answered, or none had to

    @property
    def vega(self) -> Floats:
        """∂price/∂v0, per unit of variance. Times 2·√v0, it is per unit of vol."""
        return self.sensitivities["v0"]


def heston_greeks(
    params: ParamsLike,
    forward: ArrayLike,
    strike: ArrayLike,
    maturity: ArrayLike,
    is_call: ArrayLike,
    *,
    variance: ArrayLike | None = None,
    displacement: DisplacementLike = None,
    engine: Engine = "surrogate",
    surrogate: Surrogate | None = None,
) -> Greeks:
    """Prices and Greeks of European options. Arrays broadcast, and maturities are in years.

    `variance` takes the place of `params.v0`, and may differ from path to path. `displacement`
    makes the model Heston++, as in `heston_price`: it is the φ still to come before expiry. The
    exact pricer answers for the network outside its domain or strike range, as in the last two
    days. At expiry an option is worth its payoff, and at the money its delta is ±½.

    In Heston++ the variance follows only Heston's part of a move in F, so the vega term of
    `min_variance_delta` takes a factor v/(v + φ′). The rate φ′ is that of the coming day if
    `displacement` is a function, and otherwise φ/T.

    For Greeks on a spot S, with the discount factor D: price and sensitivities take a factor D,
    both deltas D·F/S, and gamma D·(F/S)².
    """
    one_of("engine", engine, ENGINES)
    params, displacement = as_model(params, displacement)
    maturity = non_negative("maturity", maturity)
    forward, strike, is_call, variance, maturity, phi = np.broadcast_arrays(
        positive("forward", forward),
        positive("strike", strike),
        call_flags(is_call),
        non_negative("variance", params.v0 if variance is None else variance),
        maturity,
        displacement_at(displacement, maturity),
    )
    shape, k = forward.shape, np.log(strike / forward)
    moving = (maturity > 0) & (variance + params.kappa * params.theta + phi > 0)
    draws = np.tile(np.append(params.to_array(), [0, 0]), (k.size, 1))
    draws.T[V0:] = variance.ravel(), maturity.ravel(), phi.ravel()
    network = None
    if engine == "surrogate":
        network = surrogate or Surrogate.load(model=MODELS[displacement is not None])
        network.check_displacement(displacement)
    rows, from_network = _evaluate(network, draws, k.ravel(), moving.ravel())
    rows = rows.reshape(_ROWS, *shape)

    # The call is the out-of-the-money option from k = 0 up, and parity gives the other.
    in_the_money = np.where(moving | (k != 0), k < 0, 0.5)
    delta = rows[_DELTA] + in_the_money - ~is_call
    names = PARAM_NAMES if displacement is None else (*PARAM_NAMES, "displacement")
    sensitivities = {name: rows[row] * forward for row, name in enumerate(names, 1)}
    follows = 1.0 if displacement is None else _heston_share(variance, displacement, maturity)
    return Greeks(
        price=rows[_PRICE] * forward + intrinsic_value(forward, strike, is_call),
        delta=delta,
        gamma=rows[_GAMMA] / forward,
        sensitivities=sensitivities,
        min_variance_delta=delta + params.rho * params.xi * follows * rows[1 + V0],
        from_network=from_network.reshape(shape)[()],
    )


def _heston_share(variance: Floats, displacement: DisplacementLike, maturity: Floats) -> Floats:
    """Heston's share of the forward's instantaneous variance."""
    span = np.minimum(maturity, 1 / 365) if callable(displacement) else maturity
    added = displacement_at(displacement, span)
    return np.where(added > 0, variance * span / np.maximum(variance * span + added, 1e-300), 1.0)


def _evaluate(
    network: Surrogate | None, draws: Floats, k: Floats, wanted: Bools
) -> tuple[Floats, Bools]:
    """The rows, which are 0 where they are not `wanted`, and where the network gave them."""
    rows, left = np.zeros((_ROWS, len(wanted))), wanted.copy()
    if network is not None:
        at = np.flatnonzero(wanted & network.domain.contains(draws))
        vols, order = network_rows(network, draws.take(at, axis=0), k[at])
        at = at[order]
        _fill(rows, at, _from_vols(k[at], draws[:, MATURITY][at], vols[:POSITION]))
        left[at] = ~(np.abs(vols[POSITION]) <= 1)
    at = np.flatnonzero(left)
    rest = draws.take(at, axis=0), k[at]
    for order, out in [exact_rows(*rest)] if network is None else tabled_rows(*rest):
        _fill(rows, at[order], _from_exact_prices(out))
    return rows, wanted & ~left


def _fill(rows: Floats, at: Ints, values: Floats) -> None:
    """Write `values` to the columns `at`. Heston's network gives no row for φ, which stays 0."""
    for row, found in zip((*range(len(values) - 2), _DELTA, _GAMMA), values, strict=True):
        rows[row, at] = found


def _from_vols(k: Floats, maturity: Floats, vols: Floats) -> Floats:
    """The chain rule through Black's formula, in the total vol s(k) = σ(k)·√T, in place."""
    root_t = np.sqrt(maturity)
    s, slope, bend = (vols[row] * root_t for row in (VOL, _DELTA, _GAMMA))
    side, d1 = np.where(k < 0, -1.0, 1.0), s / 2 - k / s
    vega, black_delta = np.exp(-d1 * d1 / 2) / math.sqrt(2 * math.pi), side * ndtr(side * d1)
    rows = np.multiply(vols, vega * root_t, out=vols)
    rows[_PRICE] = black_delta - side * np.exp(k) * ndtr(side * (d1 - s))
    rows[_DELTA] = black_delta - vega * slope
    rows[_GAMMA] = vega * ((1 + d1 * slope) * (1 + (d1 - s) * slope) / s + bend)
    return rows


def _from_exact_prices(out: Floats) -> Floats:
    price = np.exp(out[contour.LOG_PRICE])
    out[:, price == 0] = 0.0
    out *= price
    slope, bend = out[contour.BY_STRIKE], out[contour.BY_STRIKE_TWICE]
    return np.vstack([price, out[1 : contour.BY_MATURITY], price - slope, bend - slope])
