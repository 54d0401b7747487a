"""The array types that every package shares, and what NumPy is slow at on small arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def median(values: Floats) -> float:
    """Of numbers with no NaN among them."""
    ordered = np.sort(values)
    return 0.5 * float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2])


def rises(values: Floats) -> Floats:
    """Each value less the one before, and the first as it is."""
    steps = values.copy()
    steps[1:] -= values[:-1]
    return steps


def column_arrays(frame: Any) -> dict[str, Any]:
    """A data frame's columns, to be read only. The public ways make a Series of each, slowly."""
    return dict(zip(frame.columns.tolist(), frame._iter_column_arrays(), strict=True))


def run_bounds(labels: Ints | Floats) -> Ints:
    """Where each run of equal labels starts, and where the last one ends."""
    edges = np.empty(len(labels) + 1, dtype=bool)
    edges[0], edges[1:-1], edges[-1] = True, labels[1:] != labels[:-1], True
    return edges.nonzero()[0]


def run_labels(bounds: Ints) -> Ints:
    """For each value, the position of its run."""
    return np.arange(len(bounds) - 1).repeat(bounds[1:] - bounds[:-1])
