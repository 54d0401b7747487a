"""Prices of the products whose state is the share's price and little else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.exotics.grid import Equation, Grid
from vol_assets.exotics.leverage import Dynamics
from vol_assets.exotics.life import Life
from vol_assets.exotics.market import Market
from vol_assets.exotics.terms import Autocall, Barrier, Vanilla

_FINENESS = (2, 4)  # each is extrapolated from a grid that is half as fine
_TOLERANCE = 3e-3  # of the error before extrapolation, over the size times the total vol


class Estimate(NamedTuple):
    prices: Floats  # under each model. The first is the price, and the others are for its Greeks
    std_error: float
    bias: float  # the size of the error that the steps are measured to make


def price_on_grid(life: Life, models: Sequence[Dynamics]) -> Estimate:
    """Richardson's extrapolation from two grids. The models differ in their markets alone."""
    model, product = models[0], life.product
    size = product.notional if isinstance(product, Autocall) else model.market.spot
    tolerance = _TOLERANCE * size * model.market.total_vol(life.times[-1])[0]
    fine = _price(life, Equation(Grid(model, 1, life.times, life.watch), model))
    for fineness in _FINENESS:
        grid = Grid(model, fineness, life.times, life.watch)
        coarse, fine = fine, _price(life, Equation(grid, model))
        if (bias := abs(fine - coarse) / 3) <= tolerance:
            break
    moved = [_price(life, Equation(grid, other)) for other in models[1:]]
    prices = np.array([fine, *moved]) + (fine - coarse) / 3
    if isinstance(product, Barrier):
        prices += prices[0].clip(0, _european(model.market, product, life.times[-1])) - prices[0]
    return Estimate(prices, 0.0, bias)


def _price(life: Life, equation: Equation) -> float:
    grid, market, product = equation.grid, equation.market, life.product
    if isinstance(product, Autocall):
        return _autocall(equation, product, life)
    assert isinstance(product, Barrier | Vanilla)
    # The grid's own price of the European option shows its error, which the market's then removes.
    european = _european(market, product, life.times[-1])
    payoff = grid.payoff(product.strike, product.is_call)
    last = [payoff * equation.discounts[-1]]
    if isinstance(product, Barrier):
        whole, out = equation.roll_back(last)[0], equation.roll_back(last, knock_out=True)[0]
        share = out / whole if whole > 0 else 1.0
        return european * (1 - share if product.knocks_in else share)

    gain = (grid.spots - product.strike) * (1 if product.is_call else -1)

    def exercise(step: int, layers: Floats) -> None:
        np.maximum(layers[1], gain * equation.discounts[step], out=layers[1])

    held, exercised = equation.roll_back(last * 2, exercise)
    now = product.intrinsic(np.array(market.spot - product.strike))
    return float(np.maximum(european + max(exercised - held, 0), now))


def _european(market: Market, option: Barrier | Vanilla, t: float) -> float:
    forward = market.forward(t)
    time_value = market.prices(np.log([option.strike / forward]), np.array([t]))[0, 0]
    return float(
        market.discount(t) * (forward * time_value + option.intrinsic(forward - option.strike))
    )


def _autocall(equation: Equation, note: Autocall, life: Life) -> float:
    """The note less its loss at expiry. Its value is linear in the coupons that it owes."""
    grid = equation.grid
    calls, coupons = (levels[len(life.fixed) :] for levels in note.levels())
    dates = {step: i for i, step in enumerate(grid.steps_at(life.times))}

    def pay(step: int, layers: Floats) -> None:
        if step in dates:
            safe, owed = layers
            called, pays = grid.above(calls[dates[step]]), grid.above(coupons[dates[step]])
            coupon, missed = pays * note.coupon * equation.discounts[step], (1 - pays) * owed
            safe += called * (equation.discounts[step] - safe) + coupon + note.memory * missed
            owed[:] = coupon + missed

    def survive(step: int, layers: Floats) -> None:
        if step in dates and step + 1 < len(grid.times):
            layers *= 1 - grid.above(calls[dates[step]])

    level = min(note.strike, calls[-1], np.inf if life.watch or life.is_hit else note.barrier)
    put = grid.payoff(level, is_call=False) + (note.strike - level) * (1 - grid.above(level))
    lost = [put / note.strike * equation.discounts[-1]]
    loss = equation.roll_back(lost, survive)[0]
    if life.watch:
        loss -= equation.roll_back(lost, survive, knock_out=True)[0]
    safe, owed = equation.roll_back([0 * put + equation.discounts[-1], 0 * put], pay)
    missed = note.flows(life.fixed[None], life.is_hit)[1][0]
    return float(note.notional * (safe + missed * owed - loss))
