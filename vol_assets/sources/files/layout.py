"""Which column holds what, worked out from a header and the first rows below it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import parse_root, parse_symbol
from vol_assets.sources.files import aliases
from vol_assets.sources.files.aliases import ALIASES, PER_SIDE
from vol_assets.sources.files.cells import (
    EMPTY,
    ERROR_CELL,
    SIDES,
    is_number,
    parse_flag,
    parse_number,
)
from vol_assets.sources.files.dates import is_date, parse_time_of_day

Columns = dict[str, int]  # role -> position
Sample = Sequence[Sequence[object]]  # the first cells of each column

STAMP_ROLES = ["quote_time", "quote_date", "saved_at"]
DATE_ROLES = ["expiry", "last_trade", *STAMP_ROLES, "business_day"]  # of a rate or a dividend
_REQUIRED = {
    "bid": "bid",
    "ask": "ask",
    "strike": "strike",
    "expiry": "expiry",
    "side": "option_type (call or put)",
}


def _index() -> dict[str, list[tuple[str, int, bool | None]]]:
    """Name -> each role that it may have, its rank there, and the side that it is marked with."""
    index: dict[str, list[tuple[str, int, bool | None]]] = defaultdict(list)
    for role, names in ALIASES.items():
        for rank, name in enumerate(dict.fromkeys(names)):
            index[name].append((role, rank, None))
            for mark in aliases.REPEAT_MARKS if role in (*PER_SIDE, "expiry", "strike") else ():
                index[name + mark].append((role, rank, None))
            for is_call, marks in aliases.SIDE_MARKS.items() if role in PER_SIDE else ():
                for mark in marks:
                    index[mark + name].append((role, rank, is_call))
                    index[name + mark].append((role, rank, is_call))
    return dict(index)


_NAMES = _index()
_contract = lru_cache(maxsize=256)(parse_symbol)  # several roles look at a sample's symbols
_LETTER = re.compile("[a-z]", re.IGNORECASE)
_ABROAD = {role: re.compile(pattern, re.IGNORECASE) for role, pattern in aliases.ABROAD.items()}


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    return re.sub(r"\((?:\$|usd)\)|[^a-z0-9]", "", name.lower())


def known_roles(names: Sequence[str]) -> set[str]:
    """The roles that the cells of a row would have, if that row were the header."""
    return {role for name in names for role, _, _ in _NAMES.get(plain_name(name), ())}


class Layout(NamedTuple):
    names: list[str]
    # A leg is the columns of one option in a row. A long layout has one, under None. A wide layout
    # has the calls' under True and the puts' under False.
    legs: dict[bool | None, Columns]

    def positions(self, *roles: str) -> list[int]:
        """The columns with these roles, or with any role."""
        pairs = (pair for leg in self.legs.values() for pair in leg.items())
        return sorted({position for role, position in pairs if not roles or role in roles})


class Form(NamedTuple):
    """A kind of table, such as chains or rates: how to find its header and its columns' roles."""

    roles: Callable[[Sequence[str]], set[str]]  # of a row's cells, were it the header
    enough: set[str]  # the roles that end the search for a header
    layout: Callable[[list[str], Sample, Sequence[str]], Layout]
    what: str  # for messages
    short_rows: bool = False  # a table that people type may omit a row's last, empty cells
    keep_percent: bool = False  # see `workbooks.sheets`


class NoTable(ChainError):
    """A file holds nothing like the table that was sought, as opposed to a flawed one."""


def _could_be_date(text: str) -> bool:
    # A plain number, such as a time to maturity, is no date. A date that is spelled strangely
    # keeps its column's role, so that the refusal can name it.
    return not (is_number(text) or parse_time_of_day(text)) or is_date(text)


_FITS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(DATE_ROLES, _could_be_date),
    "saved_at": is_date,
    "side": lambda text: text.lower() in SIDES,
    "ticker": lambda text: not (is_number(text) or _contract(text)),
    "call_flag": lambda text: parse_flag(text) in (0, 1),
    "root": parse_root,
    "spot": is_number,
}


def _mostly(values: Counter[str], fits: Callable[[str], object]) -> bool:
    needed, spare = (values.total() + 1) // 2, values.total() // 2
    for value, count in values.items():
        needed, spare = (needed - count, spare) if fits(value) else (needed, spare - count)
        if needed <= 0 or spare < 0:
            break
    return needed <= 0


def _is_value(text: str) -> bool:
    """An error cell is none. It is refused later, and must not cost its column a role."""
    return text.strip().lower() not in EMPTY and not ERROR_CELL.match(text.strip())


def _values(cells: Sequence[object]) -> Counter[str]:
    counts = Counter(map(str.strip, map(str, cells)))
    return Counter({text: count for text, count in counts.items() if _is_value(text)})


def find_layout(names: list[str], cells: Sample, above: Sequence[str] = ()) -> Layout:
    """Give the columns their roles. `above` is the row above the header, which may name sides."""
    if not cells:
        raise NoTable("it has a header but no rows")
    values = cache(lambda i: _values(cells[i]))
    # Only a column with letters can hold symbols or sides. The others have a known name, or no use.
    texts = ("".join([cell for cell in column if type(cell) is str]) for column in cells)
    worded = [i for i, text in enumerate(texts) if _LETTER.search(text)]
    filled = [i for i in worded if values(i)]
    symbols = [i for i in filled if _mostly(values(i), _contract)]

    ranked: dict[tuple[str, bool | None], list[tuple[bool, int, int]]] = defaultdict(list)
    for i, name in enumerate(names):
        for role, rank, is_call in _NAMES.get(plain_name(name), ()):
            if role in STAMP_ROLES and values(i) and _mostly(values(i), parse_time_of_day):
                role = "time_of_day"
            if role in _ABROAD and (abroad := next(filter(_ABROAD[role].match, values(i)), 0)):
                raise ChainError(
                    f"its options are not US-listed, as {abroad!r} in column {name!r} shows: "
                    "only the US calendar, rates and contract terms are supported"
                )
            if role not in _FITS or _mostly(values(i), _FITS[role]):
                ranked[role, is_call].append((not any(map(_is_value, map(str, cells[i]))), rank, i))
    columns = {role: min(found)[2] for (role, side), found in ranked.items() if side is None}
    if "side" not in columns and not symbols:
        by_value = [i for i in filled if i not in columns.values()]
        by_value = [i for i in by_value if _mostly(values(i), _FITS["side"])]
        columns |= {"side": by_value[0]} if len(by_value) == 1 else {}

    def repeats(role: str) -> list[int]:
        found = ranked.get((role, None), [])
        return [i for _, rank, i in found if rank == min(found)[1]]

    def symbol_of(is_call: bool) -> Columns:
        for i in symbols:
            if {c.is_call for c in map(_contract, values(i)) if c} == {is_call}:
                return {"symbol": i}
        return {}

    shared = {role: i for role, i in columns.items() if role not in (*PER_SIDE, "side")}
    legs: dict[bool | None, Columns] = {}
    if any(role == "bid" and side is not None for role, side in ranked):
        for is_call in (True, False):
            own = {role: min(found)[2] for (role, side), found in ranked.items() if side is is_call}
            legs |= {is_call: shared | own | symbol_of(is_call)} if own else {}
    elif len(repeats("bid")) == len(repeats("ask")) == 2:
        labels = [SIDES.get(plain_name(name)) for name in (*above, *names)]
        if symbol_of(True) and symbol_of(False):
            calls_first = symbol_of(True)["symbol"] < symbol_of(False)["symbol"]
        elif True in labels and False in labels:
            calls_first = labels.index(True) < labels.index(False)
        else:
            calls_first = _calls_come_first(cells, columns.get("strike"), *repeats("ask"))
        for turn, is_call in enumerate((calls_first, not calls_first)):
            own = {role: repeats(role)[turn] for role in PER_SIDE if len(repeats(role)) == 2}
            legs[is_call] = shared | own | symbol_of(is_call)
    else:
        legs[None] = columns | ({"symbol": symbols[0]} if symbols else {})
    for side, leg in legs.items():
        _check_complete({*leg} if side is None else {*leg, "side"}, names)
    return Layout(names, legs)


def _calls_come_first(sample: Sample, strike: int | None, left: int, right: int) -> bool:
    """As the strike rises, a call's price falls and a put's rises."""
    cells = [] if strike is None else zip(sample[strike], sample[left], sample[right], strict=True)
    rows = [[parse_number(str(cell), lambda: False) for cell in row] for row in cells]
    steps = [(k - j) * (c - p - b + q) for (j, b, q), (k, c, p) in pairwise(rows)]
    falls, rises = sum(step < 0 for step in steps), sum(step > 0 for step in steps)
    if max(falls, rises) < 3 * min(falls, rises) + 2:
        raise ChainError(
            "it has two bid columns, and nothing says which is the calls': "
            "name the columns call_bid, call_ask, put_bid and put_ask"
        )
    return falls > rises


def _check_complete(known: set[str], names: list[str]) -> None:
    known |= {"strike", "expiry", "side"} if "symbol" in known else set()
    known |= {"side"} if "call_flag" in known else set()
    if missing := [label for role, label in _REQUIRED.items() if role not in known]:
        shown = ", ".join(name.strip()[:30] for name in names[:40] if name.strip())
        raise (ChainError if known >= {"bid", "strike"} else NoTable)(
            f"it has no usable column for {' or '.join(missing)}: add one with that name, "
            f"or rename the column that holds it. Its columns are: {shown}"
        )


_WHAT = "an option chain's columns (such as strike, bid and ask)"
CHAIN = Form(known_roles, {"bid", "ask", "strike"}, find_layout, _WHAT)
