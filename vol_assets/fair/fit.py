"""Fit the fair surface to a day's clean quotes."""

import numpy as np
import pandas as pd

from vol_assets.arrays import Bools, Floats, run_bounds, run_labels
from vol_assets.fair import arbitrage, smoothing, spline
from vol_assets.fair.distribution import Distribution
from vol_assets.fair.surface import FairSurface
from vol_assets.market.chain import ChainError
from vol_assets.market.surface import Surface
from vol_assets.market.tables import Columns
from vol_assets.pricing.black import invert, otm_prices

_BASIS_POINT = 1e-4
_LEAST_HALF_SPREAD = 0.5 * _BASIS_POINT  # in vol: a locked quote is widened to this
_LEAST_SHARE_OF_USUAL = 0.1  # a spread is widened to this share of its expiry's usual spread
_FURTHEST = spline.EDGE - 0.3  # in Black's d₂: a price further out is far less than any tick
_LARGEST_TOTAL_VOL = 3.7  # past this, nearly all of the forward would lie in the right tail
_LOPSIDED = 0.2  # a bid under this share of its ask
_MOST_FITS = 4
_APART = 1e6  # in ln(strike / forward) for each year: on one axis, no two expiries then meet
_MISS = 1.03  # a vol this factor outside a quote misses it
_LEAST_OBJECTION = 1.0  # in trusted quotes at the money: fewer may be stale by themselves
# Only a surface that keeps this near the mids, and this share inside, is the same from any start.
_CLOSE_BP, _MOSTLY_INSIDE = 2.5, 0.99


def fit_fair_surface(surface: Surface, *, start: FairSurface | None = None) -> FairSurface:
    """The smooth surface, free of arbitrage, that lies inside the bid and ask wherever it can.

    `start` is the fair surface of the tick before. It only saves time, and is ignored after a jump,
    on a new day or for another ticker.
    """
    if not isinstance(surface, Surface):
        raise TypeError(f"give the result of build_surface, not a {type(surface).__name__}")
    if not isinstance(start, FairSurface | None):
        raise TypeError(f"start must be an earlier FairSurface, not a {type(start).__name__}")
    day = surface.ticker, surface.trade_date
    if start and (start.ticker, start.trade_date) == day and _is_close(start):
        fair = _fair_surface(surface, start.distribution)
        if _is_close(fair):
            return fair
    return _fair_surface(surface, None)


def _is_close(fair: FairSurface) -> bool:
    return fair.rmse_bp < _CLOSE_BP and fair.inside_spread >= _MOSTLY_INSIDE and not fair.unfitted


def _fair_surface(surface: Surface, start: Distribution | None) -> FairSurface:
    fitted = "intervals" if surface.columns_of("intervals") else "all_quotes"
    intervals = _columns(surface.columns_of(fitted))
    if (intervals[1, 1:] < intervals[1, :-1]).any():
        intervals = intervals.take(intervals[1].argsort(kind="stable"), axis=1)
    distribution, vol, unfitted = _fit_what_agrees(intervals, start)
    k, t, bid, mid, _, _ = intervals
    points = _APART * t + k

    def score_of(table: str) -> tuple[Floats, Bools]:
        """The quotes are among the intervals, whose vols are known. A thin chain has none."""
        quotes = surface.columns_of(table)
        wanted = _APART * quotes["maturity"] + quotes["log_moneyness"]
        if not len(wanted):
            return _compare(vol[~np.isnan(mid)], intervals[:, ~np.isnan(mid)])
        at = np.minimum(points.searchsorted(wanted), len(k) - 1)
        if not (points[at] == wanted).all():
            return score(distribution, quotes)
        # The interval may be that of the other leg at this strike, so only its vol is taken.
        return _compare(vol[at], _columns(quotes))

    error, inside = score_of("quotes")
    return FairSurface(
        ticker=surface.ticker,
        trade_date=surface.trade_date,
        american=surface.american,
        rmse_bp=float(np.sqrt(np.mean(error**2)) / _BASIS_POINT),
        inside_spread=float(inside.mean()),
        inside_spread_all=float(score_of("all_quotes")[1].mean()),
        n_quotes=int(np.count_nonzero(~np.isnan(bid))),
        carry=surface.carry,
        distribution=distribution,
        unfitted=unfitted,
        quotes=vars(surface)[fitted],
    )


def fit_distribution(quotes: pd.DataFrame) -> Distribution:
    """Fit a frame with the columns maturity, log_moneyness, bid_vol, implied_vol and ask_vol.

    A quote with no implied_vol only sets bounds. A column weight is optional.
    """
    return _fit(_columns(quotes.sort_values("maturity", kind="stable")), None)[0]


def _fit(columns: Floats, start: Distribution | None) -> tuple[Distribution, Floats]:
    """The distribution, and its price for most of the quotes. The others have NaN."""
    k, t, _, mid, ask, _ = columns
    total_vol = np.fmin(mid, ask) * np.sqrt(t)
    in_reach = np.abs(smoothing.normal_score(k, total_vol)) < _FURTHEST
    in_reach &= total_vol < _LARGEST_TOTAL_VOL
    bounds = run_bounds(t)
    has_smile = np.logical_or.reduceat(in_reach & ~np.isnan(mid), bounds[:-1])  # bounds give none
    in_reach &= has_smile[run_labels(bounds)]
    if not in_reach.any():
        raise ChainError("every quote is too far from the forward, or too high in vol, to fit")
    k, t, bid, mid, ask, weight = columns.compress(in_reach, axis=1)
    bounds, centred = run_bounds(t), ~np.isnan(mid)
    spread = np.log(np.where(centred, np.fmin(ask - bid, mid), 1.0))
    sums, counts = np.add.reduceat([spread, centred], bounds[:-1], axis=1)
    least = (0.5 * _LEAST_SHARE_OF_USUAL * np.exp(sums / counts))[run_labels(bounds)]
    centre = np.where(centred, mid, 0.5 * (bid + ask))
    ask = np.where(np.isnan(ask), 2 * mid, ask)  # an ask above what any vol gives
    vols = np.maximum(np.minimum(bid, centre - least), 0.0), np.maximum(ask, centre + least)
    low, high = (otm_prices(k, vol * np.sqrt(t)) for vol in vols)
    # The mid of a quote whose bid is a small part of its ask says little.
    centring = np.where(np.isnan(mid), 0.0, np.minimum(low / (_LOPSIDED * high), 1.0) ** 2)
    quoted = (low + high) / 2, (high - low) / 2
    targets = smoothing.PriceTargets(bounds, k, *quoted, total_vol[in_reach], weight, centring)
    maturities = t[bounds[:-1]]
    fit = smoothing.smooth(targets, maturities, start.coefficients if start else None)
    coefficients, prices = arbitrage.enforce(fit), np.full(len(in_reach), np.nan)
    prices[in_reach] = fit.prices(coefficients)
    return Distribution(maturities, coefficients), prices


def _fit_what_agrees(
    intervals: Floats, start: Distribution | None
) -> tuple[Distribution, Floats, tuple[float, ...]]:
    """The distribution, its vol at each interval, and the maturities that it could not fit.

    Those are the expiries where it is well outside most of the quotes near the money. The worst
    may have dragged its neighbours along, so the fit is made again without it.
    """
    k, t, bid, mid, ask, weight = intervals
    bounds = run_bounds(t)
    maturities, expiry = t[bounds[:-1]], run_labels(bounds)
    left_out = np.logical_or.reduceat(np.isnan(bid), bounds[:-1])  # their quotes deny the carry
    for _ in range(_MOST_FITS):
        kept, price = ~left_out[expiry], np.full(len(k), np.nan)
        some = intervals.compress(kept, axis=1) if left_out.any() else intervals
        distribution, price[kept] = _fit(some, start)
        with np.errstate(invalid="ignore", divide="ignore"):
            vol = invert(k, np.log(price))[0]
        if len(rest := np.isnan(vol).nonzero()[0]):
            vol[rest] = distribution.total_vol(k[rest], t[rest])
        vol /= np.sqrt(t)
        miss = np.fmax(np.fmax(bid / vol, vol / ask), 1.0)
        say = weight * ((miss > _MISS) | ~np.isnan(mid)) / (1 + k**2 / (vol**2 * t))
        sums = say * (miss > _MISS), say, say * miss
        against, in_all, total = (np.add.reduceat(each, bounds[:-1]) for each in sums)
        failed = (against > np.maximum(0.5 * in_all, _LEAST_OBJECTION)) & ~left_out
        if failed.sum() < 2:
            break
        left_out[np.argmax(failed * total / (in_all + 1e-9))] = True
    return distribution, vol, tuple(maturities[left_out | failed].tolist())


def score(distribution: Distribution, quotes: Columns) -> tuple[Floats, Bools]:
    """The surface's vol less each quote's mid, and whether it is inside that bid and ask."""
    columns = _columns(quotes)
    return _compare(distribution.total_vol(*columns[:2]) / np.sqrt(columns[1]), columns)


def _compare(vol: Floats, columns: Floats) -> tuple[Floats, Bools]:
    bid, mid, ask = columns[2:5]
    return vol - mid, (bid <= vol) & ~(vol > ask)


def _columns(quotes: Columns) -> Floats:
    """Rows of log_moneyness, maturity, the bid, mid and ask vols, and the weight."""
    names = "log_moneyness", "maturity", "bid_vol", "implied_vol", "ask_vol"
    k, t, bid, mid, ask = (np.asarray(quotes[name], float) for name in names)
    weight = np.asarray(quotes["weight"], float) if "weight" in quotes else np.ones(len(k))
    centre = np.where(np.isnan(mid), 0.5 * (bid + ask), mid)
    bid = np.fmin(bid, centre - _LEAST_HALF_SPREAD)
    ask = np.maximum(ask, centre + _LEAST_HALF_SPREAD)
    return np.array([k, t, bid, mid, ask, weight])
