"""A weak prior from the day's own quotes, and the weights that go with it.

Each parameter is expected within a factor of e of a centre that is read from the at-the-money vols.
Against that stands the evidence of the quotes. The model's misfit runs along whole smiles, so it
averages out only over expiries, while the spreads average out over all the quotes. A rough fit
measures the misfit first.
"""

import numpy as np

from vol_assets.arrays import Floats, median, rises
from vol_assets.calibration.audit import Route
from vol_assets.calibration.controls import to_x
from vol_assets.calibration.engines import Point, evaluate
from vol_assets.calibration.quotes import NOISE_FLOOR, Quotes, atm_vols, knot_smiles, spreads
from vol_assets.calibration.search import outline_of, rough_fit
from vol_assets.calibration.solver import MAX_RADIUS
from vol_assets.calibration.step import best_step
from vol_assets.pricing.params import N_PARAMS

_XI_PER_VOL, _RHO = 10.0, -0.3  # of the centre
# Short expiries alone ask for ever larger κ and ξ, to imitate jumps. So the prior is this many
# times as stiff above a ceiling, which is given in x for Heston and for Heston++.
_ABOVE_CEILING = 100.0
_CEILINGS = np.log([[24, np.inf, 4.5, np.inf, np.inf], [35, np.inf, 7.5, np.inf, np.inf]])
_FIRST_MISFIT = 0.02  # of the vol, as assumed for the first rough fit
_REWEIGHINGS, _MOST_FITS = 4, 12  # rough fits to settle the weights, and in all
_OVERRULED = 0.25  # the share of the squared error left without the prior, under which it yields
_MISFIT_WEIGHT = 2.0  # of its square beside a half spread's; less costs an index over 3% of RMSE
_OFFSET_WEIGHT = 16.0  # of a whole smile's squared offset, beside the misfit's square


def with_prior(route: Route, reweigh: bool) -> tuple[Route, Floats]:
    """The route with the prior added, and an x to start from.

    If `reweigh`, each weight is divided by its quote's variance: the squares of its half spread and
    of the model's misfit together.
    """
    (quotes, columns, given), exact = route.market, route.exact
    displaced, low, high = len(exact.knots) > 0, exact.low[:N_PARAMS], exact.high[:N_PARAMS]
    variance = _usual_variance(quotes, without_events=displaced)
    ceiling = np.maximum(_CEILINGS[int(displaced)], low)
    kappa = np.exp(-np.log(quotes.maturities).mean())  # the reversion that these expiries can show
    centre = to_x(np.array([kappa, variance, _XI_PER_VOL * variance**0.5, _RHO, variance]))
    centre = np.minimum(centre, ceiling).clip(low, high)
    noise = spreads(columns) ** 2 / 4 if "bid_vol" in columns else np.zeros(len(given))
    usual_noise, n_expiries = median(noise), len(knot_smiles(quotes))

    def assuming(misfit: float, by_smile: Floats) -> Route:
        """For this squared misfit, over all and on each smile."""
        weight = given / (noise + _MISFIT_WEIGHT * by_smile.repeat(quotes.sizes))
        stiffness = misfit / n_expiries + 1 / (weight.sum() * len(weight))
        centred = exact.with_spring(centre, centre, stiffness)
        springs = centred.with_spring(-np.inf, ceiling, _ABOVE_CEILING * stiffness).springs
        weighted = quotes._replace(weight=weight / weight.sum()) if reweigh else quotes
        pulled = route.changed(lambda problem: problem._replace(springs=springs))
        return pulled._replace(market=route.market._replace(quotes=weighted), prior=True)

    x, misfit = np.append(centre, np.zeros(len(exact.knots))), _FIRST_MISFIT**2 * variance
    by_smile = np.full(len(quotes.maturities), misfit)
    for done in range(1, _MOST_FITS + 1):
        assumed, before = misfit, by_smile
        point, outline, own = _measure(assuming(misfit, by_smile), x)
        if point.rmse == np.inf:
            break
        x, misfit = point.x, max(own * point.rmse**2, NOISE_FLOOR**2)
        by_smile = own * _misfit_by_smile(outline, point, usual_noise)
        by_smile = np.interp(quotes.maturities, outline.maturities, by_smile)
        too_stiff = own < 0.5 or misfit < assumed / 2
        if not too_stiff and (done >= _REWEIGHINGS or np.ptp(np.log(by_smile / before)) < 1):
            break
    return assuming(misfit, by_smile), x


def _measure(route: Route, x: Floats) -> tuple[Point, Quotes, float]:
    """A rough fit from x, the outline that it fits, and the model's own share of its squared error.

    The share is 1 unless a step that is free of the prior would remove most of that error.
    """
    n, outline = len(route.market.quotes.k), outline_of(route.exact, route.market.quotes)
    route = route._replace(market=route.market._replace(quotes=outline), audit=False)
    found, how = route.solve(rough_fit, [x])
    engine = route.network if route.network and how["engine"] == "surrogate" else route.exact
    free = evaluate(engine._replace(springs=engine.springs[:0]), outline, found.point.x, True)
    change = best_step(route.exact, free.x, free.gradient, free.gram, MAX_RADIUS)[2]
    left = max(1 + change / max(free.rmse, NOISE_FLOOR) ** 2, 0.01)
    left *= n / max(n - len(x), 1e-9)  # a few quotes are easily overfitted
    return free, outline, min(left / _OVERRULED, 1.0) ** 2


def _misfit_by_smile(quotes: Quotes, point: Point, noise: float) -> Floats:
    """The squared misfit to expect on each smile, after the fit at `point`.

    An event moves whole smiles beyond Heston's reach. Counting those for less lets the others come
    inside their spreads, so it is done only as far as the spreads are wide enough for that.
    """
    firsts, vol, misfit = quotes.starts[:-1], point.rows[0], point.rmse**2
    mass = np.add.reduceat(quotes.weight, firsts)
    offset = (np.add.reduceat(quotes.weight * (vol - quotes.vol), firsts) / mass) ** 2
    shape = max(misfit - float(mass @ offset), NOISE_FLOOR**2)
    offset *= (noise / (noise + shape)) ** 2
    return max(misfit - float(mass @ offset), shape) + _OFFSET_WEIGHT * offset


def _usual_variance(quotes: Quotes, without_events: bool) -> float:
    """The at-the-money variance. An event raises all later vols, but only one forward vol."""
    variance, maturities = atm_vols(quotes) ** 2, quotes.maturities
    usual = median(variance)
    if not without_events:
        return usual
    forward = rises(variance * maturities) / rises(maturities)
    return float(max(min(median(forward), usual), variance.min() / 2))
