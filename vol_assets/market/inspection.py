"""What a chain shows of itself when it is captured, before any rate or setting is known."""

from dataclasses import dataclass

import numpy as np

from vol_assets.carry.pairs import HIDDEN_DIVIDEND, SPOT_LAG, Consensus
from vol_assets.market.chain import Chain, ChainError
from vol_assets.market.cleaning import CleaningConfig, check_usable
from vol_assets.market.forwards import near_spot
from vol_assets.market.quotes import LiveQuotes, live_quotes
from vol_assets.market.terms import is_european

_LEAST_EXPIRIES = 2  # one expiry says nothing of how the variance reverts
_LEAST_QUOTES = 20  # four for each of Heston's parameters

_GROWTH_DOUBT = 0.03  # a year, from today to the first expiry
_LEAST_SPOT_GAP = 0.001


@dataclass(frozen=True)
class Inspection:
    refusal: str | None = None  # why no rate or setting could make a mark of the chain
    implied_spot: float | None = None
    spot_is_contradicted: bool = False  # the stated spot is not the one behind the quotes
    thin: str | None = None  # why the chain is too small for a mark that can be relied on


def inspect_chain(chain: Chain) -> Inspection:
    """Judge a chain by its own contents. A refused chain is judged no further."""
    try:
        rows = check_usable(chain)
    except ChainError as error:
        return Inspection(refusal=str(error))
    live = live_quotes(chain, rows, CleaningConfig())
    spot, consensus = near_spot(chain, live)
    contradicted = False
    if spot and consensus and chain.spot is not None:
        low, high = _possible_gaps(consensus, not is_european(chain.ticker))
        contradicted = not low <= chain.spot / spot - 1 <= high
    return Inspection(None, spot, contradicted, _why_thin(live))


def _possible_gaps(consensus: Consensus, american: bool) -> tuple[float, float]:
    """How far a stated spot may lie below and above the implied one, as shares of it."""
    pairs, maturity = consensus.pairs, consensus.pairs.maturities[0]
    doubt = 0.5 * pairs.half_spread[: pairs.bounds[1]].min() / consensus.spot
    doubt += _GROWTH_DOUBT * maturity
    room = max(np.hypot(SPOT_LAG * consensus.daily_move, doubt), _LEAST_SPOT_GAP)
    return -room, room + american * HIDDEN_DIVIDEND * consensus.vol[0] * np.sqrt(maturity)


def _why_thin(live: LiveQuotes) -> str | None:
    """An expiry is usable if it has a call and a put of one strike, both with bids."""
    put, call = live.legs
    paired = live.series[put[(live.bid[put] > 0) & (live.bid[call] > 0)]]
    usable = live.in_range & (np.bincount(paired, minlength=len(live.days)) > 0)
    out_of_the_money = live.bid > 0
    out_of_the_money[np.where(live.ask[put] < live.ask[call], call, put)] = False
    n_expiries = len(np.unique(np.ceil(live.days[usable])))
    n_quotes = np.count_nonzero(out_of_the_money & usable[live.series])
    if n_expiries >= _LEAST_EXPIRIES and n_quotes >= _LEAST_QUOTES:
        return None
    return (
        f"it has {n_quotes} out-of-the-money quotes on {n_expiries} usable "
        f"{'expiry' if n_expiries == 1 else 'expiries'}, and a whole chain has at least "
        f"{_LEAST_QUOTES} on {_LEAST_EXPIRIES}"
    )
