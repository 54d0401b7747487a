"""Checks on the arrays that users pass to the pricers. Numbers of any type become float64."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Bools, Floats

_MAX_LOG_MONEYNESS = 50.0


def _refuse(name: str, values: Floats, good: Bools, rule: str) -> Floats:
    if not good.all():
        first = int(np.argmin(good))
        position = f" at position {first}" if values.ndim else ""
        raise ValueError(f"{name} must be {rule}, got {values.flat[first]}{position}")
    return values


def as_floats(name: str, values: ArrayLike) -> Floats:
    """A plain cast would read 30 days as 30 years, and use what lies under a mask."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values: leave those quotes out")
    array = np.asarray(values)
    if array.dtype.kind in "mMc":
        raise ValueError(f"{name} must be real numbers, with time in years, not {array.dtype}")
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from None


def one_number(name: str, value: ArrayLike) -> float:
    if type(value) is float:
        return value
    array = as_floats(name, value)
    if array.size != 1:
        raise ValueError(f"{name} must be one number, got {array.size}")
    return array.item()


def finite(name: str, values: ArrayLike) -> Floats:
    array = as_floats(name, values)
    return _refuse(name, array, np.isfinite(array), "finite")


def positive(name: str, values: ArrayLike) -> Floats:
    array = as_floats(name, values)
    return _refuse(name, array, (array > 0) & (array < np.inf), "finite and above 0")


def non_negative(name: str, values: ArrayLike) -> Floats:
    array = as_floats(name, values)
    return _refuse(name, array, (array >= 0) & (array < np.inf), "finite and at least 0")


def _looks_like_ratios(k: Floats) -> bool:
    """Ratios are all positive and gather near 1. Calls alone, in logs, spread out from 0."""
    if len(np.unique(k)) < 3:
        return False
    quartile, median = np.quantile(k, [0.25, 0.5])
    return bool(0.5 < median < 1.5 and quartile > 0.55 * median)


def log_moneyness_array(values: ArrayLike) -> Floats:
    """Refuse strikes, and strike / forward, in the place of ln(strike / forward)."""
    k = as_floats("log_moneyness", values)
    low, high = k.min(initial=np.inf), k.max(initial=-np.inf)
    if not max(-low, high) <= _MAX_LOG_MONEYNESS or (low > 0 and _looks_like_ratios(k)):
        finite("log_moneyness", k)
        raise ValueError(
            f"log_moneyness runs from {low:.4g} to {high:.4g}: give ln(strike / forward), not "
            "strikes or strike / forward. If these are far calls, add a strike at the forward."
        )
    return k


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}, got {value!r}")


def call_flags(is_call: ArrayLike) -> Bools:
    """Refuse "put" and −1, which a plain cast would read as calls."""
    flags = np.asarray(is_call)
    if flags.dtype != bool and not ((flags == 0) | (flags == 1)).all():
        raise ValueError("is_call must be True or False")
    return flags.astype(bool)


def flat(values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """A fresh one-dimensional copy, broadcast to `shape`: the one array type that kernels take."""
    copy = np.empty(shape)
    copy[...] = values
    return copy.reshape(-1)
