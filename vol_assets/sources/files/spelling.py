"""What a single cell can't tell, settled once for a file from all of its cells."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow.compute as pc

from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import parse_symbol
from vol_assets.sources.files.cells import by_cell, has_decimal_comma
from vol_assets.sources.files.dates import SLACK_DAYS, day_number, parse_moments
from vol_assets.sources.files.layout import DATE_ROLES, STAMP_ROLES, Columns
from vol_assets.sources.files.tables import Batch, Table


class Spelling:
    """A file's batches, with its date order and decimal mark, each sought only when needed."""

    def __init__(self, table: Table, first: Batch | None = None) -> None:
        self.table = table
        self._first = first

    def batches(self) -> Iterator[Batch]:
        """All batches. Most files are one, which is then parsed only once."""
        if first := self._first:
            yield first
            yield from () if first.is_last else islice(self.table.batches(), 1, None)
            return
        for batch in self.table.batches():
            self._first = self._first or batch
            yield batch

    def decimal_comma(self) -> bool:
        return self._decimal_comma

    def day_first(self) -> bool:
        return self._day_first

    @cached_property
    def _decimal_comma(self) -> bool:
        layout = self.table.layout
        positions = layout.positions("bid", "ask", "strike") or layout.positions()
        columns = (pc.unique(batch.cells[i]) for batch in self.batches() for i in positions)
        texts = (str(cell) for column in columns for cell in column.drop_null().cast("string"))
        return has_decimal_comma(texts, self.table.separator)

    @cached_property
    def _day_first(self) -> bool:
        leg, example = next(iter(self.table.layout.legs.values())), None
        for batch in self.batches():
            month_first, day_first = (_contradictions(batch, leg, order) for order in (False, True))
            if month_first != day_first:
                return day_first < month_first
            example = example or _ambiguous_date(batch, leg)
        raise ChainError(
            f"its dates are ambiguous: {example or 'the date above the header'} may be day-first "
            "or month-first, and no other date or symbol settles it. Save the dates as YYYY-MM-DD"
        )


def _contradictions(batch: Batch, leg: Columns, day_first: bool) -> tuple[int, int]:
    """How many cells are no date in this order, and how many dates are then impossible."""
    days, invalid = {}, 0
    for role in DATE_ROLES:
        if role in leg:
            cells = batch.cells[leg[role]]
            days[role] = parse_moments(cells, lambda: day_first).days
            invalid += int(np.isnan(days[role]).sum())
    unknown = np.full(len(batch.lines), np.nan)
    expiry, traded = days.get("expiry", unknown), days.get("last_trade", unknown)
    stated = next((days[role] for role in STAMP_ROLES if role in days), unknown)
    impossible = int(((days.get("business_day", unknown) + 3) % 7 >= 5).sum())  # on a weekend
    if "symbol" in leg:
        by_symbol = by_cell(batch.cells[leg["symbol"]], _symbol_expiry, float)
        impossible += int((abs(expiry - by_symbol) > SLACK_DAYS).sum())
        expiry = by_symbol
    for earlier, later in ((stated, expiry), (traded, expiry), (traded, stated)):
        impossible += int((earlier - later > SLACK_DAYS).sum())
    if (age := (stated - traded)[~np.isnan(stated - traded)]).size and age.min() > SLACK_DAYS:
        impossible += age.size
    return invalid, impossible


def _symbol_expiry(text: str) -> float:
    contract = parse_symbol(text)
    return day_number(contract.expiry) if contract else np.nan


def _ambiguous_date(batch: Batch, leg: Columns) -> str | None:
    for role in (role for role in DATE_ROLES if role in leg):
        cells = batch.cells[leg[role]].cast("string")
        for text in pc.unique(cells).drop_null().to_pylist():
            if (match := re.match(r"(\d\d?)\D+(\d\d?)\D", text)) and int(match[1]) != int(match[2]):
                return f"{text!r} (line {batch.lines[pc.index(cells, text).as_py()]})"
    return None
