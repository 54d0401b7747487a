"""The quotes of a fit: checked, grouped by expiry, and sketched for the first guess."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.compiled import kernel
from vol_assets.pricing.inputs import as_floats, non_negative, positive
from vol_assets.pricing.smiles import Indices, group_smiles

MIN_QUOTES, MAX_QUOTES = 5, 1_000_000
NOISE_FLOOR = 1e-4  # in judging what quotes identify, none counts as better than 1 bp
_MAX_VOL, _MAX_MATURITY, _MAX_LOG_MONEYNESS = 5.0, 50.0, 50.0
_LOWEST_RATIO = 0.4  # as a log-moneyness, it would put every strike 50% above the forward

_SKETCH_SMILES, _SKETCH_STRIKES, _SKETCH_POINTS = 6, 16, 48


class Quotes(NamedTuple):
    """Laid out as `Smiles`. The weights sum to 1."""

    maturities: Floats
    starts: Indices
    k: Floats
    vol: Floats
    weight: Floats


def prepare_quotes(
    log_moneyness: ArrayLike,
    maturity: ArrayLike,
    implied_vol: ArrayLike,
    weights: ArrayLike | None = None,
) -> Quotes:
    """Refuse bad input by name. Quotes of zero weight are left out."""
    vol = positive("implied_vol", implied_vol)
    k, t = as_floats("log_moneyness", log_moneyness), as_floats("maturity", maturity)
    weight = None if weights is None else non_negative("weights", weights)
    for name, values in (("log_moneyness", k), ("maturity", t), ("weights", weight)):
        one_expiry = values is t and t.ndim == 0
        if values is not None and values.shape != vol.shape and not one_expiry:
            raise ValueError(
                f"mismatched lengths: {name} has the shape {values.shape}, implied_vol {vol.shape}"
            )
    if weight is not None:
        used = weight > 0
        k, t, vol, weight = (np.broadcast_to(a, used.shape)[used] for a in (k, t, vol, weight))
    if not MIN_QUOTES <= vol.size <= MAX_QUOTES:
        raise ValueError(
            f"too {'few' if vol.size < MIN_QUOTES else 'many'} quotes: a fit takes {MIN_QUOTES} "
            f"to {MAX_QUOTES:,} with a weight above 0, got {vol.size}"
        )
    smiles = group_smiles(k, t)
    _check_units(smiles.k, smiles.maturities, vol)
    share = (
        np.full(vol.size, 1 / vol.size) if weight is None else smiles.arrange(weight / weight.sum())
    )
    return Quotes(smiles.maturities, smiles.starts, smiles.k, smiles.arrange(vol), share)


def _check_units(k: Floats, maturities: Floats, vol: Floats) -> None:
    if 2 * np.count_nonzero(vol > _MAX_VOL) > vol.size:
        raise ValueError(
            f"implied_vol looks like percent (median {np.median(vol):.4g}): give 20% as 0.2"
        )
    if maturities[-1] > _MAX_MATURITY:
        raise ValueError(f"maturity reaches {maturities[-1]:.4g}: give it in years, not days")
    low, high = k.min(), k.max()
    if max(-low, high) > _MAX_LOG_MONEYNESS or _LOWEST_RATIO < low <= 1 <= high:
        raise ValueError(
            f"log_moneyness runs from {low:.4g} to {high:.4g}: give ln(strike / forward), "
            "not strikes or strike / forward"
        )


@kernel
def sketch(quotes: Quotes) -> Quotes:
    """A small stand-in on which to try starting points. No result is ever fitted to it alone.

    It keeps a few expiries, first and last included, each weighing as much as those nearest it,
    and averages runs of neighbouring strikes.
    """
    n = len(quotes.maturities)
    kept = min(n, max(_SKETCH_SMILES, _SKETCH_POINTS * n // len(quotes.k)))
    stride = max(n - 1, 1) / max(kept - 1, 1)
    mass = np.zeros(kept)
    for j in range(n):
        mass[int(j / stride + 0.5)] += quotes.weight[quotes.starts[j] : quotes.starts[j + 1]].sum()
    maturities, starts = np.empty(kept), np.zeros(kept + 1, dtype=np.int64)
    points = np.zeros((3, kept * _SKETCH_STRIKES))
    for smile in range(kept):
        j = int(smile * stride + 0.5)
        first, size = quotes.starts[j], quotes.starts[j + 1] - quotes.starts[j]
        runs, whole = min(size, _SKETCH_STRIKES), quotes.weight[first : first + size].sum()
        maturities[smile], starts[smile + 1] = quotes.maturities[j], starts[smile] + runs
        for i in range(first, first + size):
            run = starts[smile] + (i - first) * runs // size
            points[0, run] += quotes.weight[i] * quotes.k[i]
            points[1, run] += quotes.weight[i] * quotes.vol[i]
            points[2, run] += quotes.weight[i]
        for run in range(starts[smile], starts[smile + 1]):
            points[0, run] /= points[2, run]
            points[1, run] /= points[2, run]
            points[2, run] *= mass[smile] / whole
    end = starts[-1]
    return Quotes(maturities, starts, points[0, :end], points[1, :end], points[2, :end])
