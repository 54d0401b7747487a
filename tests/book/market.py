"""Fair surfaces of synthetic chains, and symbols on them."""

from datetime import date
from functools import cache

from tests.ingest.synthetic import make_chain
from vol_assets.fair.fit import fit_fair_surface
from vol_assets.market.demo import DEMO_RATE
from vol_assets.market.surface import build_surface

WEDNESDAY, THURSDAY, FRIDAY, MONDAY = (date(2025, 3, n) for n in (12, 13, 14, 17))
JUNE = date(2025, 6, 20)


def symbol(root, expiry, is_call, strike):
    return f"{root}{expiry:%y%m%d}{'C' if is_call else 'P'}{round(1000 * strike):08d}"


def symbols_of(quotes):
    return [symbol(*row) for row in quotes[["root", "expiry", "is_call", "strike"]].to_numpy()]


@cache
def fair_on(day, ticker="XSP"):
    return fit_fair_surface(build_surface(make_chain(day, ticker), DEMO_RATE))
