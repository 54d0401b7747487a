"""Heston's variance over its own mean, u = v / E[v], on a grid and over a step of time.

    du = (κθ / E[v])·(1 − u)·dt + ξ·√(u / E[v])·dW,    u = 1 today.

Unlike v, u has no trend, so one grid serves all dates, and shrinks to a point as ξ does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, gammainccinv, gammaincinv

from vol_assets.arrays import Floats
from vol_assets.exotics import adi
from vol_assets.pricing.params import HestonParams
from vol_assets.simd.lanes import DOUBLES

_NODES = 16  # of the coarsest grid
_SHARE_ABOVE = 1e-4  # of the mean of u, beyond the last node
_PROBABILITY_BELOW = 1e-7  # that u is under the first node
_LEAST_DISPERSION = 1e-10  # a variance of u below which it counts as constant
_LEAST_MEAN = 1e-6


@dataclass(frozen=True)
class Variance:
    params: HestonParams  # with ξ already times the mixing

    def mean(self, t: Floats) -> Floats:
        """E[v]."""
        p = self.params
        return np.maximum(p.theta + (p.v0 - p.theta) * np.exp(-p.kappa * t), _LEAST_MEAN)

    def moments(self, start: Floats, end: Floats) -> Floats:
        """Rows b, c and d: from u at `start`, it ends with mean 1 + b·(u − 1), variance c + d·u."""
        p, span = self.params, end - start
        faded = span * exprel(-p.kappa * span)  # (1 − e^(−κ·span)) / κ
        kept = np.exp(-p.kappa * span) * self.mean(start) / self.mean(end)
        scale = p.xi**2 * faded / self.mean(end)
        return np.array([kept, scale * np.maximum(1 - kept, 0) / 2, scale * kept])

    def diffusion(self, times: Floats) -> Floats:
        """The variance of du / √u over each step."""
        return self.params.xi**2 * np.diff(times) / self.mean((times[1:] + times[:-1]) / 2)

    def dispersion(self, times: Floats) -> float:
        """The largest variance that u has at any of these times."""
        return max(self.moments(0 * times, times)[1:].sum(axis=0).max(), _LEAST_DISPERSION)

    def nodes(self, times: Floats, fineness: int) -> tuple[Floats, int]:
        """A grid of u that serves until the last of `times`, and the place of 1 in it.

        The range is a gamma distribution's with u's largest variance. Nodes are even in √u near
        0, where the probability gathers if Feller's condition fails, and in ln u far above 1.
        """
        widest = self.dispersion(times)
        shape = 1 / widest
        ends = gammaincinv(shape, _PROBABILITY_BELOW), gammainccinv(shape + 1, _SHARE_ABOVE)
        low, high, one = np.arcsinh(np.sqrt([ends[0] * widest, ends[1] * widest, 1.0]))
        count, fineness = (_NODES, fineness) if widest > _LEAST_DISPERSION else (DOUBLES, 1)
        place = fineness * max(int((one - low) / (high - low) * (count - 0.5)), 2)
        return np.sinh(low + (one - low) / place * np.arange(count * fineness)) ** 2, place

    def stencils(self, times: Floats, u: Floats) -> Floats:
        """The generator and the slope of `adi` for each step."""
        p, diffusion = self.params, self.diffusion(times)[:, None]
        pull = p.kappa * p.theta * np.diff(times) / self.mean((times[1:] + times[:-1]) / 2)
        drift, gaps = pull[:, None] * (1 - u), np.diff(u)
        ahead = np.where(u < 1, np.append(gaps, 0), np.append(0, gaps))
        # This much variance keeps the rate of moving to either neighbour from going negative.
        variance = np.maximum(diffusion * u, np.abs(drift) * ahead)
        first, second = adi.derivatives(u)
        stencils = np.zeros((len(pull), 2, 5, len(u)))
        generator = stencils[:, adi.GENERATOR, 1:4]
        generator += drift[:, None] * first + 0.5 * variance[:, None] * second
        generator[:, 2, 0], generator[:, 0, -1] = drift[:, 0] / gaps[0], -drift[:, -1] / gaps[-1]
        generator[:, 1] = -generator[:, 0] - generator[:, 2]
        stencils[:, adi.SLOPE] = p.rho * np.sqrt(diffusion)[:, None] * u * _sharpened(first)
        return stencils


def _sharpened(first: Floats) -> Floats:
    """A first derivative less an eighth of its own second difference.

    It then errs as the square root of the second derivative's stencil does. The two errors cancel
    along the narrow ridge that a strong correlation makes of the density.
    """
    sharp = np.zeros((5, first.shape[1]))
    sharp[1:4] = first
    sharp[1:4, 2:-2] += first[:, 2:-2] / 4
    sharp[:3, 2:-2] -= first[:, 1:-3] / 8
    sharp[2:, 2:-2] -= first[:, 3:-1] / 8
    return sharp
