"""The carry that a chain's pairs imply, and which expiries contradict it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from vol_assets.arrays import Bools, Floats
from vol_assets.carry.dividends import LARGE_YIELD
from vol_assets.carry.fit import CarryFit, Evidence
from vol_assets.carry.model import HORIZON, CarryModel, Known
from vol_assets.carry.pairs import Consensus, Pairs, find_consensus
from vol_assets.carry.search import with_dividends
from vol_assets.pricing.carry import Carry

_LEAST_YIELD = 2e-5  # a dividend that the quotes have cut to less is not listed

_PRICE_TOLERANCE = 0.01  # in standard deviations of the share's price: 2.5% of the vol
_LARGE_FALL = 0.25  # in standard deviations: the vols after a larger one hang on its day
_LARGEST_IMPLIED, _HIGHEST_YIELD = 0.1, 0.15  # dividends past the two together must be declared
_FURTHEST_SPOT = 0.08  # a stated spot is never kept further from the implied one
# In fresh pairs. Fewer failures may be stale by themselves, as may any number beside a few passes.
_LEAST_FAILURES, _LEAST_PASSES = 4.0, 1.5


@dataclass(frozen=True)
class ImpliedCarry:
    carry: Carry  # from the implied spot
    dividend_sources: tuple[str, ...]
    maturities: Floats  # of the expiries whose pairs agree with the carry
    contradicted: Floats  # the maturities of those whose pairs deny it
    rate_is_given: bool
    rate_error: Callable[[], float]  # of the rate that the quotes show by themselves
    # Where no spot is stated: the standard error of the implied one, and the share of the pairs'
    # votes against it.
    spot_error: float
    dissent: float
    evidence: Evidence


def imply_carry(pairs: Pairs, consensus: Consensus, known: Known) -> ImpliedCarry:
    """Fit the carry, and again without any expiries that deny it, so that they bend no others."""
    fit, maturities = _fit(consensus, known), consensus.pairs.maturities
    agrees, contradicts = _judge_expiries(fit)
    contradicted = maturities[contradicts]
    if contradicts.any() and not contradicts.all():
        others = pairs.take(~np.isin(pairs.maturity, contradicted))
        # They have also had a say in which pairs were chosen, and in where the fit started.
        rest = find_consensus(others, known.rate, known.stated_spot, known.american) or consensus
        fit, maturities = _fit(rest, known), rest.pairs.maturities
        agrees, contradicts = _judge_expiries(fit)
        contradicted = np.union1d(contradicted, maturities[contradicts])
    rate_is_given = not known.rate_is_a_guess and fit.keep_given_rate()
    carry, sources = _listed(fit)
    return ImpliedCarry(
        carry=carry,
        dividend_sources=sources,
        maturities=maturities[agrees],
        contradicted=contradicted,
        rate_is_given=rate_is_given,
        rate_error=fit.rate_error,
        spot_error=0.0 if known.stated_spot else fit.spot_error(),
        dissent=0.0 if known.stated_spot else consensus.ballots.share_against(carry),
        evidence=fit.evidence(carry),
    )


def _fit(consensus: Consensus, known: Known) -> CarryFit:
    fit = CarryFit(CarryModel(known, consensus))
    return (with_dividends(fit) if known.american else fit).finish()


def _judge_expiries(fit: CarryFit) -> tuple[Bools, Bools]:
    """Per expiry: whether some pair confirms its forward, and whether its pairs deny the carry.

    They deny it if they need a forward far off the curve, as quotes of an earlier day do, or if no
    forward prices them. After a large fall that nobody declared, the vols hang on its size and day.
    If it fails to price one expiry's pairs, the later ones pass only by chance.
    """
    pairs, weight = fit.pairs, fit.pairs.trust * (np.abs(fit.z) < 2)
    priced = np.abs(fit.misses) < pairs.half_spread + _PRICE_TOLERANCE * fit.deviation
    passes, failures = pairs.total(weight * priced), pairs.total(weight * ~priced)
    contradicts = (failures > _LEAST_FAILURES) & (passes < _LEAST_PASSES)
    contradicts |= fit.model.is_stale(fit.theta)
    if fit.model.known.american:
        of_dividends, of_fee = _undeclared_falls(fit)
        exposed = of_dividends + of_fee > _LARGE_FALL * fit.vols * np.sqrt(pairs.maturities)
        unresolved = exposed & (failures > np.maximum(0.5 * passes, 0.5 * _LEAST_FAILURES))
        unresolved |= of_dividends > _LARGEST_IMPLIED + _HIGHEST_YIELD * pairs.maturities
        contradicts |= np.logical_or.accumulate(unresolved)
    return (pairs.total(priced) > 0) & ~contradicts, contradicts


def _undeclared_falls(fit: CarryFit) -> tuple[Floats, Floats]:
    """Per expiry, the yield of the large implied dividends before it, and of lumps in the fee."""
    carry, model = fit.carry(), fit.model
    yields = (fit.dividends.source == "implied") * carry.dividends / carry.spot
    changes, scales = fit.theta[model.fees][1:], fit.scales[model.fees][1:]
    lumps = changes * (changes > 2 * scales) * np.diff(model.tenors)
    lumps[0] += fit.theta[model.fees.start] * model.tenors[1]
    maturities = model.maturities[:, None]
    of_dividends = (carry.ex_times < maturities) @ (yields * (yields > LARGE_YIELD))
    return of_dividends, (model.tenors[:-1] < maturities) @ lumps


def _listed(fit: CarryFit) -> tuple[Carry, tuple[str, ...]]:
    """The carry with the dividends that are worth listing, and their sources.

    Those that the quotes cut to nothing are not, nor the repeats of one large implied dividend.
    After the last that is listed, the regular ones go on as a continuous yield.
    """
    carry, dividends, last = fit.carry(), fit.dividends, fit.model.maturities[-1]
    yields, implied = carry.dividends / carry.spot, dividends.source == "implied"
    unseen = implied & (carry.ex_times > last)
    repeat = unseen & (yields > LARGE_YIELD) & (np.count_nonzero(implied & ~unseen) == 1)
    listed = (yields > _LEAST_YIELD) & ~repeat
    pace = yields @ (listed & (dividends.shared_doubt > 0) & (carry.ex_times > last)) / HORIZON
    pace = min(pace, _HIGHEST_YIELD)
    log_growth = carry.log_growth - pace * np.maximum(carry.times - last - HORIZON, 0.0)
    times, amounts = carry.ex_times[listed], carry.dividends[listed]
    carry = replace(carry, log_growth=log_growth, ex_times=times, dividends=amounts)
    return carry, tuple(dividends.source[listed].tolist())


def at_stated_spot(implied: ImpliedCarry, stated: float | None) -> Carry:
    """The same forwards from the stated spot, if the first expiries' spreads have room for it."""
    carry, pairs = implied.carry, implied.evidence.pairs
    room = pairs.median(pairs.half_spread, pairs.trust / pairs.half_spread)[:2].min()
    if not stated or abs(stated - carry.spot) > min(room, _FURTHEST_SPOT * carry.spot):
        return carry
    moved, quoted = replace(carry, spot=stated), carry.times.clip(max=pairs.maturities[-1])
    shift = np.log(carry.forward(quoted) / moved.forward(quoted))
    return replace(moved, basis=carry.basis + shift * np.minimum(quoted / pairs.maturities[0], 1.0))
