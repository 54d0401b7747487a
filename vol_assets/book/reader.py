"""A file of positions, as people and brokers save it."""

import re
from contextlib import suppress
from os import PathLike

import numpy as np

from vol_assets.book.positions import Book
from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import parse_root, parse_symbol
from vol_assets.sources.files.cells import SIDES, by_cell, parse_number
from vol_assets.sources.files.rows import Rows, read_table

MAX_POSITIONS = 20_000
_COLUMNS = {
    "symbol": ["symbol", "ticker", "instrument", "security"],
    "contract": ["optionsymbol", "contractsymbol", "occsymbol", "osisymbol", "contract", "option"],
    "quantity": ["quantity", "qty", "qtyquantity", "position", "pos", "contracts", "shares"],
    "direction": ["longshort", "buysell", "direction", "side"],
    "strike": ["strike", "strikeprice"],
}
_COLUMNS["symbol"] += _COLUMNS["contract"]
_TOTAL = re.compile(r"\b(sub)?totals?\b", re.IGNORECASE)
# An accountant's (5), and 5- as SAP writes it.
_NEGATIVE = re.compile(r"\((.*)\)|(.*)-")
_SHORT, _LONG = {"short", "sell", "sold", "s"}, {"long", "buy", "bought", "b", "l"}


def read_book(path: str | PathLike[str]) -> Book:
    """The positions in a file with the columns symbol and quantity. Repeated symbols are added up.

    Raises `ValueError`, naming the line, where a position could be misread. A symbol that can't be
    read stays in the book, and is named when the book is valued.
    """
    with read_table(path, _COLUMNS, ["symbol", "quantity"]) as rows:
        rows = rows.where(~_is_note(rows))
        symbols, quantities = _symbols(rows), _quantities(rows)
        rows.refuse(symbols == "", "symbol", "a contract symbol or a ticker")
        book = Book.netted(zip(symbols, quantities.tolist(), strict=True))
        if len(book.quantities) > MAX_POSITIONS:
            raise ChainError(f"it has too many positions: the limit is {MAX_POSITIONS:,}")
        # A row with a ticker and a strike is an option, which must not be valued as shares.
        is_share = np.array([parse_root(symbol) is not None for symbol in symbols], dtype=bool)
        has_strike = rows.numbers("strike") > 0
        rows.refuse(
            is_share & has_strike, "symbol", "a contract symbol, since the row has a strike"
        )
    return book


def _symbols(rows: Rows) -> np.ndarray:
    """The contract where a column gives one, and else the symbol: the ticker of a share."""
    symbols, contracts = (by_cell(rows.cells(role), str, object) for role in ("symbol", "contract"))
    is_contract = by_cell(rows.cells("contract"), lambda text: bool(parse_symbol(text)), bool)
    return np.where(is_contract, contracts, symbols)


def _is_note(rows: Rows) -> np.ndarray:
    """Totals, and rows such as a broker's line for cash, with no symbol and no quantity."""
    symbols = _symbols(rows)
    named = np.array([bool(parse_root(text) or parse_symbol(text)) for text in symbols], bool)
    totals = np.array([bool(_TOTAL.search(text)) for text in symbols], bool)
    return totals | ~(named | rows.filled("quantity"))


def _quantities(rows: Rows) -> np.ndarray:
    def decimal_comma() -> bool:
        with suppress(ChainError):  # where nothing else settles it, 1,000 shares are a thousand
            return rows.spelling.decimal_comma()
        return False

    def read(text: str) -> float:
        text = text.replace("–", "-")
        if negative := _NEGATIVE.fullmatch(text):
            text = f"-{negative[1] or negative[2]}"
        return parse_number(text, decimal_comma)

    quantities = by_cell(rows.cells("quantity"), read, float)
    rows.refuse(~np.isfinite(quantities), "quantity", "a number, negative for a short position")
    direction = by_cell(rows.cells("direction"), str.lower, object)
    long, short = np.isin(direction, list(_LONG)), np.isin(direction, list(_SHORT))
    rows.refuse(long & (quantities < 0), "quantity", "a positive number, since the row is long")
    understood = long | short | np.isin(direction, ["", *SIDES])  # a side may be call or put
    rows.refuse(~understood, "direction", "long or short")
    return np.where(short, -np.abs(quantities), quantities)
