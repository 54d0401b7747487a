"""From a vendor to the raw archive. No chain waits for the database, so no lock costs one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from logging import Logger

from vol_assets.market.chain import Chain
from vol_assets.market.symbols import bare_ticker, parse_root
from vol_assets.runner import Problem
from vol_assets.sources.files import printable
from vol_assets.sources.protocol import Source
from vol_assets.store.archive import Archive

RECENT = timedelta(days=30)  # how long a warning stays in view


@dataclass
class Capture:
    """What a source holds now, whether this run archived it or an earlier one did."""

    new: int = 0
    snapshot_ids: set[str] = field(default_factory=set)
    departed: set[str] = field(default_factory=set)  # snapshots of files that no longer hold them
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
    capture, problems = Capture(), list[Problem]()
    for subject in source.subjects(list(bare_tickers(tickers).values())):
        for chain in chains_of(source.chains, subject, problems):
            capture.new += archive.add_chain(chain)[1]
            capture.snapshot_ids.add(chain.snapshot_id)
        log.info("%s is read", printable(subject))
    capture.unread = [problem.reason for problem in problems]
    return capture


def chains_of(
    read: Callable[[str], Iterable[Chain]], subject: str, problems: list[Problem]
) -> Iterator[Chain]:
    """The chains of a ticker or file, up to any error, which is added to `problems`."""
    try:
        yield from read(subject)
    except Exception as error:  # noqa: BLE001 (no fault in one subject may cost the others)
        problems.append(Problem.of(error, subject))
