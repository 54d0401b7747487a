"""A file of positions, as people and brokers save it."""

import math
from collections.abc import Iterator

from vol_assets.book import layouts
from vol_assets.book.entries import Statement, open_statement, quantity, side_of
from vol_assets.book.positions import Book
from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import parse_root, parse_symbol
from vol_assets.sources.files.cells import EMPTY, SIDES
from vol_assets.sources.files.dates import is_date
from vol_assets.sources.files.paths import AnyPath
from vol_assets.sources.files.statements import Row, Section

MAX_POSITIONS = 20_000
_SIDE_COLUMNS = {"longshort", "ls", "buysell", "bs", "direction", "side"}  # they say nothing else


def read_book(path: AnyPath) -> Book:
    """The positions in a file with the columns symbol and quantity, or in a broker's export.

    Repeated symbols are added up. Raises `ValueError`, naming the line, where a position could be
    misread. What can't be valued stays in the book, and is named when the book is valued.
    """
    with open_statement(path) as statement:
        sections: dict[Section, list[Row]] = {}
        for row in statement.rows:
            sections.setdefault(row.section, []).append(row)
        held = [rows for rows in sections.values() if not is_history(rows)]
        if sections and not held:
            raise ChainError(
                "it is a trade history, or has the positions of several days. Give trades as "
                "VOL_TRADES or to read_trades, and as a book one day's positions"
            )
        book = Book.netted(lot for rows in held for lot in _positions(statement, rows))
        if len(book.quantities) > MAX_POSITIONS:
            raise ChainError(f"it has too many positions: the limit is {MAX_POSITIONS:,}")
    return book


def is_history(rows: list[Row]) -> bool:
    """Whether a section's rows are dated as trades are, and not all as of one moment."""
    section = rows[0].section
    if "date" not in section.columns:
        return False
    words = " ".join(text for row in rows for text in row.every("direction")).lower()
    return (
        len({row["date"] for row in rows} - {""}) > 1
        or bool(layouts.TRADE_DATES & {*section.plain} or {"fees", "status"} & {*section.columns})
        or any(word in words for word in ("buy", "sell", "bought", "sold", "bto", "sto "))
    )


def _positions(statement: Statement, rows: list[Row]) -> Iterator[tuple[str, float]]:
    whole, lots = 0.0, list[tuple[Row, float]]()
    is_grouped = {*rows[0].section.plain} >= layouts.GROUPED_BY_UNDERLYING
    named = _grouped(statement, rows) if is_grouped else ((r, statement.symbol(r)) for r in rows)
    for row, symbol in named:
        if _is_note(row, symbol):
            continue
        count = _signed_quantity(row, symbol)
        written = row.cells[row.position("symbol") or 0]
        if written == "--" or ("/" in written and is_date(written)):
            lots.append((row, count))
            continue
        _check_lots(whole, lots)
        if not symbol:
            raise row.fault("symbol", "a contract symbol or a ticker")
        whole, lots = count, []
        yield symbol, count
    _check_lots(whole, lots)


def _grouped(statement: Statement, rows: list[Row]) -> Iterator[tuple[Row, str]]:
    """Rows under a ticker's own: first the company's name for its shares, then its contracts."""
    groups: list[list[Row]] = []
    for row in rows:
        is_due = groups and len(groups[-1]) == 1 and not groups[-1][0]["quantity"]
        if not groups or (" " not in row["symbol"] and not (is_due and row["quantity"])):
            groups.append([])
        groups[-1] += [] if " " in row["symbol"] and _is_note(row, "") else [row]
    for head, *members in filter(None, groups):
        ticker = head["symbol"]
        if not members and head["quantity"]:
            yield head, ticker
        for row in members:
            symbol = statement.symbol(row, ticker)
            if not (
                parse_symbol(symbol)
                or (symbol.startswith(f"{ticker} ") and symbol != row["symbol"])
            ):
                symbol = (
                    ticker if row is members[0] and parse_root(ticker) else f"{ticker} {symbol}"
                )
            yield row, symbol


def _is_note(row: Row, symbol: str) -> bool:
    """Totals, and rows such as a broker's line for cash, with no instrument and no quantity."""
    if layouts.TOTALS.search(row["symbol"] or row["description"]):
        return not parse_symbol(symbol)
    is_counted = (row["quantity"] and not {"$", "%"} & {*row["quantity"]}) or row["short"]
    return not (is_counted or parse_symbol(symbol) or parse_root(symbol) not in (None, "CASH"))


def _check_lots(whole: float, lots: list[tuple[Row, float]]) -> None:
    """A broker may list a position's lots under it, with their dates in place of its symbol."""
    if lots and not math.isclose(sum(count for _, count in lots), whole, abs_tol=1e-3):
        raise lots[0][0].fault("symbol", "a symbol, since its rows are no lots of the one above")


def _signed_quantity(row: Row, symbol: str) -> float:
    if (count := quantity(row, symbol)) is None:
        raise row.fault("quantity", "a number, negative if short")
    sides, section = set[int](), row.section
    for i, (name, text) in enumerate(zip(section.plain, row.cells, strict=False)):
        if i in section.columns.get("direction", ()):
            sides.add(side_of(text))
            if name in _SIDE_COLUMNS and text.lower() not in (*EMPTY, *SIDES) and not side_of(text):
                raise row.fault("direction", "long or short")
        elif count > 0 and not layouts.NO_SIDES.search(name) and _says_short(row, i):
            raise ChainError(
                f"line {row.line} has {text!r} in column {section.names[i]!r}, but a positive "
                "quantity. If it is short, make the quantity negative, and else rename the column"
            )
    if 1 in sides and (count < 0 or -1 in sides):
        raise row.fault("quantity", "a positive number, since the row is long")
    return -abs(count) if -1 in sides or row.number(row["value"]) < 0 else count


def _says_short(row: Row, column: int) -> bool:
    text, name = row.cells[column], row.section.plain[column]
    if column in row.section.columns.get("symbol", ()):
        return False
    is_flag = name in ("short", "isshort") and text.lower() in ("y", "yes", "true", "1", "x")
    return is_flag or bool(layouts.SHORT.fullmatch(text))
