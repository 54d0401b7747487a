"""A file of trades, in four columns or as brokers save their history."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import pandas as pd

from vol_assets.book import layouts
from vol_assets.book.entries import Statement, open_statement, quantity, side_of
from vol_assets.book.positions import Trade, instrument
from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import parse_symbol
from vol_assets.sources.files.paths import AnyPath
from vol_assets.sources.files.statements import Row

MAX_TRADES = 100_000
# What an amount may hold besides the listed fees, in dollars: the rounding of an average price,
# and the exchanges' and regulators' fees. A file that lists no fees may hold a commission too.
_FOR_A_SHARE, _FOR_A_CONTRACT, _FOR_A_DOLLAR, _COMMISSION = 0.005, 1.0, 1e-4, 7.0


def read_trades(path: AnyPath) -> pd.DataFrame:
    """The columns date, symbol, quantity, price, fees, closes and problem, in order of date.

    A sale's quantity is negative, a price is for one share, and fees are the trade's dollars.
    `closes` is true where the file says that the trade closes a position. Rows that move only cash
    are passed over. A row that changes a position but is no trade, such as a transfer, has a
    `problem`. Raises `ValueError`, naming the line, where a trade could be misread.
    """
    with open_statement(path) as statement:
        rows = [row for row in statement.rows if "date" in row.section.columns]
        if statement.rows and not rows:
            raise ChainError("it has no column named date. Give a file of positions as VOL_BOOK")
        if len(rows) > MAX_TRADES:
            raise ChainError(f"it has too many trades: the limit is {MAX_TRADES:,}")
        trades = list(_with_signs(_entries(statement, rows)))
    return pd.DataFrame(trades, columns=Trade._fields).astype({"symbol": "str", "problem": "str"})


def _entries(statement: Statement, rows: list[Row]) -> Iterator[tuple[Trade, bool]]:
    """Each trade, and whether it is a removal: an expiry, an assignment or an exercise."""
    is_signed, day = any(row.number(row["amount"]) < 0 for row in rows), None
    for row in rows:
        # A broker may repeat the description in the action, and a fund's name may say "short".
        actions = [text.replace(row["description"], "") for text in row.every("direction")]
        symbol, words = statement.symbol(row), " ".join(actions).replace("_", " ")
        side = next(filter(None, map(side_of, actions)), 0)
        is_total = any(map(layouts.TOTALS.search, (row["date"], row["symbol"])))
        # An order for a spread has a row of its own, above those of its legs.
        is_order = row["status"] and not row["symbol"]
        is_unfilled = layouts.UNFILLED.search(row["status"]) and "filled" not in row.section.plain
        if (is_total and not statement.trade_date(row)) or is_order or is_unfilled:
            continue
        if (count := quantity(row, symbol)) is None and row["price"] and (side or not words):
            raise row.fault("quantity", "a number, negative for a sale")
        if not count:
            continue
        is_later_leg = "spread" in row.section.plain and not row["date"]
        if not (day := day if is_later_leg else statement.trade_date(row)):
            raise row.fault("date", "a date, such as 2026-08-03")
        if not symbol:
            raise row.fault("symbol", "a contract symbol or a ticker")
        is_option = parse_symbol(symbol) is not None
        if is_option and layouts.REMOVED.search(words):
            paid = abs(row.number(row["amount"] or "0")) * ("cash" in words.lower())
            price = paid / abs(count) / instrument(symbol).multiplier
            yield Trade(day, symbol, count, price, closes=True), True
        elif words and not side and not (count < 0 and row["price"]) and not _is_plain(row, words):
            problem = f"is in a row that is no trade, on {day}: {words[:40]}"
            yield Trade(day, symbol, count, 0.0, problem=problem), False
        else:
            if side > 0 > count:
                raise row.fault("quantity", "a positive number, since the row is a purchase")
            trade = _priced(
                row, Trade(day, symbol, side * abs(count) or count, 0), is_signed or not side
            )
            # Brokers' histories say "sell short", so there a plain sale is of shares that are held.
            sells = side < 0 and not is_option and row["amount"] and not layouts.OPENS.search(words)
            codes = re.split(r"\W", row["code"])
            closes = (sells or layouts.CLOSES.search(words) or "C" in codes) and "O" not in codes
            yield trade._replace(closes=bool(closes)), False


def _is_plain(row: Row, words: str) -> bool:
    """Whether a priced row's words say only what it is, and not what happened to it."""
    kinds = r"calls?|puts?|c|p|o|stock|shares?|options?|equity|etf|trade|cash|margin|to|open|close"
    return bool(row["price"]) and not re.sub(rf"\b({kinds})\b|\W", "", words.lower())


def _priced(row: Row, trade: Trade, is_signed: bool) -> Trade:
    """The trade with its price and fees. Where the row has an amount, that is its cash."""
    ticker, is_share, multiplier = instrument(trade.symbol)
    if not ticker:
        return trade
    price, fees = row.number(row["price"]), [row.number(text) for text in row.every("fees")]
    if {*row.section.plain} >= layouts.PRICED_BY_CONTRACT:
        price = abs(price) / multiplier
    if not 0 <= price < math.inf:
        raise row.fault("price", "the price of one share, such as 1.10")
    if not math.isfinite(listed := abs(sum(fees))):
        raise row.fault("fees", "dollars, such as 0.65")
    trade = trade._replace(price=price, fees=listed)
    gross, amount = -trade.quantity * multiplier * price, row.number(row["amount"])
    amount = amount if is_signed else math.copysign(amount, gross)
    if not row["amount"] or abs(amount - gross) < 0.005:
        return trade
    room = abs(trade.quantity) * (_FOR_A_SHARE if is_share else _FOR_A_CONTRACT)
    room += _FOR_A_DOLLAR * abs(gross) + (0.01 if "fees" in row.section.columns else _COMMISSION)
    if not abs(gross - listed - amount) <= room:
        raise row.fault(
            "amount",
            f"about {gross - listed:,.2f}, the cash for {trade.quantity:g} at {price:g}. Check the "
            "row's quantity, price and sign",
        )
    return trade._replace(fees=round(gross - amount, 6))


def _with_signs(entries: Iterator[tuple[Trade, bool]]) -> Iterator[Trade]:
    """A removal takes its sign from the position. Files run forwards or backwards, so within a day
    what opens comes first."""
    held, removed = defaultdict[str, float](float), set[tuple[date, str]]()
    for trade, is_removal in sorted(
        entries, key=lambda e: (e[0].date, e[0].closes, e[1] > e[0].price)
    ):
        if is_removal and held[trade.symbol]:
            trade = trade._replace(quantity=-math.copysign(trade.quantity, held[trade.symbol]))
            removed.add(trade[:2])
        elif is_removal and trade[:2] in removed:
            continue  # its cash settlement had a row too
        held[trade.symbol] += trade.quantity
        yield trade
