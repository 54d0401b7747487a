"""Read files, folders and data frames into chains."""

import itertools
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path, PurePath

import numpy as np
import pandas as pd
import pyarrow as pa

from vol_assets.arrays import median
from vol_assets.market.calendar import NEW_YORK, DateLike, trading_day_on_or_before
from vol_assets.market.chain import QUOTE_DTYPES, Chain, ChainError
from vol_assets.market.symbols import bare_ticker
from vol_assets.market.tables import UTC_TIMES, Columns
from vol_assets.sources.files.dates import DAY
from vol_assets.sources.files.dating import Dating, date_quotes, trades_in_utc
from vol_assets.sources.files.joining import Outline, group_pieces, join_pieces, outline
from vol_assets.sources.files.layout import CHAIN, NoTable, known_roles
from vol_assets.sources.files.paths import AnyPath, data_names, is_sidecar, printable
from vol_assets.sources.files.records import RecordReader
from vol_assets.sources.files.snapshots import IN_MEMORY_BYTES, snapshots
from vol_assets.sources.files.tables import Contents, naming, open_tables
from vol_assets.sources.files.times import Kind

_FRAME = "data frame"


def iter_chains(path: AnyPath | pd.DataFrame, ticker: str | None = None) -> Iterator[Chain]:
    """Every snapshot in a file, folder or frame. Those that were saved in pieces are joined.

    `ticker` names a file that has no ticker of its own. Raises `ChainError`, naming the file and
    the cause, if a file can't be read.
    """
    # Any later file may hold more of a snapshot, so all the chains wait for the last.
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as spool:
        outlines, places = [], []
        for chain, folder in _chains_by_folder(path, ticker, None):
            outlines.append(outline(chain, folder))
            places.append(spool.tell())
            pickle.dump(chain, spool)

        def load(index: int) -> Chain:
            spool.seek(places[index])
            return pickle.load(spool)

        for group in sorted(group_pieces(outlines), key=lambda group: bool(group.refusal)):
            yield join_pieces([*map(load, group.members)], group)


def read_chain(
    path: AnyPath | pd.DataFrame,
    *,
    ticker: str | None = None,
    trade_date: DateLike | None = None,
    quote_time: DateLike | None = None,
) -> Chain:
    """Read one ticker's option quotes of one trading day from a file, folder or data frame.

    `ticker` and `trade_date` choose among several, and name the ticker or day of a file or frame
    that has none. `quote_time` is a frame's time, and is New York's if it has no zone. Of several
    snapshots of the day, this gives the closing one, or else the latest. Raises `ChainError` if a
    file can't be read, if nothing matches, or if the choice is still open.
    """
    ticker = bare_ticker(ticker) if ticker else None
    try:
        day = None if trade_date is None else trading_day_on_or_before(trade_date)
    except ValueError as error:
        raise ChainError(f"trade_date: {error}") from None
    path = path if quote_time is None else _timed(path, quote_time)
    found = _chains_by_folder(path, ticker, day)
    first = list(itertools.islice(found, 2))
    if len(first) == 1 and ticker in (None, (lone := first[0][0]).ticker):
        if day is None or day == lone.trade_date:
            return lone
        if day > lone.trade_date and not (lone.day_is_sure or first[0][1]):
            return replace(lone, trade_date=day, quote_time=None, is_close=True)
    name = _FRAME if isinstance(path, pd.DataFrame) else printable(path)
    if not first:
        raise ChainError(f"{name}: it holds no option chain")
    return _choose(itertools.chain(first, found), ticker, day, name)


def _timed(frame: object, quote_time: DateLike) -> pd.DataFrame:
    """The frame with `quote_time` as its only column of quote times."""
    if not isinstance(frame, pd.DataFrame):
        raise ChainError("quote_time is for a data frame. Give a file a column of that name")
    try:
        time = datetime.fromisoformat(str(quote_time).strip())
    except ValueError:
        raise ChainError(f"{quote_time!r} is not a time, such as 2024-06-21 15:45") from None
    others = ["quote_time" not in known_roles([str(name)]) for name in frame.columns]
    return frame.loc[:, others].assign(quote_time=time.replace(tzinfo=time.tzinfo or NEW_YORK))


def _choose(
    found: Iterable[tuple[Chain, str]], ticker: str | None, day: date | None, name: str
) -> Chain:
    outlines: list[Outline] = []
    held: dict[int, Chain] = {}
    wanted = ticker, day  # only one ticker and day can be given, so no others are held
    for chain, folder in found:
        if chain.ticker == (wanted[0] or chain.ticker):
            wanted = chain.ticker, wanted[1] or (chain.trade_date if chain.day_is_sure else None)
            if not chain.day_is_sure or chain.trade_date == wanted[1]:
                held[len(outlines)] = chain
        outlines.append(outline(chain, folder))
    groups = group_pieces(outlines)
    matches = [group for group in groups if ticker in (None, group.first.ticker)]
    folders = {one.folder for one in outlines if day in (None, one.trade_date)}
    for group in matches:  # an undated piece nearby may belong to the day that is wanted
        is_near = group.folders & folders and group.first.trade_date <= (day or date.max)
        if group.refusal and is_near:
            raise ChainError(group.refusal)
    matches = [group for group in matches if day in (None, group.first.trade_date)]
    if len({group.day for group in matches}) != 1:
        tickers, days = (sorted({group.day[part] for group in groups}) for part in (0, 1))
        names = ", ".join(map(str, tickers[:10])) + (" and more" if len(tickers) > 10 else "")
        span = f"{len(days)} days from {days[0]} to {days[-1]}" if len(days) > 1 else days[0]
        advice = "choose one with" if matches else "none of it matches"
        raise ChainError(f"{name}: it holds {names} on {span}: {advice} ticker= and trade_date=")
    whole = [join_pieces([held[i] for i in group.members], group) for group in matches]
    never = datetime.max.replace(tzinfo=UTC)
    return max(reversed(whole), key=lambda chain: (chain.is_close, chain.quote_time or never))


def _chains_by_folder(
    path: AnyPath | pd.DataFrame, ticker: str | None, day: date | None
) -> Iterator[tuple[Chain, str]]:
    """Each chain, and its folder if `path` is one. `day` does not date a folder's files."""
    if not isinstance(path, str | os.PathLike | pd.DataFrame):
        raise TypeError(f"give a path or one pandas data frame, not a {type(path).__name__}")
    top = path if isinstance(path, pd.DataFrame) else Path(path).expanduser()
    if isinstance(top, Path) and not top.is_file():
        for name in data_names(top):
            chains = file_chains(top / name, ticker, name)
            yield from ((chain, f"./{name}".rpartition("/")[0]) for chain in chains)
    else:
        name = top.name if isinstance(top, Path) else _FRAME
        yield from ((chain, "") for chain in file_chains(top, ticker, name, day))


def file_chains(
    source: Contents, ticker: str | None = None, name: str = "", day: date | None = None
) -> Iterator[Chain]:
    """The chains in one file, pieces apart. `name` stands for it in messages and `Chain.source`.

    `ticker` and `day` serve only where the file tells none. A sidecar gives no chains.
    """
    file = source if isinstance(source, Path) else PurePath(name)
    name, ticker = printable(name or file.name), bare_ticker(ticker) if ticker else None
    try:
        with naming(name):
            for table in open_tables(source, CHAIN):
                with naming(table.name):
                    yield from _chains(RecordReader(table, ticker), name, day)
    except NoTable:
        if not is_sidecar(file):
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
        spot = median(spots) if spots.size else None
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


def _quotes(records: np.ndarray, trades: np.ndarray) -> Columns:
    typed = {
        "root": pa.array(records["root"]).cast(pa.string()),
        "expiry": (records["expiry"].astype(np.int64) * DAY).view("datetime64[s]"),
        "last_trade": pa.array(trades.astype("datetime64[s]"), UTC_TIMES),
    }
    return {name: typed[name] if name in typed else records[name].copy() for name in QUOTE_DTYPES}
