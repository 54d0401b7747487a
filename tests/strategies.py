"""Hypothesis strategies for the numerics."""

import numpy as np
from hypothesis import strategies as st

from vol_assets import HestonParams


def log_uniform(low, high):
    return st.floats(np.log(low), np.log(high)).map(lambda x: min(max(np.exp(x), low), high))


def _params(kappa, variance, xi, rho, v0):
    ranges = (log_uniform(*kappa), log_uniform(*variance), log_uniform(*xi), st.floats(*rho))
    return st.builds(HestonParams, *ranges, log_uniform(*v0))


domain_params = _params((0.1, 30), (0.005, 1), (0.05, 6), (-0.98, 0.5), (0.002, 2))
domain_maturities = log_uniform(2 / 365, 3.1)
wild_params = _params((1e-3, 100), (1e-5, 4), (1e-9, 20), (-1, 1), (1e-5, 4))
wild_maturities = log_uniform(1 / 365, 10)


def expected_total_variance(p, maturity):
    return p.theta * maturity - (p.v0 - p.theta) * np.expm1(-p.kappa * maturity) / p.kappa
