"""The surfaces on which training looks for arbitrage.

Few surfaces hold any, so the penalties work on the suspects: the worst of many, searched for again
and again. A suspect is a point of the unit cube, which stands for a draw and for how far past its T
and φ to look for a calendar arbitrage.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vol_assets.arrays import Floats
from vol_assets.pricing.params import MATURITY, PHI
from vol_assets.surrogate.domain import DisplacedDomain, Domain
from vol_assets.surrogate.features import smile_frame
from vol_assets.training.losses import arbitrage_penalties
from vol_assets.training.network import SmileNetwork
from vol_assets.training.sampling import climb, outer_points

_SUSPECTS, _SEARCHED = 128, 8192
_CLIMB_ROUNDS = 48
_RARE = 1e-5  # the suspects climb only once some hold less arbitrage than this
EVEN_STRIKES = tuple(np.linspace(-1, 1, 96))


@dataclass
class Suspects:
    network: SmileNetwork
    domain: Domain
    rng: np.random.Generator
    smiles: int = 4  # of a surface, from its draw towards a longer maturity or a larger φ
    strikes: tuple[float, ...] = EVEN_STRIKES  # as positions on the first smile's axis

    def __post_init__(self) -> None:
        self.places = self.random_places(_SUSPECTS)

    def random_places(self, n: int) -> Floats:
        unit = outer_points(n, self.rng, self.domain)
        return np.column_stack([unit, self.rng.random((n, self.domain.size - MATURITY))])

    def arbitrage(self, places: Floats) -> Tensor:
        """At each place. The first smile's strikes lie in the range of every later one."""
        surfaces = torch.as_tensor(self._surfaces(places), device=self.network.mean.device)
        positions = surfaces.new_tensor(self.strikes)
        k = smile_frame(surfaces[:, :1], torch).log_moneyness(positions, torch)
        return arbitrage_penalties(k, self.network.total_vol(surfaces, k)).sum(0)

    def search(self, near: Floats | None = None) -> float:
        """Choose the next suspects from these and from fresh places, and give the worst arbitrage.

        Half of the fresh places lie around those in `near`, if it is given.
        """
        fresh = self.random_places(_SEARCHED)
        if near is not None:
            half = fresh[: _SEARCHED // 2]
            around = near[self.rng.integers(len(near), size=len(half))]
            half[:] = np.where(self.rng.random(half.shape) < 0.25, half, around)
        places = np.vstack([self.places, fresh])
        self.places = places[np.argsort(-self._score(places))[:_SUSPECTS]]
        if self._score(self.places).min() < _RARE:
            self.places = climb(self.places, self._score, _CLIMB_ROUNDS, self.rng)
        return float(self._score(self.places).max())

    @torch.no_grad()
    def _score(self, places: Floats) -> Floats:
        parts = np.array_split(places, max(len(places) // _SUSPECTS, 1))  # to stay in cache
        return torch.cat([self.arbitrage(part) for part in parts]).cpu().numpy()

    def _surfaces(self, places: Floats) -> Floats:
        """Draws shaped (place, smile, column)."""
        domain, steps = self.domain, np.linspace(0, 1, self.smiles)
        unit, reach = np.hsplit(places, [domain.size])
        draws = np.repeat(domain.from_unit(unit)[:, None], self.smiles, axis=1)
        if isinstance(domain, DisplacedDomain):  # a third move T alone, and a third φ alone
            mix = 3 * reach[:, 1:]
            reach = reach[:, :1] * np.hstack([2 - mix, mix - 1]).clip(0, 1)
            further = np.repeat(unit, self.smiles, axis=0)
            further[:, PHI] += np.outer((1 - unit[:, PHI]) * reach[:, 1], steps).ravel()
            draws[..., PHI] = domain.from_unit(further)[:, PHI].reshape(-1, self.smiles)
        longer = np.minimum(domain.maturity[1] / draws[..., MATURITY], 4.0) ** reach[:, :1]
        draws[..., MATURITY] *= longer**steps
        return draws
