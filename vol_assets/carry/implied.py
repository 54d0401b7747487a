"""The carry that a chain's pairs imply, and which expiries contradict it."""

from dataclasses import dataclass, replace

import numpy as np

from vol_assets.arrays import Bools, Floats
from vol_assets.carry.dividends import LARGE_YIELD
from vol_assets.carry.fit import CarryFit
from vol_assets.carry.model import HORIZON, CarryModel, Known, is_large
from vol_assets.carry.pairs import Consensus
from vol_assets.carry.search import with_dividends
from vol_assets.pricing.carry import Carry

_LEAST_YIELD = 2e-5  # a dividend that the quotes have cut to less is not listed

_PRICE_TOLERANCE = 0.01  # in standard deviations of the share's price: 2.5% of the vol
_LARGE_FALL = 0.25  # likewise
_LEAST_FAILURES = 4.0  # in pairs: fewer may be stale by themselves


@dataclass(frozen=True)
class ImpliedCarry:
    carry: Carry
    dividend_sources: tuple[str, ...]
    maturities: Floats  # of the expiries whose pairs agree with the carry
    contradicted: Floats  # the maturities of those whose pairs deny it
    implied_spot: float  # the carry keeps the stated spot, unless this is clearly another
    rate_is_given: bool
    rate_error: float  # of the rate that the quotes show by themselves


def imply_carry(consensus: Consensus, known: Known) -> ImpliedCarry:
    fit = CarryFit(CarryModel(known, consensus))
    fit = (with_dividends(fit) if known.american else fit).finish()
    rate_error = fit.rate_error()
    rate_is_given = not known.rate_is_a_guess and fit.keep_given_rate()
    agrees, contradicts = _judge_expiries(fit)
    carry = _past_the_horizon(fit.carry(~contradicts if not contradicts.all() else np.s_[:]), fit)
    implied_spot, carry = carry.spot, _at_stated_spot(carry, fit, agrees)
    listed = _worth_listing(fit)
    return ImpliedCarry(
        carry=replace(carry, ex_times=carry.ex_times[listed], dividends=carry.dividends[listed]),
        dividend_sources=tuple(fit.dividends.source[listed].tolist()),
        maturities=fit.model.maturities[agrees],
        contradicted=fit.model.maturities[contradicts],
        rate_is_given=rate_is_given,
        implied_spot=implied_spot,
        rate_error=rate_error,
    )


def stated_carry(known: Known, spot: float, longest: float) -> ImpliedCarry:
    """The carry of what is known, for a chain that has no pair to correct it."""
    times = np.unique([0.0, *known.rate_tenors, longest + HORIZON, longest + HORIZON + 1])
    log_growth, dividends = known.rate(times) * times, known.dividends
    paid = known.clock.ex_times(dividends.days), dividends.amount
    carry = Carry(
        spot, times, -log_growth, log_growth, 0 * times, times, *paid, is_large(dividends, spot)
    )
    none = np.empty(0)
    return ImpliedCarry(carry, tuple(dividends.source.tolist()), none, none, spot, True, np.inf)


def _judge_expiries(fit: CarryFit) -> tuple[Bools, Bools]:
    """Per expiry: whether some pair confirms its forward, and whether its pairs deny the carry.

    They deny it if they need a forward far off the curve, as quotes of an earlier day do, or if no
    forward prices them. After a large fall that nobody declared, the vols hang on its size and day.
    If it fails to price one expiry's pairs, the later ones pass only by chance.
    """
    pairs, weight = fit.pairs, fit.pairs.trust * (np.abs(fit.z) < 2)
    priced = np.abs(fit.misses) < pairs.half_spread + _PRICE_TOLERANCE * fit.deviation
    passes, failures = pairs.total(weight * priced), pairs.total(weight * ~priced)
    contradicts = (failures > np.maximum(3 * passes, _LEAST_FAILURES)) | fit.model.is_stale(
        fit.theta
    )
    if fit.model.known.american:
        exposed = _undeclared_falls(fit) > _LARGE_FALL * fit.vols * np.sqrt(pairs.maturities)
        unresolved = exposed & (failures > np.maximum(0.5 * passes, 0.5 * _LEAST_FAILURES))
        contradicts |= np.logical_or.accumulate(unresolved)
    return (pairs.total(priced) > 0) & ~contradicts, contradicts


def _worth_listing(fit: CarryFit) -> Bools:
    """Not a dividend that the quotes cut to nothing, nor the repeats of one large implied one."""
    carry, implied = fit.carry(), fit.dividends.source == "implied"
    unseen = implied & (carry.ex_times > fit.model.maturities[-1])
    seen_once = np.count_nonzero(implied & ~unseen) == 1
    repeat = unseen & seen_once & (carry.dividends > LARGE_YIELD * carry.spot)
    return (carry.dividends > _LEAST_YIELD * carry.spot) & ~repeat


def _undeclared_falls(fit: CarryFit) -> Floats:
    """Per expiry, the yield of the large implied dividends before it, and of lumps in the fee."""
    carry, model = fit.carry(), fit.model
    yields = (fit.dividends.source == "implied") * carry.dividends / carry.spot
    changes, scales = fit.theta[model.fees][1:], fit.scales[model.fees][1:]
    lumps = changes * (changes > 2 * scales) * np.diff(model.tenors)
    times = np.append(carry.ex_times, model.tenors[:-1])
    return (times < model.maturities[:, None]) @ np.append(yields * (yields > LARGE_YIELD), lumps)


def _at_stated_spot(carry: Carry, fit: CarryFit, agrees: Bools) -> Carry:
    """The same forwards from the stated spot, if the first expiries' spreads have room for it."""
    stated, pairs = fit.model.known.stated_spot, fit.pairs
    room = pairs.median(pairs.half_spread, pairs.trust / pairs.half_spread)[agrees][:2]
    if not stated or abs(stated - carry.spot) > room.min(initial=np.inf):
        return carry
    moved = replace(carry, spot=stated)
    shift = np.log(carry.forward(carry.times) / moved.forward(carry.times))
    shift *= np.minimum(carry.times / pairs.maturities[0], 1.0) * agrees.any()
    return replace(moved, basis=carry.basis + shift) if np.isfinite(shift).all() else carry


def _past_the_horizon(carry: Carry, fit: CarryFit) -> Carry:
    """After the last dividend that is listed, the regular ones go on as a continuous yield."""
    regular = np.flatnonzero((fit.dividends.shared_doubt > 0) & _worth_listing(fit))
    if len(regular) < 2:
        return carry
    times = carry.ex_times[regular]
    period = (times[-1] - times[0]) / (len(regular) - 1)
    pace = carry.dividends[regular].mean() / (period * carry.spot)
    later = np.maximum(carry.times - fit.model.maturities[-1] - HORIZON, 0.0)
    return replace(carry, log_growth=carry.log_growth - pace * later)
