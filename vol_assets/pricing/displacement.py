"""The displacement φ(T): the deterministic total variance that Heston++ adds to Heston's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.compiled import vector_kernel
from vol_assets.pricing.inputs import non_negative


@dataclass(frozen=True)
class Displacement:
    """A fitted φ(T): 0 at T = 0, linear between the knots, and level after the last."""

    knots: Sequence[float] | Floats = ()  # maturities
    phi: Sequence[float] | Floats = ()  # at each knot

    def __call__(self, maturity: ArrayLike) -> Floats:
        return np.interp(non_negative("maturity", maturity), (0, *self.knots), (0, *self.phi))


@vector_kernel
def step_slopes(knots: Floats, sizes: Floats, maturities: Floats) -> Floats:
    """∂φ/∂step, by maturity and knot, where φ rises by step·size from the knot before."""
    slopes = np.empty((len(maturities), len(knots)))
    for b in range(len(knots)):
        before = knots[b - 1] if b else 0.0
        for j in range(len(maturities)):
            covered = (maturities[j] - before) / (knots[b] - before)
            slopes[j, b] = sizes[b] * min(max(covered, 0.0), 1.0)
    return slopes


# φ for each option, or as a function of maturity. None for Heston.
DisplacementLike = ArrayLike | Callable[[Floats], ArrayLike] | None


def displacement_at(displacement: DisplacementLike, maturity: Floats) -> Floats:
    found = displacement(maturity) if callable(displacement) else displacement
    return non_negative("displacement", 0.0 if found is None else found)
