"""Read files and folders into chains."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from vol_assets.market.calendar import DateLike, trading_day_on_or_before
from vol_assets.market.chain import QUOTE_DTYPES, Chain, ChainError
from vol_assets.market.symbols import bare_ticker
from vol_assets.sources.files.cells import as_integers
from vol_assets.sources.files.dates import DAY
from vol_assets.sources.files.dating import Dating, date_quotes, trades_in_utc
from vol_assets.sources.files.identify import NAME
from vol_assets.sources.files.joining import Outline, group_pieces, join_pieces, outline
from vol_assets.sources.files.layout import CHAIN, NoTable
from vol_assets.sources.files.paths import AnyPath, chain_files, is_sidecar, printable
from vol_assets.sources.files.records import RecordReader
from vol_assets.sources.files.snapshots import snapshots
from vol_assets.sources.files.tables import naming, open_tables
from vol_assets.sources.files.times import Kind


def iter_chains(path: AnyPath, ticker: str | None = None) -> Iterator[Chain]:
    """Every snapshot in a file or folder. Those that were saved in pieces come last, joined.

    `ticker` names a file that has no ticker of its own. Raises `ChainError`, naming the file and
    the cause, if a file can't be read.
    """
    outlines, pieces = [], []
    for one, chain in _outlined(path, ticker, None):
        outlines.append(one)
        pieces.append(chain if one.is_piece else None)
        yield from () if one.is_piece else [chain]
    for group in group_pieces(outlines):
        if held := [piece for index in group.members if (piece := pieces[index])]:
            yield join_pieces(held, group)


def read_chain(
    path: AnyPath, *, ticker: str | None = None, trade_date: DateLike | None = None
) -> Chain:
    """Read one ticker's option quotes of one trading day from a file or folder.

    `ticker` and `trade_date` choose among several, and name the ticker or day of a file that has
    none (the day only if `path` is that file). Of several snapshots of the day, this gives the
    closing one, or else the latest. Raises `ChainError` if a file can't be read, if nothing
    matches, or if the choice is still open.
    """
    ticker = bare_ticker(ticker) if ticker else None
    try:
        day = None if trade_date is None else trading_day_on_or_before(trade_date)
    except ValueError as error:
        raise ChainError(f"trade_date: {error}") from None
    outlines: list[Outline] = []
    held: dict[int, Chain] = {}
    wanted = ticker, day  # only one ticker and day can be given, so no others are held
    for one, chain in _outlined(path, ticker, day):
        if one.ticker == (wanted[0] or one.ticker):
            wanted = one.ticker, wanted[1] or (one.trade_date if one.day_is_sure else None)
            if not one.day_is_sure or one.trade_date == wanted[1]:
                held[len(outlines)] = chain
        outlines.append(one)
    if not outlines:
        raise ChainError(f"{printable(path)}: it holds no option chain")
    if len(outlines) == 1 and held:  # `trade_date` may date a lone chain that is unsure of it
        if day and day > held[0].trade_date and Path(path).expanduser().is_file():
            return replace(held[0], trade_date=day, quote_time=None, is_close=True)
        if day in (None, held[0].trade_date):
            return held[0]

    groups = [(outlines[group.members[0]].ticker, group) for group in group_pieces(outlines)]
    matches = [(t, group) for t, group in groups if ticker in (None, t)]
    folders = {one.folder for one in outlines if day in (None, one.trade_date)}
    for _, group in matches:  # an undated piece nearby may belong to the day that is wanted
        is_near = outlines[group.members[0]].folder in folders
        if group.refusal and is_near and group.trade_date <= (day or date.max):
            raise ChainError(group.refusal)
    matches = [(t, group) for t, group in matches if day in (None, group.trade_date)]
    if len({(t, group.trade_date) for t, group in matches}) != 1:
        tickers, days = sorted({t for t, _ in groups}), sorted({g.trade_date for _, g in groups})
        names = ", ".join(tickers[:10]) + (" and more" if len(tickers) > 10 else "")
        span = f"{len(days)} days from {days[0]} to {days[-1]}" if len(days) > 1 else days[0]
        advice = "choose one with" if matches else "none of it matches"
        raise ChainError(
            f"{printable(path)}: it holds {names} on {span}: {advice} ticker= and trade_date="
        )
    whole = [join_pieces([held[i] for i in group.members], group) for _, group in matches]
    never = datetime.max.replace(tzinfo=UTC)
    return max(reversed(whole), key=lambda chain: (chain.is_close, chain.quote_time or never))


def _outlined(
    path: AnyPath, ticker: str | None, day: date | None
) -> Iterator[tuple[Outline, Chain]]:
    top = Path(path).expanduser()
    for file in chain_files(top):
        name, given = (file.name, day) if file == top else (str(file.relative_to(top)), None)
        for chain in file_chains(file, ticker, name, given):
            yield outline(chain, str(file.parent)), chain


def file_chains(
    file: Path, default_ticker: str | None = None, name: str | None = None, day: date | None = None
) -> Iterator[Chain]:
    """The chains in one file, pieces apart. `name` stands for it in messages and `Chain.source`.

    `default_ticker` and `day` serve only where the file tells none. A sidecar gives no chains.
    """
    name = printable(name or file.name)
    default_ticker = bare_ticker(default_ticker) if default_ticker else None
    try:
        with naming(name):
            for table in open_tables(file, CHAIN):
                with naming(table.name):
                    yield from _chains(RecordReader(table, default_ticker), name, day)
    except NoTable:
        if not is_sidecar(file.absolute()):
            raise


def _chains(reader: RecordReader, source: str, day: date | None) -> Iterator[Chain]:
    chain, undated = None, None
    for records in snapshots(reader):
        ticker, stamp = records["ticker"][0].decode(), records["stamp"].max()
        trades, timed = trades_in_utc(records), (records["trade_kind"] != Kind.DATE).any()
        stated = None if np.isnan(stamp) else datetime.fromtimestamp(stamp, UTC)
        dating = date_quotes(ticker, trades, stated, records["stamp_kind"].max(), timed)
        dating = dating or (Dating(day, None, is_close=True) if day else None)
        if dating is None:
            undated = undated or reader.titles.unread or _no_day(ticker, records)
            continue
        spots = records["spot"][records["spot"] > 0]
        spot = float(np.median(spots)) if spots.size else None
        quotes = _quotes(records, trades)
        yield (chain := Chain(ticker, quotes=quotes, source=source, spot=spot, **dating._asdict()))
    if undated or chain is None:
        raise ChainError(undated or "it has a header but no quotes")


def _no_day(ticker: str, records: np.ndarray) -> str:
    dead = np.mean(~((records["bid"] > 0) | (records["ask"] > 0)))
    if dead >= 0.8:
        return (
            f"{dead:.0%} of the {ticker} quotes have a zero bid and ask, as when a chain is saved "
            "overnight or just after the open. Save it again, in the session or after the close"
        )
    return (
        f"nothing in it tells the trading day of the {ticker} quotes, and a file's name doesn't "
        "count: add a quote_date column, or keep the column of last trade times"
    )


def _quotes(records: np.ndarray, trades: np.ndarray) -> pd.DataFrame:
    codes, names = pd.factorize(as_integers(records["root"]))
    roots = pd.array([name.decode() for name in names.view(NAME)], "str")
    columns = {name: records[name] for name in QUOTE_DTYPES} | {
        "root": roots.take(codes),
        "expiry": (records["expiry"].astype(np.int64) * DAY).view("datetime64[s]"),
        "last_trade": pd.array(trades.astype("datetime64[s]")).tz_localize(UTC),
    }
    return pd.DataFrame(columns)
