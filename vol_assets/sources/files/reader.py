"""Read files and folders into chains."""

import csv
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from itertools import groupby
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from vol_assets.market.calendar import trading_day_on_or_before
from vol_assets.market.chain import QUOTE_DTYPES, Chain, ChainError
from vol_assets.market.symbols import bare_ticker
from vol_assets.sources.files.dating import Dating, find_dating, trades_in_utc
from vol_assets.sources.files.pieces import Pull, group_pieces, is_piece, join_pieces
from vol_assets.sources.files.records import RecordReader
from vol_assets.sources.files.snapshots import snapshots
from vol_assets.sources.files.tables import open_table

_NOT_DATA_SUFFIXES = {
    *(".md", ".rst", ".pdf", ".html", ".log", ".png", ".jpg", ".jpeg", ".svg"),
    *(".py", ".pyc", ".ipynb", ".r", ".sh", ".sql", ".toml", ".yaml", ".yml", ".ini"),
    *(".tmp", ".part", ".crdownload", ".lock", ".crc", ".duckdb", ".wal", ".db"),
}
_NOT_DATA_NAMES = {"readme", "license", "licence", "_success", "_metadata", "_common_metadata"}
_HIDDEN = (".", "~$", "__")


def chain_files(path: str | PathLike[str]) -> list[Path]:
    """The file itself, or the data files in a folder and its subfolders, sorted."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise ChainError(f"{path}: there is no such file or folder")
    return sorted(_walk(path, set()))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    try:
        entries = sorted(folder.iterdir())
    except PermissionError:
        yield folder  # to be reported like any other file that can't be opened
        return
    for entry in entries:
        if entry.name.startswith(_HIDDEN):
            continue
        if entry.is_dir():
            yield from () if entry.resolve() in seen else _walk(entry, seen)
        elif entry.suffix.lower() in _NOT_DATA_SUFFIXES or entry.stem.lower() in _NOT_DATA_NAMES:
            continue
        elif entry.is_file() or not entry.exists():  # a broken link too, but no pipe or socket
            yield entry


def iter_chains(path: str | PathLike[str], ticker: str | None = None) -> Iterator[Chain]:
    """The chains in a file, or in each file of a folder: one for each ticker and snapshot.

    `ticker` names a file that has no ticker of its own. Raises `ChainError`, naming the file and
    the cause, if the file can't be read.
    """
    for file in chain_files(path):
        yield from _chains(file, bare_ticker(ticker) if ticker else None, None)


def read_chain(
    path: str | PathLike[str], *, ticker: str | None = None, trade_date: date | str | None = None
) -> Chain:
    """Read one ticker's option quotes of one trading day from a file or folder.

    `ticker` and `trade_date` choose among several, and name the ticker or day of a file that has
    none (the day only if `path` is that file). Of several snapshots of the day, this gives the
    closing one, or else the latest. Raises `ChainError` if a file can't be read, or if the
    choice is still open.
    """
    ticker = bare_ticker(ticker) if ticker else None
    day = None if trade_date is None else _trading_day(trade_date)
    held: set[tuple[str, date]] = set()
    chosen: list[Chain] = []  # every snapshot, or piece of one, of the best match so far

    def match(chain: Chain) -> tuple[bool, bool, str, date]:
        return chain.ticker == ticker, chain.trade_date == day, chain.ticker, chain.trade_date

    default_day = None if Path(path).expanduser().is_dir() else day
    for _, files in groupby(sorted(chain_files(path), key=_folder), key=_folder):
        for chain in _with_pulls_joined(list(files), ticker, default_day):
            held.add((chain.ticker, chain.trade_date))
            if not chosen or match(chain) > match(chosen[0]):
                chosen = [chain]
            elif match(chain) == match(chosen[0]):
                chosen.append(chain)
    if not chosen:
        raise ChainError(f"{path}: the folder has no data files")

    tickers, days = sorted({t for t, _ in held}), sorted({d for _, d in held})
    matches = [(t, d) for t, d in held if day in (None, d)]
    matches = [(t, d) for t, d in matches if ticker in (None, t) or len(tickers) == 1]
    if len(matches) != 1:
        names = ", ".join(tickers[:10]) + (" and more" if len(tickers) > 10 else "")
        span = f"{len(days)} days from {days[0]} to {days[-1]}" if len(days) > 1 else days[0]
        advice = "choose one with" if matches else "none of it matches"
        raise ChainError(f"{path}: it holds {names} on {span}: {advice} ticker= and trade_date=")
    whole = [join_pieces([chosen[index] for index in group]) for group in group_pieces(chosen)]
    never = datetime.max.replace(tzinfo=UTC)
    return max(reversed(whole), key=lambda chain: (chain.is_close, chain.quote_time or never))


def _folder(file: Path) -> Path:
    return file.parent


def _with_pulls_joined(files: list[Path], ticker: str | None, day: date | None) -> Iterator[Chain]:
    """The chains in one folder's files, with each `Pull` in place of its pieces."""
    pulls: dict[str, Pull] = defaultdict(Pull)
    for file in files:
        for chain in _chains(file, ticker, day):
            yield from pulls[chain.ticker].add(chain) if is_piece(chain) else [chain]
    for pull in pulls.values():
        whole, others = pull.join()
        yield from [whole, *others] if whole else others


def _trading_day(day: date | str) -> date:
    try:
        return trading_day_on_or_before(date.fromisoformat(day) if isinstance(day, str) else day)
    except ValueError as error:
        raise ChainError(f"trade_date should be a date, such as 2024-06-21: {error}") from error


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ChainError as error:
        raise ChainError(f"{path.name}: {error}") from None
    except (OSError, EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        raise ChainError(f"{path.name}: it is damaged or can't be opened: {error}") from error


def _chains(path: Path, ticker: str | None, default_day: date | None) -> Iterator[Chain]:
    with _naming(path):
        chain, undated = None, None
        for records in snapshots(RecordReader(open_table(path), ticker)):
            name = records["ticker"][0].decode()
            trades = trades_in_utc(records)
            dating = find_dating(name, records, trades)
            if dating is None and default_day is not None:
                dating = Dating(default_day, None, is_close=True)
            if dating is None:
                undated = undated or _no_day(name, records)
                continue
            spots = records["spot"][records["spot"] > 0]
            chain = Chain(
                ticker=name,
                quotes=_quotes(records, trades),
                source=path.name,
                spot=float(np.median(spots)) if spots.size else None,
                **dating._asdict(),
            )
            yield chain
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
    roots = pa.array(records["root"], pa.binary()).cast(pa.string())
    columns = {name: records[name] for name in QUOTE_DTYPES} | {
        "root": roots.to_pandas(),
        "expiry": records["expiry"].astype("datetime64[D]").astype("datetime64[s]"),
        "last_trade": pd.DatetimeIndex(trades.astype("datetime64[s]"), tz=UTC),
    }
    return pd.DataFrame(columns)
