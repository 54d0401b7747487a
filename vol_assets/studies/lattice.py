"""A small box of Heston parameters, the Feller filter, and a lattice of 8 by 6 vols."""

from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.stats and scipy.interpolate only when used, since that is slow

from vol_assets.arrays import Floats
from vol_assets.training.labels import exact_smiles

LOW = np.array([0.5, 0.02, 0.1, -0.95, 0.02])  # κ, θ, ξ, ρ, v0
HIGH = np.array([8.0, 0.25, 1.2, 0.0, 0.25])
HELD_OUT_SHARE = 0.15


class Lattice(NamedTuple):
    maturities: Floats
    strikes: Floats  # over the forward

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.maturities), len(self.strikes)

    def smiles(self, params: Floats) -> tuple[Floats, Floats]:
        """Rows (κ, θ, ξ, ρ, v0, T) and their log-moneyness, by parameter set and then maturity."""
        maturities = np.tile(self.maturities, len(params))
        draws = np.column_stack([np.repeat(params, len(self.maturities), axis=0), maturities])
        return draws, np.tile(np.log(self.strikes), (len(draws), 1))

    def exact_vols(self, params: Floats) -> Floats:
        """Shaped (parameter set, maturity, strike)."""
        return exact_smiles(*self.smiles(params)).reshape(len(params), *self.shape)


LATTICE = Lattice(np.array([0.1, 0.25, 0.5, 1.0, 1.5, 2.0]), np.linspace(0.8, 1.2, 8))
BETWEEN = Lattice(*((nodes[1:] + nodes[:-1]) / 2 for nodes in LATTICE))  # the cells' centres


def interpolate(vols: Floats, onto: Lattice) -> Floats:
    """Cubic splines through vols on `LATTICE`, in the logs of maturity and strike."""
    for axis, nodes, wanted in zip((-2, -1), LATTICE, onto, strict=True):
        vols = scipy.interpolate.CubicSpline(np.log(nodes), vols, axis=axis)(np.log(wanted))
    return vols


class Surfaces(NamedTuple):
    params: Floats
    vols: Floats  # on `LATTICE`


class LatticeData(NamedTuple):
    training: Surfaces
    held_out: Surfaces
    rejected: Surfaces  # by the Feller filter, as real fits would be; no more than are held out


def box_draws(n: int, rng: np.random.Generator) -> Floats:
    return scipy.stats.qmc.scale(scipy.stats.qmc.LatinHypercube(5, seed=rng).random(n), LOW, HIGH)


def lattice_data(draws: int, seed: int) -> LatticeData:
    """A Latin hypercube, split by the Feller condition 2κθ ≥ ξ² and labelled exactly."""
    params = box_draws(draws, np.random.default_rng(seed))
    feller = 2 * params[:, 0] * params[:, 1] >= params[:, 2] ** 2
    kept, n = params[feller], round(HELD_OUT_SHARE * feller.sum())
    parts = kept[n:], kept[:n], params[~feller][:n]
    return LatticeData(*(Surfaces(part, LATTICE.exact_vols(part)) for part in parts))
