"""Small dense systems, solved inside a kernel. numba's own LAPACK calls are slow to compile."""

import math

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import vector_kernel


@vector_kernel
def solve_in_place(system: Floats, n: int, sides: int) -> bool:
    """Solve for the right-hand sides in the rows after the first n, in place, by Cholesky.

    Only the lower triangle is read. Says whether the matrix was positive definite.
    """
    definite = True
    for a in range(n + sides):
        for b in range(min(a + 1, n)):
            value = system[a, b]
            for c in range(np.uint64(b)):  # an unsigned index lets the loop vectorise
                value -= system[a, c] * system[b, c]
            if b < a:
                system[a, b] = value * system[b, b]
            else:  # the diagonal is kept inverted
                definite &= value > 0
                system[a, a] = 1 / math.sqrt(max(value, 1e-16 * system[a, a]))
    for side in range(n, n + sides):
        for a in range(n - 1, -1, -1):
            system[side, a] *= system[a, a]
            value = system[side, a]
            for b in range(np.uint64(a)):
                system[side, b] -= value * system[a, b]
    return definite
