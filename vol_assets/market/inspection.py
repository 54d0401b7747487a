"""What a chain shows of itself when it is captured, before any rate or setting is known."""

import math
from dataclasses import dataclass

import numpy as np

from vol_assets.market.chain import Chain, ChainError
from vol_assets.market.cleaning import CleaningConfig, check_usable
from vol_assets.market.forwards import HIDDEN_DIVIDEND, Forwards, forwards_at_no_rate
from vol_assets.market.quotes import LiveQuotes, live_quotes
from vol_assets.market.terms import is_european

_LEAST_EXPIRIES = 2  # one expiry says nothing of how the variance reverts
_LEAST_QUOTES = 20  # four for each of Heston's parameters

# Options are quoted up to 15 minutes apart from the spot, in which it moves by a fifth of a day's
# standard deviation. Yesterday's spot is off by a whole one.
_SPOT_LAG = 0.35
_GROWTH_DOUBT = 0.03  # a year, from today to the first expiry
_LEAST_SPOT_GAP = 0.001
_TRADING_DAY = 1 / 252


@dataclass(frozen=True)
class Inspection:
    refusal: str | None = None  # why no rate or setting could make a mark of the chain
    implied_spot: float | None = None
    spot_is_contradicted: bool = False  # the stated spot is not the one behind the quotes
    thin: str | None = None  # why the chain is too small for a mark that can be relied on


def inspect_chain(chain: Chain) -> Inspection:
    """Judge a chain by its own contents. A refused chain is judged no further."""
    try:
        check_usable(chain)
    except ChainError as error:
        return Inspection(refusal=str(error))
    american = not is_european(chain.ticker)
    live = live_quotes(chain, CleaningConfig())
    forwards = forwards_at_no_rate(live, american)
    spot, contradicted = forwards.spot(), False
    if spot is not None and chain.spot is not None:
        low, high = _possible_spots(spot, forwards, american)
        contradicted = not low <= chain.spot <= high
    return Inspection(None, spot, contradicted, _why_thin(live, forwards))


def _possible_spots(spot: float, forwards: Forwards, american: bool) -> tuple[float, float]:
    pairs = forwards.pairs
    if not len(pairs):
        return 0.0, math.inf
    maturity, deviation = pairs.maturity[0], pairs.deviation[0]
    daily_move = np.median(
        (pairs.deviation * np.sqrt(_TRADING_DAY / pairs.maturity[pairs.first]))[:3]
    )
    doubt = 0.5 * pairs.half_spread[: pairs.bounds[1]].min() + _GROWTH_DOUBT * maturity * spot
    room = max(math.hypot(_SPOT_LAG * daily_move, doubt), _LEAST_SPOT_GAP * spot)
    return spot - room, spot + room + american * HIDDEN_DIVIDEND * deviation


def _why_thin(live: LiveQuotes, forwards: Forwards) -> str | None:
    pairs, forward = forwards.pairs, np.full(len(live.days), np.nan)
    forward[pairs.series[pairs.first]] = pairs.forward
    usable = live.in_range & ~np.isnan(forward)
    out_of_the_money = live.is_call == (live.strike >= forward[live.series])
    n_expiries = len(np.unique(np.ceil(live.days[usable])))
    n_quotes = np.count_nonzero(out_of_the_money & usable[live.series])
    if n_expiries >= _LEAST_EXPIRIES and n_quotes >= _LEAST_QUOTES:
        return None
    return (
        f"it has {n_quotes} out-of-the-money quotes on {n_expiries} usable "
        f"{'expiry' if n_expiries == 1 else 'expiries'}, and a whole chain has at least "
        f"{_LEAST_QUOTES} on {_LEAST_EXPIRIES}"
    )
