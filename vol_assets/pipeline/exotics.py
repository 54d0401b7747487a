"""The stage that prices each archived product on each stored day of its life."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.book.positions import Action
from vol_assets.errors import Refusal
from vol_assets.exotics.terms import Knocked, Product, read_sheet
from vol_assets.fair.surface import FairSurface
from vol_assets.ingest.load import load_archive
from vol_assets.market.calendar import trading_days
from vol_assets.pipeline.actions import read_actions
from vol_assets.pricing.params import PARAM_NAMES, HestonParams
from vol_assets.runner import Outcome, Runner, Stage, Task
from vol_assets.store.database import Record, insert, records
from vol_assets.store.fair import read_fair_surfaces

if TYPE_CHECKING:  # slow to import, and most runs price nothing
    from vol_assets.exotics.value import Models

# A subject is a day and a name, so tasks that can share their models follow one another.
_INPUTS = """
    SELECT days.ticker, subject, coalesce(days.key, 'gone') AS key,
           format('{} on {}', subject[12:], subject[:10]) AS label
    FROM days FULL JOIN (FROM work WHERE stage = 'exotics') USING (subject)
"""
# The latest day of any ticker is always there, so that a product with no surface is told so.
_DAYS = f"""
    WITH stored AS (SELECT DISTINCT ticker, trade_date FROM ranked_snapshots)
    SELECT ticker, trade_date, f.surface_id, digest, (carry ->> 'spot')::DOUBLE,
           [{", ".join(PARAM_NAMES)}] FROM (
        FROM stored SEMI JOIN products USING (ticker)
        UNION SELECT ticker, (SELECT max(trade_date) FROM stored) FROM products
    )
    LEFT JOIN fair_surfaces f USING (ticker, trade_date)
    LEFT JOIN param_timeseries USING (ticker, trade_date)
    WHERE trade_date IS NOT NULL ORDER BY trade_date
"""
# The spot of a chain that was taken before the close is no fixing.
_CLOSES = """
    SELECT ticker, map(list(trade_date), list(spot))
    FROM spot_prices SEMI JOIN products USING (ticker)
    WHERE source = 'close' OR (ticker, trade_date) IN (
        SELECT (ticker, trade_date)
        FROM chain_spots SEMI JOIN (FROM snapshots WHERE is_close) USING (snapshot_id)
    ) GROUP BY ticker
"""


@dataclass(frozen=True)
class _Market:
    """Its repr is part of a key, so a fit that is made again with the same result costs nothing."""

    day: date
    surface_id: int = field(repr=False)
    digest: str | None  # of the fair surface
    spot: float | None
    params: tuple[float, ...]
    fair: FairSurface | None = field(default=None, repr=False, compare=False)


class _Item(NamedTuple):
    product: Record  # its row of `products`
    market: _Market
    sheet: Record
    closes: dict[date, float]
    problem: str | None


def value_products(runner: Runner) -> Outcome:
    """Price what is new or changed. The sheets are the archive's, so a rebuild needs no file."""
    load_archive(runner, "products")
    db, markets = runner.db, defaultdict[str, list[_Market]](list)
    for ticker, day, surface_id, digest, spot, params in db.execute(_DAYS).fetchall():
        markets[ticker].append(_Market(day, surface_id, digest, spot, tuple(params)))
    closes = defaultdict[str, dict](dict, db.execute(_CLOSES).fetchall())
    actions = {ticker: read_actions(db, ticker) for ticker in markets}
    items, keys = {}, []
    for product in records(db, "FROM products"):
        ticker = product["ticker"]
        for item, key in _life(product, markets[ticker], closes[ticker], actions.get(ticker, [])):
            items[subject := f"{item.market.day} {product['name']}"] = item
            keys.append((ticker, subject, key))

    def read(db: DuckDBPyConnection, tasks: list[Task]) -> Iterator[_Item | None]:
        due = [items.get(task["subject"]) for task in tasks]
        fairs = read_fair_surfaces(db, [i.market.surface_id for i in due if i and not i.problem])
        for item in due:
            fair = fairs.get(item.market.surface_id) if item else None
            yield item and item._replace(market=replace(item.market, fair=fair))

    tables = {"days": pd.DataFrame(keys, columns=["ticker", "subject", "key"], dtype="string")}
    return runner.run(Stage("exotics", _INPUTS, _write, read, _value, tables, _clear))


def _life(
    product: Record, markets: list[_Market], stored: dict[date, float], actions: list[Action]
) -> Iterator[tuple[_Item, str]]:
    """A product's days with their keys, up to the first after its expiry that can be priced."""
    wrong_from = product["wrong_from"] or date.max
    markets = [market for market in markets if market.day <= (product["last_day"] or date.max)]
    for market in (market for market in markets if market.day >= wrong_from):
        yield _Item(product, market, {}, {}, product["problem"]), product["problem"]
    if not product["sheet"]:
        return
    sheet, first = json.loads(product["sheet"]), product["first_day"]
    terms = read_sheet(sheet).begun(first)
    sheet["start"] = str(terms.start)
    first, closes = min(first, terms.first_close), _watched(terms, stored | terms.fixings)
    # A fixing or a hit is no part of the keys of the days before it.
    hit = terms.hit if isinstance(terms, Knocked) else None
    lasting = sorted(term for term in sheet.items() if term[0] not in ("fixings", "hit"))
    digest = hashlib.sha256(repr((lasting, product["mixing"])).encode())
    unread = sorted(closes.items(), reverse=True)
    for market in (market for market in markets if first <= market.day < wrong_from):
        while unread and unread[-1][0] <= market.day:
            digest.update(repr(unread.pop()).encode())
        since = [
            action for action in actions if first < action.day <= min(market.day, terms.expiry)
        ]
        problem = _problem(product["ticker"], market, since)
        # A chain that was taken during the day can show a hit that no close does.
        is_new = not hit or (isinstance(hit, date) and hit > market.day)
        if is_new and _shows_a_hit(market, terms):
            sheet = sheet | {"hit": str(hit := market.day)}
        told = False if isinstance(hit, date) and hit > market.day else hit
        key = hashlib.sha256(digest.digest() + repr((market, told, problem)).encode())
        yield _Item(product, market, sheet, closes, problem), key.hexdigest()[:16]
        if market.day > terms.expiry and (since or not problem):
            break


def _shows_a_hit(market: _Market, terms: Product) -> bool:
    is_live = terms.first_close <= market.day <= terms.expiry
    return is_live and isinstance(terms, Knocked) and terms.is_hit_by(market.spot or np.nan, False)


def _watched(terms: Product, closes: dict[date, float]) -> dict[date, float]:
    """The closes that can change what a product pays."""
    days = terms.schedule()
    if isinstance(terms, Knocked) and terms.watch:
        days = trading_days(terms.first_close, terms.expiry)
    return {day: closes[day] for day in days if day in closes}


def _problem(ticker: str, market: _Market, actions: list[Action]) -> str | None:
    if actions:
        return (
            f"has terms from before the {actions[0].kind} of {actions[0].day}: replace it with a "
            "sheet on the new terms, under a new name"
        )
    if market.digest is None:
        return f"has no fair surface of {ticker} that day"
    return f"has no Heston fit of {ticker} that day" if None in market.params else None


@lru_cache(2)
def _models(market: _Market, mixing: float) -> "Models":
    from vol_assets.exotics.value import LONGEST_HORIZON, Models

    assert market.fair
    return Models(market.fair, HestonParams(*market.params), mixing, LONGEST_HORIZON)


def _value(item: _Item | None) -> Record | None:
    if item is None:
        return None
    row = {"trade_date": item.market.day, "name": item.product["name"], "problem": item.problem}
    try:
        return row | ({} if item.problem else _figures(item))
    except Refusal as error:
        return row | {"problem": str(error)}


def _figures(item: _Item) -> Record:
    from vol_assets.exotics.value import value_sheet

    models = _models(item.market, item.product["mixing"])
    row, spot = value_sheet(models, item.sheet, item.closes, seed=0), models.market.spot
    return row | {"delta": row["delta"] * spot, "gamma": row["gamma"] * spot**2 / 100, "spot": spot}


def _clear(db: DuckDBPyConnection, tasks: list[Task]) -> None:
    sql = "DELETE FROM exotic_prices WHERE trade_date || ' ' || name IN ?::VARCHAR[]"
    db.execute(sql, [[task["subject"] for task in tasks]])


def _write(db: DuckDBPyConnection, _: list[Task], rows: list[Record | None]) -> None:
    insert(db, "exotic_prices", pd.DataFrame(filter(None, rows)))
