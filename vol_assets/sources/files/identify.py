"""Which contract each row quotes: by its symbol, or else by the columns beside it."""

from collections.abc import Callable
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import CLOSE_SETTLED_ROOT, parse_root, parse_symbol, underlying
from vol_assets.sources.files.cells import as_integers, by_cell, parse_flag, parse_side
from vol_assets.sources.files.dates import DAY, day_number
from vol_assets.sources.files.rows import Rows
from vol_assets.sources.files.titles import Titles

NAME = np.dtype("S8")  # a root or ticker; as wide as an integer, for quick grouping
CONTRACT = np.dtype(
    [
        ("ticker", NAME),  # these two are empty where no symbol gives them
        ("root", NAME),
        ("expiry", float),  # days since 1970
        ("is_call", float),
        ("strike", float),
        ("scale_unknown", bool),
        ("one_venue", bool),
    ]
)
_UNKNOWN = ("", "", np.nan, np.nan, np.nan, True, False)
_SATURDAY = 2  # 1970-01-01 was a Thursday
# Monthly contracts listed before February 2015 expired on the Saturday after their last session.
_LAST_SATURDAY_EXPIRY = day_number(date(2015, 12, 19))


@lru_cache(maxsize=4096)
def _from_symbol(text: str) -> tuple:
    if (contract := parse_symbol(text)) is None:
        return _UNKNOWN
    return underlying(contract.root), contract.root, day_number(contract.expiry), *contract[2:]


def _from_symbols(rows: Rows) -> np.ndarray:
    cells = rows.cells("symbol")
    # Without their strikes, a chain's thousands of OCC symbols are some tens.
    strikes, stems = pc.utf8_slice_codeunits(cells, -8), pc.utf8_slice_codeunits(cells, 0, -8)
    contracts = by_cell(stems, lambda stem: _from_symbol(stem + "00000000"), CONTRACT)
    others = contracts["scale_unknown"] | (pc.ascii_is_decimal(strikes).to_numpy(False) != 1)
    if others.any():
        contracts[others] = by_cell(cells.filter(others), _from_symbol, CONTRACT)
        strikes = pc.if_else(others, "0", strikes)
    contracts["strike"] += strikes.cast("int64").to_numpy() / 1000
    return contracts


def _from_columns(rows: Rows) -> np.ndarray:
    contracts = np.full(len(rows), np.array(_UNKNOWN, CONTRACT))
    expiry = rows.moments("expiry")
    utc = expiry.clock - expiry.offset
    # Yahoo's expiries are midnights of UTC, which an American clock shows as the evening before.
    contracts["expiry"] = np.where(utc % DAY == 0, utc // DAY, expiry.days)
    contracts["strike"] = rows.numbers("strike")
    if rows.is_call is not None:
        contracts["is_call"] = rows.is_call
    elif "side" in rows.columns:
        contracts["is_call"] = by_cell(rows.cells("side"), parse_side, float)
    else:
        contracts["is_call"] = by_cell(rows.cells("call_flag"), parse_flag, float)
    return contracts


def is_complete(contracts: np.ndarray) -> np.ndarray:
    return ~np.isnan(contracts["expiry"] + contracts["is_call"]) & (contracts["strike"] > 0)


def read_contracts(rows: Rows) -> np.ndarray:
    """A `CONTRACT` for each row, incomplete where the row names none."""
    if "symbol" not in rows.columns:
        return _from_columns(rows)
    contracts = _from_symbols(rows)
    known = is_complete(contracts)
    if known.all() or not rows.has("expiry"):
        return contracts
    beside = _from_columns(rows)
    if known.any():
        scale = 1000 if (beside["strike"] > 100 * contracts["strike"])[known].all() else 1
        beside["strike"] /= scale
        beside["scale_unknown"] = contracts["scale_unknown"][known].any()
    # Columns that contradict the symbols elsewhere can't stand in for a missing one.
    fields = ("expiry", "is_call", "strike")
    if not any((abs(beside[name] - contracts[name]) > 1e-3).any() for name in fields):
        contracts[~known] = beside[~known]
    return contracts


def refuse_incomplete(rows: Rows, contracts: np.ndarray, bad: np.ndarray) -> None:
    """Name the cell that leaves one of the `bad` rows without a contract."""
    if "symbol" in rows.columns:
        rows.refuse(bad, "symbol", "a contract symbol, such as SPY240621C00500000")
    rows.refuse(bad & np.isnan(contracts["expiry"]), "expiry", "a date, such as 2024-06-21")
    for role, expected in (("side", "call or put"), ("call_flag", "true or false")):
        if role in rows.columns:
            rows.refuse(bad & np.isnan(contracts["is_call"]), role, expected)
    rows.refuse(bad, "strike", "a positive number")


def are_thousandths(strike: np.ndarray, ask: np.ndarray) -> bool:
    """Whether strikes are written × 1,000, as by OptionMetrics.

    Column names don't tell, since people rename and rescale. Such strikes are nearly all multiples
    of 250, which real ones are not, and they dwarf the prices.
    """
    relative_price = (ask / strike)[ask > 0]
    are_round = np.mean(strike % 250 == 0) >= 0.8
    return bool(are_round and (not relative_price.size or np.median(relative_price) < 0.002))


def last_session(expiry: np.ndarray) -> np.ndarray:
    """Expiries, with the Saturdays of old moved to the Friday on which trading ended."""
    return expiry - ((expiry % 7 == _SATURDAY) & (expiry <= _LAST_SATURDAY_EXPIRY))


def _by_name(names: np.ndarray, change: Callable[[str], str]) -> np.ndarray:
    """Apply `change` once to each distinct root or ticker."""
    codes, distinct = pd.factorize(as_integers(names))
    return np.array([change(name.decode()) for name in distinct.view(NAME)], NAME).take(codes)


def _names(rows: Rows, role: str, needed: np.ndarray) -> np.ndarray:
    names = by_cell(rows.cells(role), lambda text: parse_root(text) or "", NAME)
    rows.refuse(needed & (names == b""), role, "a ticker, such as SPY")
    return names


def read_names(
    rows: Rows, contracts: np.ndarray, titles: Titles, default_ticker: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's ticker and root."""
    tickers, roots = contracts["ticker"], contracts["root"]
    unnamed = as_integers(roots) == 0
    if not unnamed.any():
        return tickers, roots

    roles = [role for role in ("ticker", "root") if rows.has(role)]
    if roles:
        stated = _names(rows, roles[0], unnamed)
    elif len(by_symbol := set(tickers[~unnamed])) == 1:
        stated = np.full(len(rows), by_symbol.pop(), NAME)
    elif by_symbol:
        rows.refuse(unnamed, "symbol", "a contract symbol, such as SPY240621C00500000")
    elif titles.ticker or default_ticker:
        stated = np.full(len(rows), titles.ticker or default_ticker, NAME)
    else:
        raise ChainError(
            "it names no ticker, and a ticker is never guessed: set VOL_TICKERS to that one "
            "ticker (in Python, pass ticker=), or add a ticker column"
        )
    tickers = np.where(unnamed, _by_name(stated, underlying), tickers)
    if "root" in roles:
        return tickers, np.where(unnamed, _names(rows, "root", unnamed), roots)
    return tickers, np.where(unnamed, _implied_roots(rows, stated, titles), roots)


def without_strays(rows: Rows, records: np.ndarray) -> np.ndarray:
    """Leave out of a stated ticker's chain the rows with another root, such as a merged company's.

    Their deliverable is unknown. A statement that no contract bears out is ignored.
    """
    stated = by_cell(rows.cells("chain_of"), lambda text: underlying(parse_root(text) or ""), NAME)
    stated, tickers = as_integers(stated), as_integers(records["ticker"])
    is_own = stated == tickers
    return records if is_own.all() else records[is_own | ~np.isin(stated, stated[is_own])]


def _implied_roots(rows: Rows, names: np.ndarray, titles: Titles) -> np.ndarray:
    """The roots that flags or a section's terms stand for: SPXW at the close, AMD1 if adjusted."""
    at_close, adjusted = titles.terms(rows.batch.lines)
    at_close |= by_cell(rows.cells("am_settled"), parse_flag, float) == 0
    adjusted |= rows.filled("adjusted") & (by_cell(rows.cells("adjusted"), parse_flag, float) != 0)
    roots = _by_name(names, lambda name: CLOSE_SETTLED_ROOT.get(name, name))
    roots = np.where(at_close, roots, names)
    return np.where(adjusted, _by_name(names, lambda name: name + "1"), roots)
