"""From a source to the raw archive. Nothing here touches the database, so no lock costs a chain."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from logging import Logger
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter, ValidationError

from vol_assets.daily.progress import BAD_DATA, reason, with_progress
from vol_assets.files import atomic_path
from vol_assets.market.chain import Chain, ChainError
from vol_assets.market.cleaning import describe
from vol_assets.market.files import chain_files, iter_chains
from vol_assets.market.files.symbols import bare_ticker, parse_root
from vol_assets.market.surface import check_usable
from vol_assets.store.archive import Archive

if TYPE_CHECKING:
    from vol_assets.market.yahoo import YahooClient

MIN_COVERAGE = 0.6  # the share of its listed expiries that a chain needs to give a mark


@dataclass
class Capture:
    """What a source holds now, whether this run archived it or an earlier one did."""

    new: int = 0
    usable: list[str] = field(default_factory=list)  # names in the archive
    unread: list[str] = field(default_factory=list)  # a file or ticker each, with the cause
    flawed: list[str] = field(default_factory=list)  # a refused or partial chain each, likewise

    def add(self, chain: Chain, archive: Archive) -> None:
        name, is_new = archive.add_chain(chain)
        self.new += is_new
        if cause := refusal(chain):
            self.flawed.append(cause)
            return
        self.usable.append(name)
        if chain.coverage < 1:
            self.flawed.append(f"{describe(chain)}: partial, {chain.coverage:.0%} of its expiries")


def refusal(chain: Chain) -> str | None:
    """Why a chain can give no mark, where that shows before it is cleaned."""
    try:
        check_usable(chain)
    except BAD_DATA as error:
        return reason(error, chain.source)
    if chain.coverage < MIN_COVERAGE:
        return (
            f"{describe(chain)}: only {chain.coverage:.0%} of its expiries arrived, "
            f"and a mark takes {MIN_COVERAGE:.0%}"
        )
    return None


def bare_tickers(tickers: Iterable[str]) -> dict[str, str]:
    """Each ticker as it is stored, with the user's spelling. What is no ticker stays as it is."""
    return {bare_ticker(name) if parse_root(name) else name: name for name in tickers}


def capture_chains(chains: Iterable[Chain], archive: Archive) -> Capture:
    capture = Capture()
    for chain in chains:
        capture.add(chain, archive)
    return capture


def capture_yahoo(
    client: "YahooClient", tickers: Iterable[str], archive: Archive, log: Logger
) -> Capture:
    """Archive each ticker's chain as soon as it arrives. One's failure does not cost the others."""
    capture = Capture()
    for ticker in bare_tickers(tickers).values():
        try:
            chain = client.chain(ticker)
        except BAD_DATA as error:
            capture.unread.append(reason(error, ticker))
            continue
        capture.add(chain, archive)
        log.info("%s %s: %d quotes from Yahoo", ticker, chain.trade_date, len(chain.quotes))
    return capture


class _Reading(BaseModel):
    """What came of reading a file, and what the file and the settings were at the time."""

    contents: tuple[int, int]  # size, and time of modification
    circumstances: str  # what else could turn a failure into a success
    usable: list[str]
    unread: list[str]
    flawed: list[str]


_Ledger = TypeAdapter(dict[str, _Reading])


def capture_files(
    source: Path, ticker: str | None, archive: Archive, log: Logger, *, reread: bool = False
) -> Capture:
    """Archive the chains in new and changed files. `ticker` names the files that name none."""
    try:
        paths = chain_files(source)
    except (ChainError, OSError) as error:
        return Capture(unread=[reason(error, source.name)])
    ledger_path = archive.root / "files_read.json"
    archive.root.mkdir(parents=True, exist_ok=True)
    capture = Capture(unread=[] if paths else [f"{source} holds no files"])
    with FileLock(archive.root / ".files_read.lock"):
        ledger, archived = _read_ledger(ledger_path), set(archive.names())
        for path in with_progress(paths, "Files checked", log):
            try:
                status = path.stat()  # before the read, so that a file still growing is read again
            except OSError as error:
                capture.unread.append(f"{path.name}: {error.strerror}")
                continue
            contents = (status.st_size, status.st_mtime_ns)
            circumstances = f"{ticker}|{status.st_ctime_ns}"
            known = ledger.get(key := path.absolute().as_uri())
            # A file that was read whole keeps its ticker when VOL_TICKERS moves on to another.
            if (
                reread
                or known is None
                or known.contents != contents
                or not archived.issuperset(known.usable)
                or (known.unread and known.circumstances != circumstances)
            ):
                found = _read_file(path, ticker, archive)
                capture.new += found.new
                known = ledger[key] = _Reading(
                    contents=contents, circumstances=circumstances, **vars(found)
                )
            capture.usable += known.usable
            capture.unread += known.unread
            capture.flawed += known.flawed
        with atomic_path(ledger_path) as scratch:
            scratch.write_bytes(_Ledger.dump_json(ledger))
    return capture


def _read_file(path: Path, ticker: str | None, archive: Archive) -> Capture:
    found = Capture()
    try:
        for chain in iter_chains(path, ticker):
            found.add(chain, archive)
    except BAD_DATA as error:
        found.unread.append(reason(error, path.name))
    return found


def _read_ledger(path: Path) -> dict[str, _Reading]:
    try:
        return _Ledger.validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}  # it only saves time: the files are read again
