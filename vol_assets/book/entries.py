"""What a row of a book or of a trade history names: an instrument, a day and a quantity."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, lru_cache
from math import isfinite
from pathlib import Path

from vol_assets.book import layouts
from vol_assets.book.positions import occ_symbol
from vol_assets.market.calendar import NEW_YORK
from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import CLOSE_SETTLED_ROOT, parse_root, parse_symbol, underlying
from vol_assets.market.terms import is_european, monthly_expiry
from vol_assets.sources.files.cells import SIDES
from vol_assets.sources.files.dates import DAY, Moment, moment_readings
from vol_assets.sources.files.paths import AnyPath
from vol_assets.sources.files.statements import Row, Section, read_statement
from vol_assets.sources.files.tables import naming

_AS_OF = re.compile(r"as of (\w+[/-]\w+[/-]\d+)", re.IGNORECASE)
_FRIDAY = 4


@contextmanager
def open_statement(path: AnyPath) -> Iterator["Statement"]:
    """A `ChainError` in the `with` block gets the file's name before it."""
    with naming(str(path)):
        sections, rows = read_statement(Path(path).expanduser(), layouts.COLUMNS, _is_title)
        if not any(map(_has_holdings, sections)):
            raise ChainError("it has no header that names the columns symbol and quantity")
        rows = [row for row in rows if _has_holdings(row.section) and not _is_passed_over(row)]
        if len(sheets := sorted({row.section.sheet for row in rows})) > 1:
            raise ChainError(f"it holds two tables, {sheets[0]} and {sheets[1]}: keep one")
        for row in rows:
            if any(row.cells[len(row.section.names) :]) and row["symbol"]:
                raise ChainError(
                    f"line {row.line} has more cells than the header. Put a cell that holds the "
                    "separator in quotes"
                )
        yield Statement(rows)


def _is_title(text: str) -> bool:
    is_instrument = parse_root(text) or _in_words(text, "X") or text.startswith("/")  # a future
    return bool(layouts.TITLES.fullmatch(text) or not is_instrument)


def _has_holdings(section: Section) -> bool:
    if "Header" in section.names[1:2] and not layouts.FLEX_TITLES.fullmatch(section.names[0]):
        return False
    return "quantity" in section.columns and bool({"symbol", "description"} & {*section.columns})


def _is_passed_over(row: Row) -> bool:
    cells = zip(row.section.plain, row.cells, strict=False)
    is_repeat = any(cell.lower() in layouts.REPEATS.get(name, ()) for name, cell in cells)
    return is_repeat or bool(layouts.PASSED_TITLES.search(row.title))


class Statement:
    """The rows of a file that have a column of quantities."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows

    def symbol(self, row: Row, group: str = "") -> str:
        """A contract's symbol, a ticker for shares, or else words that are neither.

        `group` is the ticker above the row, in a layout that lists contracts under it.
        """
        named = row["symbol"]
        words = row.every("contract") + row.every("symbol") + row.every("description")
        kinds = [*row.every("kind"), row.title * bool(layouts.TITLES.fullmatch(row.title))]
        other = next(filter(layouts.OTHER_KINDS.search, kinds), "")
        if other := other or next((c for c in row.every("currency") if c.upper() != "USD"), ""):
            return f"{named or row['description']} ({other})"
        root = parse_root(group or named)
        found = next(filter(None, (_in_words(text, root) for text in words)), None)
        found = found or (root and self._in_columns(row, root))
        size = row.number(row["multiplier"])
        if found and not (size > 1 and size != 100):
            return found
        if not (found or _seems_an_option(row, words)):
            return named or row["description"]
        terms = [group, *words, row["expiry"], row["strike"], *filter(_is_right, row.cells)]
        return " ".join(dict.fromkeys(filter(None, terms))) + " (option)" * bool(root)

    def _in_columns(self, row: Row, root: str) -> str | None:
        right, strike = next(filter(_is_right, row.every("right")), ""), row.number(row["strike"])
        if right and strike > 0 and (expiry := self._day(row["expiry"])) and not row["contract"]:
            return _listed(root, expiry, SIDES[right.lower()], strike)
        return None

    def trade_date(self, row: Row) -> date | None:
        """The day in New York. A row that is booked late says as of when."""
        late = _AS_OF.search(" ".join(row.every("date") + row.every("direction")))
        return self._day(late[1] if late else _stamp(row))

    def _day(self, text: str) -> date | None:
        readings = moment_readings(text)
        return _in_new_york(readings[len(readings) > 1 and self._day_first]) if readings else None

    @cached_property
    def _day_first(self) -> bool:
        """The order that makes fewer dates impossible. US brokers put the month first."""
        faults, example = [0, 0], None
        for row in self.rows:
            contract = parse_symbol(_in_words(row["symbol"], None) or "")
            for text, last in (_stamp(row), contract and contract.expiry), (row["expiry"], None):
                days = [*map(_in_new_york, moment_readings(text))]
                numbers = re.match(r"(\d\d?)\D(\d\d?)\D", text)
                if numbers and len(days) == 1 and int(numbers[1]) != int(numbers[2]):
                    return int(numbers[1]) > 12
                for order, day in enumerate(days if len(days) > 1 else ()):
                    too_late = last and day > last + timedelta(7)
                    faults[order] += bool(too_late or day.weekday() > _FRIDAY)
                    example = example or f"{text!r} (line {row.line})"
        is_a_brokers = any({"description", "status"} & {*row.section.columns} for row in self.rows)
        if faults[0] == faults[1] and not is_a_brokers:
            raise ChainError(
                f"its dates are ambiguous: {example} may be day-first or month-first, and no other "
                "date or symbol settles it. Save the dates as YYYY-MM-DD"
            )
        return faults[1] < faults[0] and not is_a_brokers


def quantity(row: Row, symbol: str) -> float | None:
    """The row's number, negative if it says so itself. None where it gives none."""
    own = "contracts" if parse_symbol(symbol) else "shares"
    texts = [text for text in row.every("quantity") if not side_of(text)]
    if {"contracts", "shares"} <= {*row.section.columns} and row[own]:
        texts = row.every(own)
    if not (texts or row["short"]):
        return None
    # 2S is short or sold, as 2- is.
    written = re.sub(r"(?<=\d) ?S$", "-", texts[0]) if texts else "0"
    if not isfinite(count := row.number(written) - abs(row.number(row["short"] or "0"))):
        raise row.fault("quantity", "a number, negative if short")
    return count


@lru_cache(maxsize=4096)
def side_of(text: str) -> int:
    """−1 for words of selling or being short, 1 for those of buying or being long, or else 0."""
    text = text.replace("_", " ")
    if len(text) > 2:  # a letter counts only by itself
        text = re.sub(r"\b\w{1,2}\b", "", text)
    short, long = layouts.SHORT.search(text), layouts.LONG.search(text)
    if not (short or long) or any(map(str.isdigit, text[:1])):
        return 0
    return -1 if short and not (long and long.start() < short.start()) else 1


def _stamp(row: Row) -> str:
    return row["date"].partition(" as of")[0].partition(";")[0]


def _in_new_york(moment: Moment) -> date:
    is_zoned = isfinite(moment.offset) and moment.clock % DAY
    seconds = moment.clock - moment.offset if is_zoned else moment.clock
    return datetime.fromtimestamp(seconds, NEW_YORK if is_zoned else UTC).date()


def _is_right(text: str) -> bool:
    return text.lower() in SIDES


@lru_cache(maxsize=4096)
def _in_words(text: str, root: str | None) -> str | None:
    """The symbol of the standard contract that a text names, if it names one."""
    if contract := parse_symbol(text):
        # Only the spot can tell whether a share's round strike of 72500 is in thousandths.
        in_doubt = contract.scale_unknown and contract.strike >= 1000 and not contract.strike % 250
        is_dollars = is_european(underlying(contract.root)) and contract.strike < 50_000
        return text if in_doubt and not is_dollars else occ_symbol(*contract[:4])
    match = next(filter(None, (form.search(text.upper()) for form in layouts.CONTRACTS)), None)
    if not match or ((parts := match.groupdict()).get("size") or "100") != "100":
        return None
    if "symbol" in parts:
        return _in_words(parts["symbol"], root)
    days, root = moment_readings(parts["expiry"]), parse_root(parts.get("root") or root or "")
    if not (days and root):
        return None
    root = CLOSE_SETTLED_ROOT.get(root, root) if "WEEK" in (parts.get("series") or "") else root
    strike = float(parts["strike"].replace(",", ""))
    return _listed(root, _in_new_york(days[0]), parts["right"].startswith("C"), strike)


def _listed(root: str, expiry: date, is_call: bool, strike: float) -> str:
    """An index's own root has only the monthly expiries."""
    if root in CLOSE_SETTLED_ROOT and expiry != monthly_expiry(expiry.year, expiry.month):
        root = CLOSE_SETTLED_ROOT[root]
    return occ_symbol(root, expiry, is_call, strike)


def _seems_an_option(row: Row, words: list[str]) -> bool:
    only_contracts = "shares" in row.section.columns and not row.number(row["shares"] or "0")
    return bool(
        row.number(row["strike"]) > 0
        or row["expiry"]
        or row["contract"] not in ("", row["symbol"])
        or (only_contracts and row.number(row["contracts"] or "0"))
        or any(map(_is_right, row.every("right")))
        or any(cell.lower() in ("call", "put") for cell in row.cells if cell != row["symbol"])
        or any(map(layouts.OPTION_KINDS.search, row.every("kind")))
        or any(layouts.OPTION_WORDS.search(text.upper()) for text in words if not parse_root(text))
    )
