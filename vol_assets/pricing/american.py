"""The early-exercise premium of American options, with cash dividends and a growth curve.

It comes from the lattice of `escrowed`, or before a large dividend from that of `spot_model`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Bools, Floats
from vol_assets.pricing.carry import Carry
from vol_assets.pricing.escrowed import escrowed_premiums
from vol_assets.pricing.inputs import call_flags, positive
from vol_assets.pricing.spot_model import spot_model_premiums


class Premium(NamedTuple):
    """American less European price, in today's money, and its derivatives in the forward."""

    value: Floats
    slope: Floats
    curvature: Floats
    exercised: Bools  # the option is best exercised now
    near_boundary: Bools  # that changes within one node of the coarse lattice


def early_exercise_premium(
    forward: ArrayLike,
    strike: ArrayLike,
    maturity: ArrayLike,
    vol: ArrayLike,
    is_call: ArrayLike,
    carry: Carry,
) -> Floats:
    """American less European price, in today's money. Arrays broadcast."""
    return lattice_premium(forward, strike, maturity, vol, is_call, carry).value


def lattice_premium(
    forward: ArrayLike,
    strike: ArrayLike,
    maturity: ArrayLike,
    vol: ArrayLike,
    is_call: ArrayLike,
    carry: Carry,
    refinement: int = 1,
) -> Premium:
    """The premium with its derivatives, from lattices of `refinement` times the usual steps."""
    forward, strike, vol, sign, maturity = np.broadcast_arrays(
        positive("forward", forward),
        positive("strike", strike),
        positive("vol", vol),
        np.where(call_flags(is_call), 1.0, -1.0),
        positive("maturity", maturity),
    )
    order = np.argsort(maturity, axis=None, kind="stable")  # one maturity shares one lattice
    terms = np.stack([each.ravel()[order] for each in (forward, strike, vol, sign)])
    found = np.empty((5, maturity.size))
    found[:, order] = sorted_premiums(terms, maturity.ravel()[order], carry, refinement)
    value, slope, curvature, coarse, fine = found.reshape(5, *maturity.shape)
    return Premium(value, slope, curvature, fine >= 2, coarse % 3 > 0)


def sorted_premiums(terms: Floats, maturity: Floats, carry: Carry, refinement: float) -> Floats:
    """`lattice_premium` with no checks, for ascending maturities.

    `terms` has the rows forward, strike, vol and sign. Returns rows of value, slope and curvature,
    then of exercise on the coarse and fine lattices.
    """
    arguments = *carry.arrays, float(refinement)
    if not (carry.spot_model and len(carry.ex_times)):
        return np.asarray(escrowed_premiums(terms, maturity, *arguments))
    first = np.searchsorted(maturity, carry.ex_times[0], side="right")
    parts = (escrowed_premiums, np.s_[:first]), (spot_model_premiums, np.s_[first:])
    return np.hstack([price(terms[:, at].copy(), maturity[at], *arguments) for price, at in parts])
