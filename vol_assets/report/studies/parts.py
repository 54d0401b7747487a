"""Pieces that the study reports share."""

from vol_assets.pricing.params import HestonParams

SYMBOLS = {"kappa": "κ", "theta": "θ", "xi": "ξ", "rho": "ρ", "v0": "v0"}
LOG_AXIS = {"type": "log", "dtick": 1}


def describe(params: HestonParams) -> str:
    return ", ".join(f"{sign}\N{NBSP}{getattr(params, name):.3g}" for name, sign in SYMBOLS.items())


def feller_verdict(params: HestonParams) -> str:
    if params.xi == 0:
        return ""
    feller = 2 * params.kappa * params.theta / params.xi**2
    return f"2κθ/ξ² is {feller:.2f}, so Feller's condition {'holds' if feller >= 1 else 'fails'}."


def interval(value: float, low: float, high: float, digits: int) -> str:
    """A figure, with its interval in brackets unless the bounds are NaN or leave no room."""
    bounds = f" ({low:.{digits}f} to {high:.{digits}f})" if low < high else ""
    return f"{value:.{digits}f}{bounds}"
