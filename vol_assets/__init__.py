"""Heston calibration to real option chains, on a neural surrogate that an exact pricer audits."""
