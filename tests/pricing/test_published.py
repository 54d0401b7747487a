"""The exact pricer against the figures in published.toml, which names their sources."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from vol_assets import heston_implied_vol, heston_price

PUBLISHED = tomllib.loads(Path(__file__).with_name("published.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", PUBLISHED["prices"], ids=lambda case: case["source"])
def test_prices(case):
    puts, calls, market = case.get("puts", []), case.get("calls", []), case["market"]
    strikes, expected = np.transpose(puts + calls)
    is_call, maturity = np.arange(len(strikes)) >= len(puts), market["maturity"]
    forward = market["spot"] * np.exp((market["rate"] - market["dividend"]) * maturity)
    prices = heston_price(case["params"], forward, strikes, maturity, is_call)
    discounted = prices * np.exp(-market["rate"] * maturity)
    np.testing.assert_allclose(discounted, expected, rtol=0, atol=case["tolerance"])


@pytest.mark.parametrize("case", PUBLISHED["vols"], ids=lambda case: case["maturity"])
def test_implied_vols(case):
    k = np.log(np.array(case["strikes"]) / 100)
    vols = heston_implied_vol(case["params"], k, case["maturity"])
    np.testing.assert_allclose(vols, case["vols"], rtol=0, atol=1e-6)
