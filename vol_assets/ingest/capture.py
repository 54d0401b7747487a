"""From a source to the raw archive. Nothing here touches the database, so no lock costs a chain."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from logging import Logger

from vol_assets.market.symbols import bare_ticker, parse_root
from vol_assets.runner import BAD_DATA, reason
from vol_assets.sources.files import printable
from vol_assets.sources.protocol import Source
from vol_assets.store.archive import Archive

RECENT = timedelta(days=30)  # how long a warning stays in view


@dataclass
class Capture:
    """What a source holds now, whether this run archived it or an earlier one did."""

    new: int = 0
    snapshot_ids: set[str] = field(default_factory=set)
    unread: list[str] = field(default_factory=list)  # a file or ticker each, with the cause
    long_unread: list[str] = field(default_factory=list)  # likewise, and no longer news
    notes: list[str] = field(default_factory=list)  # what this run made of changed files


def bare_tickers(tickers: Iterable[str]) -> dict[str, str]:
    """Each ticker as it is stored, with the user's spelling. What is no ticker stays as it is."""
    return {bare_ticker(name) if parse_root(name) else name: name for name in tickers}


def capture_source(
    source: Source, tickers: Iterable[str], archive: Archive, log: Logger
) -> Capture:
    """Archive each chain as soon as it arrives."""
    capture = Capture()
    for subject in source.subjects(list(bare_tickers(tickers).values())):
        try:
            for chain in source.chains(subject):
                capture.new += archive.add_chain(chain)[1]
                capture.snapshot_ids.add(chain.snapshot_id)
        except BAD_DATA as error:
            capture.unread.append(cause(error, subject))
        else:
            log.info("%s is captured", printable(subject))
    return capture


def cause(error: Exception, subject: str) -> str:
    """An error as one line that names its file or ticker, and is safe to store and to print."""
    return printable(reason(error, printable(subject)))
