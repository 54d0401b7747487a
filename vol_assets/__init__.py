"""Heston calibration to real option chains, on a neural surrogate that an exact pricer audits."""

from vol_assets.calibration.fit import calibrate
from vol_assets.calibration.result import Fit
from vol_assets.daily.regime import regime_indicator
from vol_assets.market.chain import Chain, ChainError
from vol_assets.market.rates import rate_on
from vol_assets.market.surface import CleaningConfig, Surface, build_surface
from vol_assets.pricing.black import black_delta, black_implied_vol, black_price, black_vega
from vol_assets.pricing.heston import heston_implied_vol, heston_price, heston_price_gradient
from vol_assets.pricing.params import HestonParams
from vol_assets.pricing.sabr import SabrParams, sabr_implied_vol
from vol_assets.sources.files import iter_chains, read_chain
from vol_assets.sources.rates import read_rates
from vol_assets.studies.architectures.study import ArchitectureSpec, architecture_study
from vol_assets.studies.hedging.paths import simulate_paths
from vol_assets.studies.hedging.study import HedgingSpec, hedging_study
from vol_assets.studies.local_vol.dupire import local_vol
from vol_assets.studies.local_vol.sabr_fit import fit_sabr
from vol_assets.studies.local_vol.study import LocalVolSpec, local_vol_study
from vol_assets.studies.regimes.study import RegimeSpec, regime_study
from vol_assets.surrogate.greeks import Greeks, heston_greeks
from vol_assets.surrogate.model import Surrogate
from vol_assets.surrogate.weights import WeightsError

__all__ = [
    "ArchitectureSpec",
    "Chain",
    "ChainError",
    "CleaningConfig",
    "Fit",
    "Greeks",
    "HedgingSpec",
    "HestonParams",
    "LocalVolSpec",
    "RegimeSpec",
    "SabrParams",
    "Surface",
    "Surrogate",
    "WeightsError",
    "architecture_study",
    "black_delta",
    "black_implied_vol",
    "black_price",
    "black_vega",
    "build_surface",
    "calibrate",
    "fit_sabr",
    "hedging_study",
    "heston_greeks",
    "heston_implied_vol",
    "heston_price",
    "heston_price_gradient",
    "iter_chains",
    "local_vol",
    "local_vol_study",
    "rate_on",
    "read_chain",
    "read_rates",
    "regime_indicator",
    "regime_study",
    "sabr_implied_vol",
    "simulate_paths",
]
