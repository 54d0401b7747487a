"""Heston calibration to real option chains, on a neural surrogate that an exact pricer audits."""

from vol_assets.calibration.fit import calibrate
from vol_assets.calibration.result import Fit
from vol_assets.market.chain import Chain, ChainError
from vol_assets.market.files import iter_chains, read_chain
from vol_assets.market.rates import rate_on, read_rates
from vol_assets.market.surface import CleaningConfig, Surface, build_surface
from vol_assets.pricing.black import black_delta, black_implied_vol, black_price, black_vega
from vol_assets.pricing.heston import heston_implied_vol, heston_price, heston_price_gradient
from vol_assets.pricing.params import HestonParams
from vol_assets.surrogate.model import Surrogate
from vol_assets.surrogate.weights import WeightsError

__all__ = [
    "Chain",
    "ChainError",
    "CleaningConfig",
    "Fit",
    "HestonParams",
    "Surface",
    "Surrogate",
    "WeightsError",
    "black_delta",
    "black_implied_vol",
    "black_price",
    "black_vega",
    "build_surface",
    "calibrate",
    "heston_implied_vol",
    "heston_price",
    "heston_price_gradient",
    "iter_chains",
    "rate_on",
    "read_chain",
    "read_rates",
]
