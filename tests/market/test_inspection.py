from dataclasses import replace

import pytest

from tests.market.american_market import AMERICAN_MARKETS, Market
from vol_assets.market.forwards import implied_spot
from vol_assets.market.inspection import Inspection, inspect_chain
from vol_assets.market.surface import build_surface

MARKET = AMERICAN_MARKETS["no dividend"]


@pytest.mark.parametrize(
    ("name", "spot", "contradicted"),
    [
        ("no dividend", None, False),
        ("no dividend", 100.3, False),
        ("no dividend", 99.1, True),
        ("no dividend", 101.5, True),
        ("crash", 98.6, False),  # at 80% vol, a quarter of an hour's move; its dividend goes unseen
        ("eve of a large dividend", 100.0, False),
        ("eve of a large dividend", 98.5, True),
    ],
)
def test_a_stated_spot_is_judged_by_how_fast_the_share_moves(name, spot, contradicted):
    found = inspect_chain(replace(AMERICAN_MARKETS[name].chain, spot=spot))
    assert found == Inspection(
        None, pytest.approx(100, abs=0.6 if name == "crash" else 0.1), contradicted, None
    )


@pytest.mark.parametrize("stated", [100.0, None])
def test_one_stale_pair_on_the_first_expiry_does_not_set_the_spot(stated):
    quotes = MARKET.chain.quotes.copy()
    first = quotes["expiry"] == quotes["expiry"].min()
    kept = first & (
        quotes["strike"] == quotes["strike"][(quotes["strike"][first] - 100).abs().idxmin()]
    )
    quotes.loc[kept & quotes["is_call"], ["bid", "ask"]] += 0.9
    found = inspect_chain(replace(MARKET.with_quotes(quotes[kept | ~first]), spot=stated))
    assert found.implied_spot == pytest.approx(100, abs=0.3) and not found.spot_is_contradicted


def test_one_far_expiry_gives_no_spot_and_contradicts_none():
    chain = replace(AMERICAN_MARKETS["single expiry"].chain, spot=95.0)
    assert implied_spot(chain) is None
    assert not inspect_chain(chain).spot_is_contradicted
    surface = build_surface(chain, MARKET.rate)
    assert (surface.implied_spot, surface.spot_gap) == (None, None)
    assert implied_spot(Market(days=(7,)).chain) == pytest.approx(100, rel=1e-3)


def test_one_expiry_or_a_few_quotes_are_thin():
    assert "on 1 usable expiry" in inspect_chain(AMERICAN_MARKETS["single expiry"].chain).thin
    assert "on 2 usable" in inspect_chain(Market(days=(49, 140), strike_step=0.8).chain).thin
    assert inspect_chain(Market(days=(49, 140)).chain).thin is None


def test_a_refusal_is_returned_with_its_cause():
    puts = MARKET.with_quotes(MARKET.chain.quotes.query("~is_call"))
    assert "only puts" in inspect_chain(puts).refusal
