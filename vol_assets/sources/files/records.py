"""A table's quotes as typed records, batch by batch."""

from collections.abc import Iterator

import numpy as np

from vol_assets.market.chain import ChainError
from vol_assets.sources.files import identify
from vol_assets.sources.files.layout import known_roles, plain_name
from vol_assets.sources.files.rows import SUMMARY, Rows, check_is_note
from vol_assets.sources.files.spelling import Spelling
from vol_assets.sources.files.tables import Table
from vol_assets.sources.files.times import read_stamps, read_trades, true_roles
from vol_assets.sources.files.titles import Titles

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


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """Records end to end. Copying their bytes is far quicker than going field by field."""
    return parts[0] if len(parts) == 1 else np.frombuffer(b"".join(p.data for p in parts), RECORD)


class RecordReader:
    def __init__(self, table: Table, default_ticker: str | None) -> None:
        self._table = table
        self._default_ticker = default_ticker
        self._spelling = Spelling(table)
        self.titles = Titles(self._spelling)
        self._thousandths: bool | None = None
        self._true_roles: dict[str, str | None] | None = None
        self._securities: set[str] = set()

    def __iter__(self) -> Iterator[np.ndarray]:
        for batch in self._spelling.batches():
            for line, cells in batch.ragged:
                if not self.titles.take(line, cells):
                    _check_same_header(line, cells, self._table.layout.names, fewest=3)
                    check_is_note(line, cells, self._table.layout.names)
            legs = self._table.layout.legs.items()
            yield joined([self._read(Rows(batch, self._spelling, leg, side)) for side, leg in legs])

    def _read(self, rows: Rows) -> np.ndarray:
        rows.refuse_errors(rows.columns)
        contracts = identify.read_contracts(rows)
        complete = identify.is_complete(contracts)
        if not complete.all():
            self._check_not_quotes(rows, contracts, ~complete)
            rows, contracts = rows.where(complete), contracts[complete]
        records = np.zeros(len(rows), RECORD)
        if not len(rows):
            return records

        for role in ("bid", "ask", "volume", "open_interest", "spot"):
            records[role] = numbers = rows.numbers(role) if rows.has(role) else np.nan
            if role in ("bid", "ask"):
                rows.refuse(np.isnan(numbers) & rows.filled(role), role, "a price")
        records["ticker"], records["root"] = identify.read_names(
            rows, contracts, self.titles, self._default_ticker
        )
        self._check_one_security(rows)
        records["expiry"] = identify.last_session(contracts["expiry"])
        records["strike"] = self._strikes(contracts, records["ask"])
        records["is_call"], records["one_venue"] = contracts["is_call"], contracts["one_venue"]
        if self._true_roles is None:
            self._true_roles = true_roles(rows, records)
        rows = rows.with_roles(self._true_roles)
        records["last_trade"], records["trade_kind"] = read_trades(rows)
        stamp, kind, spot = self.titles.stated(rows.batch.lines)
        records["stamp"], records["stamp_kind"] = read_stamps(rows) or (stamp, kind)
        if not rows.has("spot"):
            records["spot"] = spot
        return identify.without_strays(rows, records) if rows.has("chain_of") else records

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

    def _check_not_quotes(self, rows: Rows, contracts: np.ndarray, nameless: np.ndarray) -> None:
        """Make sure that rows without a contract are blanks, notes, headers or a closing total."""
        quoted = (rows.numbers("bid") > 0) | (rows.numbers("ask") > 0)
        footer = len(rows) - nameless[::-1].argmin() if not nameless.all() else 0
        positions = sorted(rows.batch.cells)
        header = [self._table.layout.names[position] for position in positions]
        labels = [rows.cells(role) for role in ("symbol", "expiry", "side")]
        for row in np.flatnonzero(nameless):
            line = int(rows.batch.lines[row])
            cells = [str(rows.batch.cells[position][row].as_py() or "") for position in positions]
            is_total = all(
                not label[row].is_valid or SUMMARY.match(str(label[row])) for label in labels
            )
            if self.titles.take(line, cells):
                continue
            if quoted[row] and not (is_total and row >= footer and rows.batch.is_last):
                identify.refuse_incomplete(rows, contracts, np.arange(len(rows)) == row)
            _check_same_header(line, cells, header, fewest=2)


def _check_same_header(line: int, cells: list[str], header: list[str], fewest: int) -> None:
    """A row with `fewest` known names is a header, and must repeat the first."""
    found, first = (",".join(map(plain_name, names)).rstrip(",") for names in (cells, header))
    if len(known_roles(cells)) >= fewest and found != first:
        raise ChainError(
            f"line {line} starts a table with other columns: save each table as a file of its own"
        )
