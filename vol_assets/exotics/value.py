"""Term sheets valued: a price, its Greeks and its range over the mixing.

Greeks follow the book's. Each moves the market, fits the leverage again and prices again, so every
vanilla keeps its implied vol, and Heston's parameters and the cash dividends stay as they are.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from vol_assets.errors import Refusal
from vol_assets.exotics.fit import checked_fit
from vol_assets.exotics.leverage import Dynamics, fit_leverage
from vol_assets.exotics.life import Life, life_of
from vol_assets.exotics.market import INSTANT, Market
from vol_assets.exotics.on_grid import Estimate, price_on_grid
from vol_assets.exotics.on_paths import price_on_paths
from vol_assets.exotics.terms import (
    Autocall,
    Barrier,
    Cliquet,
    Knocked,
    Product,
    Vanilla,
    read_closes,
    read_sheet,
)
from vol_assets.fair.surface import FairSurface
from vol_assets.fair.value import fair_vol
from vol_assets.market.symbols import underlying
from vol_assets.pricing.params import HestonParams
from vol_assets.pricing.vanilla import DAY, VOL_POINT, Vanillas

_PRICES = ("price", "price_low", "price_high")
FIGURES = (*_PRICES, "std_error", "bias", "delta", "gamma", "vega", "theta", "paid")
_DEAR = 30.0  # above this spot, a barrier such as 0.7 or 1.15 is in the wrong unit
LONGEST_HORIZON = 15.0  # years
_MIXINGS = (0.0, 0.5, 1.0)
_SPOT_MOVE = 0.16  # in standard deviations
_VOL_MOVE = 0.1 * VOL_POINT
_AGE = 0.04  # of the maturity that sets the spot's move


class Models:
    """The fits that a day's prices need, each made once and only as far out as it is needed."""

    def __init__(
        self, fair: FairSurface, params: HestonParams, mixing: float, horizon: float
    ) -> None:
        self.market, self._params, self.mixing, self.horizon = Market(fair), params, mixing, horizon
        self._fits: dict[tuple[float, float], tuple[Dynamics, float] | str] = {}
        self._moved: dict[tuple[Dynamics, Market], Dynamics] = {}

    @property
    def own(self) -> Dynamics:
        return self.fit(self.mixing, self.horizon)[0]

    def fit(self, mixing: float, maturity: float) -> tuple[Dynamics, float]:
        """A model that reaches `maturity`, and its error. Products of like lives share one."""
        quoted = self.market.last_close
        furthest = np.inf if maturity > quoted + INSTANT else quoted
        reach = min(2 ** np.ceil(np.log2(maturity)), furthest)
        key = mixing, min(reach, self.horizon)
        if key not in self._fits:
            try:
                self._fits[key] = checked_fit(self.market, self._params, *key)
            except Refusal as refusal:  # which takes seconds to find
                self._fits[key] = str(refusal)
        if isinstance(found := self._fits[key], str):
            raise Refusal(found)
        return found

    def moved(self, model: Dynamics, **moves: float) -> Dynamics:
        key = model, Market(self.market.fair, **moves)
        if key not in self._moved:
            self._moved[key] = fit_leverage(key[1], model.variance, model.mesh)
        return self._moved[key]

    def too_far(self, maturity: float) -> str:
        return (
            f"{maturity:.3f} years away, and the model reaches {self.horizon:.3f}: "
            "give fit_slv a longer horizon"
        )


def value_sheets(
    models: Models, sheets: Sequence[Any], closes: Mapping[Any, float], seed: int
) -> pd.DataFrame:
    known, rows = read_closes(closes), []
    for sheet in sheets:
        row = {
            term: sheet.get(term) if isinstance(sheet, Mapping) else None
            for term in ("name", "kind")
        }
        try:
            rows.append(row | value_sheet(models, sheet, known, seed))
        except Refusal as error:
            rows.append(row | {"problem": str(error)})
    texts = dict.fromkeys(["name", "kind", "note", "problem"], "str")
    table = pd.DataFrame(rows, columns=["name", "kind", *FIGURES, "note", "problem"])
    table = table.astype(dict.fromkeys(FIGURES, float) | texts)
    if len(bad := table["problem"].dropna()):  # a sum would skip their NaN in silence
        warnings.warn(
            f"Not valued: {len(bad)} of {len(table)} term sheets. Row {bad.index[0]} {bad.iloc[0]}",
            stacklevel=3,
        )
    return table


def value_sheet(
    models: Models, sheet: Any, closes: Mapping[date, float], seed: int
) -> dict[str, Any]:
    """The `FIGURES`, a note and `has_ended`. A `Refusal` says why the product can't be valued."""
    product, fair = read_sheet(sheet), models.market.fair
    if product.ticker and underlying(product.ticker.strip().upper()) != fair.ticker:
        raise Refusal(f"is on {product.ticker}, and this model is of {fair.ticker}")
    _check_units(product, fair)
    life = life_of(product, models.market, closes)
    row, notes = dict.fromkeys(FIGURES, 0.0), [life.note]
    if len(life.times):
        if life.times[-1] > models.horizon + INSTANT:
            raise Refusal(f"ends {models.too_far(life.times[-1])}")
        if life.times[-1] > models.market.last_close + INSTANT:
            notes.append("ends after the last quoted expiry, so its vols are extrapolated")
        row |= _running(models, life, seed, notes)
    for day, cash in life.cash.items():
        if day < fair.trade_date:
            row["paid"] += cash
        else:  # as in the book, what falls due at the day's own close is still in the price
            worth = cash * float(fair.carry.discount(models.market.maturities([day])[0].clip(0)))
            row |= {name: row[name] + worth for name in _PRICES}
    return row | {"note": "; ".join(filter(None, notes)) or None, "has_ended": not len(life.times)}


def _check_units(product: Product, fair: FairSurface) -> None:
    """Term sheets often state their levels as multiples of the first close, or in percent of it."""
    near_one = isinstance(product, Knocked) and 0 < abs(product.barrier - 1) < 0.5
    wrong = near_one and fair.spot > _DEAR
    if isinstance(product, Autocall) and (product.start or fair.trade_date) >= fair.trade_date:
        wrong |= product.strike in (1, 100) and not 0.5 < product.strike / fair.spot < 2
    if wrong:
        raise Refusal(
            f"has levels that are far from the spot of {fair.spot:g}: "
            "they are in dollars, and not multiples or percent of the spot"
        )


def _running(models: Models, life: Life, seed: int, notes: list[str | None]) -> dict[str, float]:
    product, fair, end = life.product, models.market.fair, life.times[-1]
    if isinstance(product, Vanilla) and (fair.american or not product.american):
        return _as_listed(fair, product, end)
    pricer: Callable[[Life, list[Dynamics]], Estimate] = partial(price_on_paths, seed=seed)
    if isinstance(product, Vanilla | Barrier | Autocall):
        pricer = price_on_grid

    model = models.fit(models.mixing, end)[0]
    moves, sticky_from = _spot_moves(life, model)
    moved = [models.moved(model, spot_move=move, sticky_from=sticky_from) for move in moves]
    closes = life.times if life.watch is None or life.watch.closes is None else life.watch.closes
    age = min(_AGE * sticky_from, min(closes[0], life.times[0]) / 2)
    moved += [models.moved(model, vol_move=_VOL_MOVE), models.moved(model, age=age)]
    (price, *others), std_error, bias = pricer(life, [model, *moved])
    *by_spot, by_vol, by_age = np.array(others) - price
    powers = np.vander(fair.spot * np.array(moves), len(moves) + 1, increasing=True)[:, 1:]
    delta, half_gamma = np.linalg.solve(powers, by_spot)[:2]
    prices = [price]
    for mixing in sorted({*_MIXINGS} - {models.mixing}):
        try:
            prices.append(pricer(life, [models.fit(mixing, end)[0]]).prices[0])
        except Refusal:
            notes.append(f"its range lacks mixing {mixing:g}, at which no model fits")
    if not np.isfinite([*prices, *others]).all():
        raise Refusal("has terms that are too far from the market to give a finite price")
    return {
        "price": price,
        "std_error": std_error,
        "delta": delta,
        "gamma": 2 * half_gamma,
        "vega": by_vol * VOL_POINT / _VOL_MOVE,
        "theta": by_age * DAY / age,
        "price_low": min(prices),
        "price_high": max(prices),
        "bias": bias,
    }


def _as_listed(fair: FairSurface, option: Vanilla, maturity: float) -> dict[str, float]:
    """The market itself prices these, whatever the mixing."""
    terms = np.array([option.strike]), np.array([maturity]), np.array([option.is_call])
    options = Vanillas(*terms, option.american, fair.carry)
    greeks = options.greeks(fair_vol(fair, options, fair.spot))
    row = {name: float(values[0]) for name, values in greeks._asdict().items()}
    return row | {"price_low": row["price"], "price_high": row["price"]}


def _spot_moves(life: Life, model: Dynamics) -> tuple[list[float], float]:
    """Moves of the spot, and the maturity whose standard deviation sets their size.

    They are large enough to step over the ripples of a real smile, and small beside the spread of
    the price when it first meets a barrier, a reset or a call. Neither crosses a continuous
    barrier.
    """
    horizon, watch = model.mesh.times[-1], life.watch
    distance = abs(watch.level / model.market.spot - 1) if watch else np.inf
    first = life.times[0 if isinstance(life.product, Autocall | Cliquet) else -1]
    first = min(first, horizon * (distance / model.mesh.total_vols[-1]) ** 2 + INSTANT)
    maturity = horizon / 2 ** np.clip(np.ceil(np.log2(horizon / first)), 2, 5)
    move = _SPOT_MOVE * model.market.total_vol(maturity)[0]
    if watch and watch.closes is None and distance < move:
        return [n * (-move if watch.is_up else move) for n in (1, 2, 3)], maturity
    return [-move, move], maturity
