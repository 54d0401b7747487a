"""Where a product stands on a day: what its past closes have settled, and what is left to price."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from itertools import takewhile

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.errors import Refusal
from vol_assets.exotics.grid import Watch
from vol_assets.exotics.market import INSTANT, Market
from vol_assets.exotics.terms import Autocall, Barrier, ForwardStart, Knocked, Product, Vanilla
from vol_assets.market.calendar import trading_days


@dataclass(frozen=True, eq=False)
class Life:
    product: Product  # a plain vanilla, once that is all that it has become
    fixed: Floats  # the closes of its schedule that are past
    times: Floats  # the years to the others; none once it has ended
    cash: dict[date, float] = field(
        default_factory=dict
    )  # that past closes have settled, by day due
    watch: Watch | None = None
    is_hit: bool = False
    note: str | None = None


def life_of(product: Product, market: Market, closes: Mapping[date, float]) -> Life:
    """A `Refusal` names a past close that counts and is in neither the sheet nor `closes`."""
    today = market.fair.trade_date
    to_close = market.maturities([today])[0]
    is_now = abs(to_close) <= INSTANT or (to_close < 0 and not product.start)
    known = ({today: market.spot} if is_now else {}) | {**closes, **product.fixings}
    product = product.begun(today)
    schedule = product.schedule()
    times = market.maturities(schedule)
    past, times = schedule[: (times <= INSTANT).sum()], times[times > INSTANT]
    fixed = np.array([known[day] for day in takewhile(known.__contains__, past)])
    barrier = _Barrier(product, market, known)

    def ended(cash: dict[date, float], note: str) -> Life:
        return Life(product, fixed, np.empty(0), cash, note=note)

    cash: dict[date, float] = {}
    if isinstance(product, Autocall):
        flows, _, alive = product.flows(fixed[None], barrier.hit is not None)
        cash = dict(zip(past, flows[0], strict=False))
        if not alive[0] and (day := max(d for d in cash if cash[d])) < product.expiry:
            return ended(cash, f"called on {day}")
    if isinstance(product, Barrier) and barrier.hit and not product.knocks_in:
        return ended({}, f"knocked out {barrier.hit}")
    _need(past, known, "fixings")
    _need(barrier.unseen, known, "fixings, or say whether the barrier was hit in `hit`")

    if not len(times):
        worthless = isinstance(product, Barrier) and product.knocks_in and not barrier.hit
        if not isinstance(product, Autocall) and not worthless:
            cash = {product.expiry: product.payoff(fixed[None])[0]}
        return ended(cash, f"ended on {past[-1]}")
    note = barrier.hit and f"knocked in {barrier.hit}"
    if isinstance(product, ForwardStart) and len(fixed):
        product = _vanilla(product, product.strike * fixed[0])
    elif isinstance(product, Barrier) and barrier.hit:
        product = _vanilla(product, product.strike)
    return Life(product, fixed, times, cash, barrier.watch, barrier.hit is not None, note)


class _Barrier:
    """What is known of a product's barrier, if it has one that counts before expiry."""

    def __init__(self, product: Product, market: Market, known: Mapping[date, float]) -> None:
        self.hit: str | None = None  # when, in words
        self.unseen: list[date] = []  # the closes that could show a hit
        self.watch: Watch | None = None
        if not isinstance(product, Knocked):
            return
        today, told = market.fair.trade_date, product.hit
        if told is True or (isinstance(told, date) and told <= today):
            self.hit = "before this day" if told is True else f"on {told}"
        if self.hit or not product.watch:
            return
        level, is_up, monitoring = product.watch
        days = trading_days(product.first_close, product.expiry)
        times = market.maturities(days)
        past = days[: (times <= INSTANT).sum()]
        if monitoring == "continuous" and product.first_close > today:
            raise Refusal(f"starts on {product.start}, and only a daily barrier can start later")
        hits = [day for day in past if day in known and product.is_hit_by(known[day], True)]
        if times[-1] > INSTANT and product.is_hit_by(market.spot, False):
            hits.append(today)
        if hits:
            self.hit = f"on {hits[0]}"
            return
        self.unseen = past[1:] if told is None else []
        self.watch = Watch(level, is_up, times[times > INSTANT] if monitoring == "daily" else None)


def _need(days: list[date], known: Mapping[date, float], where: str) -> None:
    if missing := [day for day in days if day not in known]:
        more = f" and {len(missing) - 1} more, up to {missing[-1]}" if len(missing) > 1 else ""
        raise Refusal(f"lacks the close of {missing[0]}{more}: add to its {where}")


def _vanilla(option: Barrier | ForwardStart, strike: float) -> Vanilla:
    return Vanilla(kind="vanilla", expiry=option.expiry, strike=strike, is_call=option.is_call)
