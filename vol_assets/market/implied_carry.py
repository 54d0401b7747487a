"""The forwards, discounts, dividends and borrow fee that a chain implies, and what casts doubt."""

from dataclasses import dataclass, fields, replace

import numpy as np

from vol_assets.arrays import Bools
from vol_assets.market import terms
from vol_assets.market.american_carry import american_carry, unresolved_series
from vol_assets.market.american_forwards import LEAST_SERIES
from vol_assets.market.carry import DatedCarry
from vol_assets.market.carry_curves import european_carry
from vol_assets.market.chain import Chain, ChainError
from vol_assets.market.cleaning import describe
from vol_assets.market.discounts import RateReadings, european_rates, market_curve
from vol_assets.market.dividends import LARGE_DIVIDEND
from vol_assets.market.forwards import find_forwards
from vol_assets.market.parity import parity_pairs
from vol_assets.market.quotes import LiveQuotes
from vol_assets.market.rates import Curve
from vol_assets.pricing.carry import Carry

# Options are funded up to a point above Treasuries, and one bill rate misses a steep curve by two.
_WRONG_RATE = 0.03


@dataclass(frozen=True)
class ImpliedCarry:
    carry: DatedCarry
    has_forward: Bools  # per series
    unresolved: Bools  # per series: it lies past a dividend that the quotes do not settle
    cum_spot: float | None  # the spot, where a dividend goes ex before the first expiry
    gives_a_spot: bool
    rates_are_implied: bool  # False where the given curve stands
    warnings: tuple[str, ...]


def imply_carry(chain: Chain, live: LiveQuotes, given: Curve, american: bool) -> ImpliedCarry:
    """Raises `ChainError` where no forward can be read."""
    pairs, rates = parity_pairs(live, given), given
    if len(pairs) and not american:
        found = european_rates(pairs)
        rates = market_curve(given, found)
        pairs = pairs.discounted(rates)
    forwards = find_forwards(live, pairs, american)
    near, quote_time = forwards.pairs, terms.time_of_quotes(chain)
    if not len(near):
        cause = "no expiry has a live call and put of one strike"
        if forwards.cum_spot is not None:
            cause = "every call that has a put is priced for exercise before a dividend"
        raise ChainError(f"{describe(chain)}: no forward can be read, since {cause}")

    has_forward, unresolved = np.zeros((2, len(live.days)), dtype=bool)
    has_forward[near.series] = True
    if american:
        solved, found = american_carry(chain, forwards, pairs, given)
        carry, rates = solved.carry, solved.rates
        unresolved[unresolved_series(solved)] = True
        if 0 < unresolved.sum() < has_forward.sum():  # they must not bend the others' carry
            kept = replace(forwards, pairs=near.take(~unresolved[near.series]))
            solved, found = american_carry(chain, kept, pairs, given)
            unresolved[unresolved_series(solved)] = True
            last = solved.maturities[-1]
            carry, rates = _with_later_dividend(solved.carry, carry, last), solved.rates
    else:
        maturities = near.maturity[near.first]
        spot = forwards.spot() or float(near.forward[0] * near.discount[0])
        carry = european_carry(maturities, near.forward, spot, rates)
    numbers = {field.name: getattr(carry, field.name) for field in fields(carry)}
    dated = DatedCarry(
        **numbers, ticker=chain.ticker, trade_date=chain.trade_date, quote_time=quote_time
    )
    longest = float(live.maturities[has_forward & ~unresolved].max(initial=near.maturity[0]))
    doubts = (
        _doubt_of_rate(dated, given, rates, found, longest),
        _doubt_of_dividends(dated, len(near.first), int(unresolved.sum())) if american else None,
    )
    return ImpliedCarry(
        carry=dated,
        has_forward=has_forward,
        unresolved=unresolved,
        cum_spot=forwards.cum_spot,
        gives_a_spot=forwards.gives_a_spot,
        rates_are_implied=rates is not given,
        warnings=tuple(doubt for doubt in doubts if doubt),
    )


def _with_later_dividend(carry: Carry, rough: Carry, last: float) -> Carry:
    """Forwards past the `last` sound expiry are still nearer the truth with the rough dividend."""
    later = np.where(rough.ex_times > last, rough.dividends, 0.0)
    if not later.any():
        return carry
    at, before = later.argmax(), carry.ex_times < last
    ex_times = np.append(carry.ex_times[before], rough.ex_times[at])
    amount = min(later[at], 0.9 * float(carry.forward(last)))
    return replace(carry, ex_times=ex_times, dividends=np.append(carry.dividends[before], amount))


def _doubt_of_rate(
    carry: DatedCarry, given: Curve, used: Curve, found: RateReadings, longest: float
) -> str | None:
    """A borrow fee slows the forwards as a lower rate would, but leaves parity's slope alone."""
    maturity = found.maturities[found.errors.argmin()] if len(found.errors) else longest
    stated, implied = float(given.rate(maturity)), float(used.rate(maturity))
    if abs(implied - stated) > _WRONG_RATE:
        return (
            f"the quotes imply a rate of {implied:.2%}, which was used in place of the given "
            f"{stated:.2%}. Check that rate: it is a fraction, so 0.09% is 0.0009"
        )
    stated, growth = float(given.rate(longest)), float(np.log(carry.growth(longest)) / longest)
    confirmed = found.errors.min(initial=np.inf) < _WRONG_RATE / 2
    if abs(growth - stated) > _WRONG_RATE and not confirmed:
        return (
            f"the forwards grow at {growth:.2%} a year against the given rate of {stated:.2%}, and "
            "the quotes are too few or too wide to confirm that rate. The gap was read as a "
            "borrow fee or a dividend yield: if it is neither, the rate and the vols are wrong"
        )
    return None


def _doubt_of_dividends(carry: DatedCarry, n_series: int, n_unresolved: int) -> str | None:
    if n_unresolved:
        return (
            f"the quotes show a large dividend, but not its size and date, so {n_unresolved} of "
            f"the {n_series} expiries were dropped"
        )
    if n_series < LEAST_SERIES:
        return (
            f"it takes {LEAST_SERIES} expiries to show a share's dividends, and the chain has "
            f"{n_series}. If one goes ex before they expire, these vols may be a point or two off"
        )
    large = np.flatnonzero(carry.dividends > LARGE_DIVIDEND * carry.spot)
    if len(large):
        return (
            f"the quotes show a dividend of {carry.dividends[large[0]]:.2f} near "
            f"{carry.ex_dates[large[0]]}. The vols of the expiries after it hang on its exact "
            "day, and may be a point off"
        )
    return None
