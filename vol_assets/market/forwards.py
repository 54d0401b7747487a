"""A chain's forwards and spot: what is known of them, and what its quotes make of that."""

from dataclasses import fields, replace
from datetime import date

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats
from vol_assets.carry.dividends import (
    LARGE_YIELD,
    NO_DIVIDENDS,
    YEAR,
    Clock,
    Dividends,
    expected_dividends,
    on_quarterly_expiries,
)
from vol_assets.carry.implied import ImpliedCarry, at_stated_spot, imply_carry
from vol_assets.carry.model import HORIZON, Known
from vol_assets.carry.pairs import Consensus, Pairs, find_consensus
from vol_assets.market import terms
from vol_assets.market.calendar import business_days
from vol_assets.market.carry import DatedCarry
from vol_assets.market.chain import Chain, ChainError, NoRateError, Rows
from vol_assets.market.cleaning import CleaningConfig, describe
from vol_assets.market.quotes import LiveQuotes, live_quotes
from vol_assets.market.rates import Curve
from vol_assets.market.symbols import bare_ticker, parse_root, underlying

_GUESSED_RATE = Curve.of(0.03)
_PINNED_RATE = 0.01  # the largest standard error of a rate that stands in for a given one
# Options are funded up to a point above Treasuries, and one bill rate misses a steep curve by two.
_WRONG_RATE = 0.03
_ONE_BID_TRUST = 0.5
_WRONG_SPOT = 0.03
_PINNED_SPOT = 0.05  # the largest standard error of a spot that stands in for a stated one
_MOST_DISSENT = 1 / 3  # of the votes: past this, the stale quotes may have won
_LEAST_EXPIRIES = 3  # with fewer forwards, a dividend, a fee and a wrong rate all look alike

# The furthest first expiry that gives a spot, alone and with later ones to show the growth.
_SPOT_DAYS_ALONE = 40
_SPOT_DAYS = 100
_SPOT_EXPIRIES = 6  # the spot alone is read from this many

History = dict[date, float]  # a ticker's ex-dates in order, and what is paid on each


def read_carry(
    chain: Chain,
    live: LiveQuotes,
    given: Curve | None,
    american: bool,
    paid: History | None,
) -> ImpliedCarry:
    """Raises `ChainError` where no forward can be read, or no rate where none is given."""
    known, longest = _known(chain, given, american), float(live.maturity.max())
    consensus = find_consensus(pairs := _pairs(live), known.rate, known.stated_spot, american)
    if consensus is None:
        raise ChainError(
            f"{describe(chain)}: no forward can be read, since no expiry has a live call and put "
            "of one strike"
        )
    spot = consensus.spot
    if american:
        known = replace(known, dividends=_expected(chain, known.clock, paid, spot, longest))
    if (largest := known.dividends.amount.max(initial=0.0)) >= spot:
        raise ChainError(
            f"{describe(chain)}: a dividend of {largest:g} is due, and the share costs {spot:g}: "
            "give dividends in dollars for one of today's shares"
        )
    implied = imply_carry(pairs, consensus, known)
    if given is None and not implied.rate_error() < _PINNED_RATE:
        raise NoRateError(
            f"{describe(chain)}: no rate is given, and the quotes are too few, too wide or too "
            "near their expiry to show one"
        )
    if not len(implied.maturities) and (len(implied.contradicted) or not known.stated_spot):
        raise ChainError(f"{describe(chain)}: {_contradiction(implied)}")
    if implied.spot_error > _PINNED_SPOT:
        raise ChainError(
            f"{describe(chain)}: it states no spot, and its quotes are too few or too wide to show "
            "one: add the share's price as a column named spot"
        )
    return implied


def dated_carry(chain: Chain, implied: ImpliedCarry) -> DatedCarry:
    carry = at_stated_spot(implied, _stated_spot(chain))
    numbers = {field.name: getattr(carry, field.name) for field in fields(carry)}
    return DatedCarry(
        **numbers,
        ticker=chain.ticker,
        trade_date=chain.trade_date,
        quote_time=terms.time_of_quotes(chain),
        dividend_sources=implied.dividend_sources,
    )


def implied_spot(chain: Chain) -> float | None:
    """The spot that a chain's quotes imply. None where no near expiry has a call and a put."""
    return near_spot(chain, live_quotes(chain, Rows.of(chain), CleaningConfig()))[0]


def near_spot(chain: Chain, live: LiveQuotes) -> tuple[float | None, Consensus | None]:
    """The spot from the first few expiries, whose forwards the rate hardly moves."""
    american = not terms.is_european(chain.ticker)
    known, pairs = _known(chain, None, american), _pairs(live)
    pairs = pairs.take(np.flatnonzero(pairs.expiry < _SPOT_EXPIRIES))
    consensus = find_consensus(pairs, known.rate, known.stated_spot, american)
    if consensus is None or not gives_a_spot(consensus.pairs.maturities):
        return None, None
    return consensus.near_spot(american, known.stated_spot), consensus


def gives_a_spot(maturities: Floats) -> bool:
    limit = _SPOT_DAYS if len(maturities) > 1 else _SPOT_DAYS_ALONE
    return bool(maturities.min(initial=np.inf) * YEAR <= limit)


def _stated_spot(chain: Chain) -> float | None:
    return chain.spot if chain.spot and 0 < chain.spot < np.inf else None


def _known(chain: Chain, given: Curve | None, american: bool) -> Known:
    to_close = terms.days_to_close(chain.trade_date, terms.time_of_quotes(chain))
    return Known(
        clock=Clock(chain.trade_date, to_close, business_days()),
        american=american,
        stated_spot=_stated_spot(chain),
        rate=(given or _GUESSED_RATE).rate,
        rate_tenors=(given or _GUESSED_RATE).tenors,
        rate_is_a_guess=given is None,
        dividends=NO_DIVIDENDS,
    )


def _pairs(live: LiveQuotes) -> Pairs:
    """A leg with no bid counts as an interval from zero, but one leg must have a bid."""
    put, call = live.legs
    bid = (live.bid[put] > 0) | (live.bid[call] > 0)
    put, call, spread, mid = put[bid], call[bid], live.ask - live.bid, live.mid
    strike, trust = live.strike[put], np.sqrt(live.trust[put] * live.trust[call])
    trust *= np.where((live.bid[put] > 0) & (live.bid[call] > 0), 1.0, _ONE_BID_TRUST)
    half_spread = 0.5 * (spread[put] + spread[call]) + 1e-5 * strike
    return Pairs(live.maturity[put], strike, mid[call], mid[put], half_spread, trust)


def _expected(
    chain: Chain, clock: Clock, paid: History | None, spot: float, longest: float
) -> Dividends:
    """The dividends that are stated or projected, or else those of a fund with known days."""
    horizon, expected = int((longest + HORIZON) * YEAR), NO_DIVIDENDS
    if paid is not None:
        dates, amounts = np.array(list(paid), "datetime64[D]"), np.array(list(paid.values()))
        expected = expected_dividends(clock, dates, amounts, spot, horizon)
    if len(expected) or chain.ticker not in terms.EX_ON_EXPIRY:
        return expected
    usual = on_quarterly_expiries(clock, spot, horizon)
    return usual if clock.ex_times(usual.days[:1]) < longest else NO_DIVIDENDS


def dividend_history(chain: Chain, dividends: pd.DataFrame) -> History:
    if not isinstance(dividends, pd.DataFrame) or not {"ex_date", "amount"} <= {*dividends}:
        raise ChainError("dividends must be a data frame with the columns ex_date and amount")
    if "ticker" in dividends:
        roots = {name: parse_root(str(name)) for name in dividends["ticker"].unique()}
        ticker = bare_ticker(chain.ticker)
        own = [name for name, root in roots.items() if root and underlying(root) == ticker]
        dividends = dividends[dividends["ticker"].isin(own)]
    written, amounts = dividends["ex_date"], pd.to_numeric(dividends["amount"], errors="coerce")
    if not pd.api.types.is_datetime64_dtype(written):  # the date as written, in any time zone
        written = pd.to_datetime(written.astype(str).str[:10], format="ISO8601", errors="coerce")
    dates, paid = written.to_numpy("datetime64[D]"), amounts.to_numpy(float, na_value=np.nan)
    if (faulty := np.isnat(dates) | ~np.isfinite(paid) | (paid < 0)).any():
        ex_date, amount = dividends[["ex_date", "amount"]].iloc[faulty.argmax()]
        raise ChainError(
            f"a dividend of {chain.ticker} has the ex_date {ex_date} and the amount {amount}: "
            "give a date such as 2026-09-18, and dollars for one share"
        )
    # A repeated row is one dividend. Two amounts on one day are a regular and a special one.
    history: History = {}
    for day, each in sorted({*zip(dates[paid > 0].tolist(), paid[paid > 0].tolist(), strict=True)}):
        history[day] = history.get(day, 0.0) + each
    return history


def doubts(
    chain: Chain, implied: ImpliedCarry, carry: DatedCarry, given: Curve | None, american: bool
) -> tuple[str, ...]:
    """What a user should know of this carry, as sentences."""
    found = [_doubt_of_rate(implied, given), _doubt_of_spot(implied)]
    if not len(implied.maturities):
        found = ["no call and put of one strike confirm a forward, so the stated spot was used"]
    elif chain.spot and abs(chain.spot / carry.spot - 1) > _WRONG_SPOT:
        found.append(
            f"the quotes imply a spot of {carry.spot:.2f}, which was used in place of the stated "
            f"{chain.spot:.2f}"
        )
    if len(implied.contradicted):
        found.append(_contradiction(implied))
    if american:
        found.append(_doubt_of_dividends(carry, len(implied.maturities)))
    return tuple(doubt for doubt in found if doubt)


def _contradiction(implied: ImpliedCarry) -> str:
    count = len(implied.contradicted) if len(implied.maturities) else "all"
    return (
        f"the calls and puts of {count} of the expiries fit no forward, so those were dropped. "
        "Their quotes are stale, or a large dividend goes ex before them: if so, give it"
    )


def _doubt_of_spot(implied: ImpliedCarry) -> str | None:
    if implied.dissent > _MOST_DISSENT:
        doubt = f"{implied.dissent:.0%} of them are quoted on another, and either side may be stale"
    elif 2 * implied.spot_error > _WRONG_SPOT:
        doubt = f"they are so few or wide that it may be {2 * implied.spot_error:.0%} off"
    else:
        return None
    return (
        f"no spot is stated, and the quotes imply {implied.carry.spot:.2f}, but {doubt}. The vols "
        "hang on it: add the share's price as a column named spot"
    )


def _doubt_of_rate(implied: ImpliedCarry, given: Curve | None) -> str | None:
    """A borrow fee slows the forwards as a lower rate would, but leaves parity's slope alone."""
    carry, longest = implied.carry, implied.maturities.max(initial=1 / YEAR)
    rate, growth = np.log([1 / carry.discount(longest), carry.growth(longest)]) / longest
    if given is None:
        return f"no rate was given, so the {rate:.2%} that the quotes imply was used"
    stated = float(given.rate(longest))
    if abs(rate - stated) > _WRONG_RATE:
        return (
            f"the quotes imply a rate of {rate:.2%}, which was used in place of the given "
            f"{stated:.2%}. Check that rate: it is a fraction, so 0.09% is 0.0009"
        )
    unexplained = abs(growth - stated) - _WRONG_RATE
    if unexplained * longest > 0.001 and implied.rate_error() > _WRONG_RATE / 2:
        return (
            f"the forwards grow at {growth:.2%} a year against the given rate of {stated:.2%}, and "
            "the quotes are too few or too wide to confirm that rate. The gap was read as a "
            "borrow fee or a dividend yield: if it is neither, the rate and the vols are wrong"
        )
    return None


def _doubt_of_dividends(carry: DatedCarry, n_expiries: int) -> str | None:
    implied = np.array([source == "implied" for source in carry.dividend_sources], dtype=bool)
    if len(large := np.flatnonzero(implied & (carry.dividends > LARGE_YIELD * carry.spot))):
        return (
            f"the quotes show a dividend of {carry.dividends[large[0]]:.2f} near "
            f"{carry.ex_dates[large[0]]}. The vols of the expiries after it hang on its exact "
            "day, and may be a point off: give the share's dividends"
        )
    if n_expiries < _LEAST_EXPIRIES and implied.all():
        return (
            f"it takes {_LEAST_EXPIRIES} expiries to show a share's dividends, and the chain has "
            f"{n_expiries}. If one goes ex before they expire, these vols may be a point or two off"
        )
    return None
