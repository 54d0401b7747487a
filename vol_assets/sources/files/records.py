"""A table's quotes as typed records, batch by batch. Only a row that quotes nothing is skipped."""

import re
from collections.abc import Iterator

import numpy as np

from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import parse_symbol
from vol_assets.sources.files import identify
from vol_assets.sources.files.cells import is_number
from vol_assets.sources.files.dates import is_date
from vol_assets.sources.files.layout import known_roles, plain_name
from vol_assets.sources.files.rows import Rows
from vol_assets.sources.files.spelling import Spelling
from vol_assets.sources.files.tables import Table
from vol_assets.sources.files.times import Kind, Times, read_stamps, read_trades, true_roles
from vol_assets.sources.files.titles import is_table_title, title_spot, title_stamp

RECORD = np.dtype(
    [
        ("ticker", identify.NAME),
        ("root", identify.NAME),
        ("expiry", np.int32),  # days since 1970
        ("is_call", bool),
        ("one_venue", bool),
        ("stamp_kind", np.int8),
        ("trade_kind", np.int8),
        *((name, float) for name in ("strike", "bid", "ask", "volume", "open_interest", "spot")),
        ("stamp", float),  # when the quote is said to have stood: see `times`
        ("last_trade", float),
    ]
)
_SUMMARY = re.compile(r"(grand |sub)?total|sum\b|average|count\b", re.IGNORECASE)


class RecordReader:
    def __init__(self, table: Table, default_ticker: str | None) -> None:
        self._table = table
        self._default_ticker = default_ticker
        self._spelling = Spelling(table)
        self._titles = {0: table.titles}  # by line; joined files have titles further down too
        self._thousandths: bool | None = None
        self._true_roles: dict[str, str | None] | None = None
        self._securities: set[str] = set()

    def __iter__(self) -> Iterator[np.ndarray]:
        for batch in self._spelling.batches():
            for line, cells in batch.ragged:
                self._pass_over_ragged(line, cells)
            legs = [self._read(Rows(batch, leg, self._spelling)) for leg in self._table.layout.legs]
            yield np.concatenate(legs)

    def _read(self, rows: Rows) -> np.ndarray:
        contracts = identify.read_contracts(rows)
        complete = identify.is_complete(contracts)
        if not complete.all():
            self._pass_over(rows, contracts, ~complete)
            rows, contracts = rows.where(complete), contracts[complete]
        records = np.zeros(len(rows), RECORD)
        if not len(rows):
            return records

        for role in ("bid", "ask", "volume", "open_interest", "spot"):
            records[role] = rows.numbers(role)
        for role in ("bid", "ask"):
            rows.refuse(np.isnan(records[role]) & rows.filled(role), role, "a price")
        records["ticker"], records["root"] = identify.read_names(
            rows, contracts, self._default_ticker
        )
        self._check_one_security(rows)
        records["expiry"] = identify.last_session(contracts["expiry"])
        records["strike"] = self._strikes(contracts, records["ask"])
        records["is_call"], records["one_venue"] = contracts["is_call"], contracts["one_venue"]
        if self._true_roles is None:
            self._true_roles = true_roles(rows, records)
        rows = rows.with_roles(self._true_roles)
        records["last_trade"], records["trade_kind"] = read_trades(rows)
        records["stamp"], records["stamp_kind"] = read_stamps(rows) or self._title_stamps(rows)
        if not rows.has("spot"):
            spot = title_spot(self._table.titles, self._spelling.decimal_comma)
            records["spot"][self._title_above(rows) == 0] = spot
        return records

    def _strikes(self, contracts: np.ndarray, ask: np.ndarray) -> np.ndarray:
        strike, unsure = contracts["strike"], contracts["scale_unknown"]
        if self._thousandths is None and unsure.any():
            self._thousandths = identify.are_thousandths(strike[unsure], ask[unsure])
        return np.where(unsure, strike / 1000, strike) if self._thousandths else strike

    def _check_one_security(self, rows: Rows) -> None:
        if rows.has("security") and not any(map(rows.has, ("symbol", "ticker", "root"))):
            self._securities.update(rows.cells("security").drop_null().unique().to_pylist())
            if len(self._securities) > 1:
                raise ChainError("it holds several secids but no tickers: add a ticker column")

    def _title_above(self, rows: Rows) -> np.ndarray:
        return np.searchsorted(sorted(self._titles), rows.batch.lines) - 1

    def _title_stamps(self, rows: Rows) -> Times:
        seconds, kinds = np.full(len(rows), np.nan), np.full(len(rows), Kind.DATE)
        above, lines = self._title_above(rows), sorted(self._titles)
        for index in np.unique(above):
            if stamp := title_stamp(self._titles[lines[index]], self._spelling.day_first):
                seconds[above == index], kinds[above == index] = stamp
        return seconds, kinds

    def _pass_over(self, rows: Rows, contracts: np.ndarray, nameless: np.ndarray) -> None:
        """Make sure that rows without a contract are blanks, notes, headers or a closing total."""
        quoted = (rows.numbers("bid") > 0) | (rows.numbers("ask") > 0)
        written = np.any([rows.filled(role) for role in rows.leg.columns], axis=0)
        footer = len(rows) - nameless[::-1].argmin() if not nameless.all() else 0
        positions = sorted(rows.batch.cells)
        header = [self._table.layout.names[position] for position in positions]
        for row in np.flatnonzero(nameless & written):
            line = int(rows.batch.lines[row])
            cells = [rows.batch.cells[position][row].as_py() or "" for position in positions]
            labels = [rows.cells(role)[row].as_py() for role in ("symbol", "expiry", "side")]
            is_total = all(label is None or _SUMMARY.match(label) for label in labels)
            if is_table_title(cells):
                self._titles[line] = [cells]
            elif quoted[row] and not (is_total and row >= footer and rows.batch.is_last):
                identify.refuse_incomplete(rows, contracts, np.arange(len(rows)) == row)
            elif len(known_roles(cells)) >= 2 and not _same_names(cells, header):
                raise _other_header(line)

    def _pass_over_ragged(self, line: int, cells: list[str]) -> None:
        """Make sure that a line with too few or too many cells is a note, not a damaged row."""
        if is_table_title(cells):
            self._titles[line] = [cells]
        elif len(known_roles(cells)) >= 3:
            if not _same_names(cells, self._table.layout.names):
                raise _other_header(line)
        elif any(cells) and not _SUMMARY.match(cells[0]) and _looks_like_quote(cells):
            raise ChainError(
                f"line {line} has {len(cells)} cells, but the header has "
                f"{len(self._table.layout.names)}: the file may be cut short. "
                "Correct the row, or delete it"
            )


def _same_names(cells: list[str], header: list[str]) -> bool:
    return ",".join(map(plain_name, cells)).rstrip(",") == (
        ",".join(map(plain_name, header)).rstrip(",")
    )


def _looks_like_quote(cells: list[str]) -> bool:
    numbers = sum(map(is_number, cells))
    dated = any(is_date(cell) and not is_number(cell) for cell in cells)
    return numbers >= 3 or any(map(parse_symbol, cells)) or (dated and bool(numbers))


def _other_header(line: int) -> ChainError:
    return ChainError(
        f"line {line} starts a table with other columns: save each table as a file of its own"
    )
