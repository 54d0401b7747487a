"""One small invented chain, written in each layout and saved in each way."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zipfile
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import groupby, product

import openpyxl

from vol_assets.market.calendar import NEW_YORK

DAY = date(2024, 3, 5)
EXPIRIES = [date(2024, 4, 5), date(2024, 6, 21), date(2025, 1, 17)]
SPOT = 1210.5


@dataclass(frozen=True)
class Quote:
    root: str
    expiry: date
    strike: float
    is_call: bool
    bid: float
    ask: float
    volume: int
    traded: datetime

    @property
    def letter(self):
        return "C" if self.is_call else "P"

    @property
    def word(self):
        return "call" if self.is_call else "put"

    @property
    def occ(self):
        return f"{self.root}{self.expiry:%y%m%d}{self.letter}{round(self.strike * 1000):08d}"


def make_quotes(day=DAY, root="XYZ", last_trade=(15, 59), bump=0.0):
    """Calls and puts on 3 expiries and 5 strikes. Two in three traded in the last minutes."""
    latest = datetime(day.year, day.month, day.day, *last_trade, tzinfo=NEW_YORK)
    grid = product(enumerate(EXPIRIES, 1), (True, False), (100, 1150, 1207.5, 1250, 1300))
    quotes = []
    for i, ((term, expiry), is_call, strike) in enumerate(grid):
        intrinsic = max((SPOT - strike) * (1 if is_call else -1), 0)
        bid = round(intrinsic + 12.35 * term + bump, 2) if intrinsic or strike > 100 else 0.0
        age = timedelta(seconds=i) if i % 3 != 2 else timedelta(days=14, minutes=i)
        ask = round(bid + 0.4, 2)
        quotes.append(Quote(root, expiry, strike, is_call, bid, ask, 125 * i, latest - age))
    return quotes


def expected(quotes):
    return sorted((q.root, q.expiry, float(q.strike), q.is_call, q.bid, q.ask) for q in quotes)


def found(chain):
    quotes = chain.quotes.assign(expiry=chain.quotes["expiry"].dt.date)
    columns = ["root", "expiry", "strike", "is_call", "bid", "ask"]
    return sorted(quotes[columns].itertuples(index=False, name=None))


def table(quotes, **columns):
    return [list(columns), *([cell(q) for cell in columns.values()] for q in quotes)]


def pairs(quotes):
    puts = {(q.expiry, q.strike): q for q in quotes if not q.is_call}
    return [(q, puts[q.expiry, q.strike]) for q in quotes if q.is_call]


def yfinance(quotes, **extra):
    columns = {
        "": quotes.index,
        "contractSymbol": lambda q: q.occ,
        "lastTradeDate": lambda q: str(q.traded.astimezone(UTC)),
        "strike": lambda q: q.strike,
        "lastPrice": lambda q: q.ask,
        "bid": lambda q: q.bid,
        "ask": lambda q: q.ask,
        "volume": lambda q: q.volume,
        "inTheMoney": lambda q: (q.strike < SPOT) == q.is_call,
        "contractSize": lambda q: "REGULAR",
    }
    return table(quotes, **columns | extra)


def long(quotes, **extra):
    columns = {
        "date": lambda q: DAY,
        "ticker": lambda q: q.root,
        "expiration": lambda q: q.expiry,
        "strike": lambda q: q.strike,
        "type": lambda q: q.word,
        "bid": lambda q: q.bid,
        "ask": lambda q: q.ask,
        "volume": lambda q: q.volume,
        "spot": lambda q: SPOT,
    }
    return table(quotes, **{name: cell for name, cell in (columns | extra).items() if cell})


def cboe_json(quotes, label=DAY):
    return table(
        quotes,
        session_date=lambda q: label,
        ticker=lambda q: "_" + q.root,
        expiry=lambda q: q.expiry,
        option=lambda q: q.occ,
        bid=lambda q: q.bid,
        bid_size=lambda q: 7,
        ask=lambda q: q.ask,
        last_trade_price=lambda q: q.ask,
        volume=lambda q: q.volume,
        last_trade_time=lambda q: f"{q.traded:%Y-%m-%dT%H:%M:%S}",
    )


_SIDE = ["Last Sale", "Net", "Bid", "Ask", "Vol", "Open Int"]


def _side(quote):
    return [quote.ask, 0, quote.bid, quote.ask, quote.volume, 9]


def _cboe_rows(quotes, spell):
    header = ["Expiration Date", "Calls", *_SIDE, "Strike", "Puts", *_SIDE]
    rows = [
        [spell(c.expiry), c.occ, *_side(c), f"{c.strike:.3f}", p.occ, *_side(p)]
        for c, p in pairs(quotes)
    ]
    return [header, *rows]


def cboe_table(quotes, title="Date: March 5, 2024 at 4:31 PM EST"):
    return [
        [],
        ["XYZ Holdings", f"Last: {SPOT}", "Change:  3.5"],
        [title, "Bid: 1210.4", "Ask: 1210.6", "Size: 9*11", "Volume: 1,039,449"],
        *_cboe_rows(quotes, lambda day: f"{day:%a %b %d %Y}"),
    ]


_OLD_TITLES = [
    ["XYZ (XYZ HOLDINGS)", SPOT, 1.98],
    ["Mar 05 2024 @ 20:42 ET", "Bid", 1210.4, "Ask", 1210.6, "Size", "1x2", "Vol", 74649],
]


def cboe_dat(quotes):
    return [*_OLD_TITLES, *_cboe_rows(quotes, lambda day: f"{day:%m/%d/%Y}")]


def cboe_described(quotes):
    def cells(q, venue):
        month = chr(ord("A" if q.is_call else "M") + q.expiry.month - 1)
        code = f"{q.root}{q.expiry:%y%d}{month}{q.strike:g}{venue}"
        prices = [0, 0, 0, q.ask + 1, 0, 0] if venue else _side(q)
        return [f"{q.expiry:%y %b} {q.strike:.2f} ({code})", *prices]

    rows = [[*cells(c, v), *cells(p, v), ""] for c, p in pairs(quotes) for v in ("", "-E")]
    return [*_OLD_TITLES, ["Calls", *_SIDE, "Puts", *_SIDE, ""], *rows]


def datashop(quotes):
    return table(
        quotes,
        underlying_symbol=lambda q: "^" + q.root,
        quote_date=lambda q: DAY,
        root=lambda q: q.root,
        expiration=lambda q: q.expiry,
        strike=lambda q: q.strike,
        option_type=lambda q: q.letter,
        trade_volume=lambda q: q.volume,
        bid_1545=lambda q: q.bid + 1,
        ask_1545=lambda q: q.ask + 1,
        bid_size_eod=lambda q: 3,
        bid_eod=lambda q: q.bid,
        ask_eod=lambda q: q.ask,
    )


def datashop_interval(quotes, moment=datetime(2024, 3, 5, 16)):
    return table(
        quotes,
        underlying_symbol=lambda q: q.root,
        quote_datetime=lambda q: str(moment),
        root=lambda q: q.root,
        expiration=lambda q: q.expiry,
        strike=lambda q: q.strike,
        option_type=lambda q: q.letter,
        trade_volume=lambda q: q.volume,
        bid=lambda q: q.bid,
        ask=lambda q: q.ask,
    )


def optionsdx(quotes):
    names = "QUOTE_UNIXTIME QUOTE_DATE QUOTE_TIME_HOURS UNDERLYING_LAST EXPIRE_DATE C_VOLUME "
    names += "C_SIZE C_BID C_ASK STRIKE P_BID P_ASK P_VOLUME"
    shared = [int(datetime(2024, 3, 5, 16, tzinfo=NEW_YORK).timestamp()), DAY, 16.0, SPOT]
    rows = [
        [*shared, c.expiry, c.volume, "1 x 2", c.bid, c.ask, c.strike, p.bid, p.ask, p.volume]
        for c, p in pairs(quotes)
    ]
    return [[f" [{name}]" for name in names.split()], *rows]


def optionmetrics(quotes, **extra):
    columns = {
        "secid": lambda q: 101,
        "date": lambda q: f"{DAY:%Y%m%d}",
        "exdate": lambda q: f"{q.expiry:%Y%m%d}",
        "cp_flag": lambda q: q.letter,
        "strike_price": lambda q: round(q.strike * 1000),
        "best_bid": lambda q: q.bid,
        "best_offer": lambda q: q.ask,
        "volume": lambda q: q.volume,
    }
    return table(quotes, **columns | extra)


def optionmetrics_symbols(quotes):
    def symbol(q):
        return f"{q.root} {q.expiry:%y%m%d}{q.letter}{round(q.strike * 1000)}"

    return optionmetrics(quotes, symbol=symbol)


def thinkorswim(quotes, codes=False, stated="3/5/24 19:55:08", terms=lambda quote: "100"):
    def own(quote, cells):
        return [*[f".{quote.occ[:-8]}{quote.strike:g}"] * codes, *cells]

    extra = ["Option Code"] * codes + ["Volume", "Impl Vol"]
    prices = ["BID", "BX", "ASK", "AX"]
    header = ["", "", *extra, *prices, "Exp", "Strike", *prices, *extra, "", ""]
    rows = [[f"Stock quote and option quote for {quotes[0].root} on {stated}"], [], ["UNDERLYING"]]
    rows += [
        ["LAST", "LX", "BID", "BX", "ASK", "AX", "Volume"],
        [SPOT, "N", 1, "P", 2, "P", "4,063"],
    ]
    for expiry, group in groupby(pairs(quotes), lambda pair: pair[0].expiry):
        section, spelled = list(group), f"{expiry.day} {expiry:%b %y}".upper()
        rows += [[], [f"{spelled}  ({(expiry - DAY).days})  {terms(section[0][0])}"], header]
        for c, p in section:
            middle = [c.bid, "X", c.ask, "X", spelled, c.strike, p.bid, "J", p.ask, " "]
            ends = own(c, [c.volume, "<empty>"]), own(p, [p.volume, "--"])
            rows.append(["", "", *ends[0], *middle, *ends[1], "", ""])
    return rows


def thinkorswim_codes(quotes):
    return thinkorswim(quotes, codes=True)


LAYOUTS = [
    *(yfinance, long, cboe_json, cboe_table, cboe_dat, cboe_described),
    *(datashop, datashop_interval, optionsdx, optionmetrics, optionmetrics_symbols),
    *(thinkorswim, thinkorswim_codes),
]


def as_text(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def zipped(members):
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return contents.getvalue()


def workbook(sheets):
    """Numbers and dates go in typed cells. Excel knows no time zones."""
    book, contents = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([str(cell) if getattr(cell, "tzinfo", None) else cell for cell in row])
    book.save(contents)
    return contents.getvalue()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def as_json(rows, wrap=lambda records: records):
    return json.dumps(wrap(records(rows)), default=str, indent=1).encode()


def _each(kind, change):
    return lambda rows: [[change(c) if isinstance(c, kind) else c for c in row] for row in rows]


def _dates(form):
    return _each(date, lambda day: format(day, form))


def _decimal_commas(rows):
    def change(cell):
        text = f"{cell:,.2f}" if isinstance(cell, float) else str(cell)
        is_number = re.fullmatch(r"(Last: )?[\d,]+\.\d+", text)
        return text.translate(str.maketrans(",.", ".,")) if is_number else cell

    return _each(object, change)(rows)


def _padded(rows):
    width = max(map(len, rows))
    return [[*row, *[""] * (width - len(row))] for row in rows]


def _header(rows):
    return next(i for i, row in enumerate(rows) if len(row) == len(rows[-1]))


def _reversed(rows):
    above = rows[: _header(rows)]
    return above + [row[::-1] for row in rows[len(above) :]]


# Changes to the cells, which may be combined, and then ways to turn the cells into bytes.
EDITS = {
    "as it is": lambda rows: rows,
    "reversed columns": _reversed,
    "repeated header": lambda rows: [*rows[:-4], rows[_header(rows)], *rows[-4:]],
    "day first": _dates("%d/%m/%Y"),
    "month first": _dates("%m/%d/%y"),
    "dotted dates": _dates("%d.%m.%Y"),
    "named months": _dates("%d-%b-%y"),
    "long dates": _dates("%A, %B %d, %Y"),
    "SAS dates": _dates("%d%b%Y"),
    "midnights": _dates("%Y/%m/%d 00:00:00"),
    "serial dates": _each(date, lambda day: (day - date(1899, 12, 30)).days),
    "dollars and thousands": _each(float, lambda number: f"${number:,.2f}"),
    "decimal commas": _decimal_commas,
    "upper case": _each(str, str.upper),
    "lower case": _each(str, str.lower),
    "padded cells": _each(object, lambda cell: f"  {cell} "),
    "empty rows": lambda rows: [[], *rows[:-2], [], ["  "], [""] * len(rows[-1]), *rows[-2:], []],
    "title rows": lambda rows: [["Option chain export"], ["Printed", "2025-11-30"], [], *rows],
    "footer": lambda rows: [*rows, [], ["Quotes are delayed by 15 minutes"], ["Total", 30]],
    "through a spreadsheet": _padded,
}
SAVES = {
    "commas": lambda rows: as_text(rows).encode(),
    "semicolons": lambda rows: as_text(rows, ";").encode(),
    "sep line": lambda rows: ("sep=;\n" + as_text(rows, ";")).encode(),
    "tabs": lambda rows: as_text(rows, "\t").encode(),
    "pipes": lambda rows: as_text(rows, "|").encode(),
    "all quoted": lambda rows: as_text(rows, quoting=csv.QUOTE_ALL).encode(),
    "BOM and CRLF": lambda rows: as_text(rows, lineterminator="\r\n").encode("utf-8-sig"),
    "CR, unended": lambda rows: as_text(rows, lineterminator="\r").rstrip("\r").encode(),
    "gzip": lambda rows: gzip.compress(as_text(rows).encode()),
    "bz2": lambda rows: bz2.compress(as_text(rows).encode()),
    "xz": lambda rows: lzma.compress(as_text(rows).encode(), preset=0),
    "zip": lambda rows: zipped(
        {"a/b.csv": as_text(rows), "__MACOSX/a/._b.csv": "x", "meta.json": "{}", "README": "x"}
    ),
    "gzip in a zip": lambda rows: zipped({"b.gz": gzip.compress(as_text(rows).encode())}),
    "UTF-16": lambda rows: as_text(rows, "\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16, unmarked": lambda rows: gzip.compress(as_text(rows).encode("utf-16-be")),
    "Excel": lambda rows: workbook({"About": [["Ticker", "Date"], ["XYZ", DAY]], "Quotes": rows}),
}
# For the layouts that are a header and a row for each contract.
RECORD_SAVES = {
    "JSON": as_json,
    "wrapped JSON": lambda rows: as_json(rows, lambda records: {"ok": 1, "results": records}),
    "JSON in UTF-16": lambda rows: as_json(rows).decode().encode("utf-16"),
    "JSON Lines": lambda rows: "".join(
        json.dumps(record, default=str) + "\r\n" for record in records(rows)
    ).encode("utf-8-sig"),
}
