"""From a source to the raw archive. Nothing here touches the database, so no lock costs a chain."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from logging import Logger
from typing import TYPE_CHECKING

from vol_assets.daily.progress import BAD_DATA, reason
from vol_assets.market.chain import Chain
from vol_assets.market.cleaning import describe
from vol_assets.market.surface import check_usable
from vol_assets.market.symbols import bare_ticker, parse_root
from vol_assets.store.archive import Archive

if TYPE_CHECKING:
    from vol_assets.sources.vendors.yahoo.client import YahooClient

MIN_COVERAGE = 0.6  # the share of its listed expiries that a chain needs to give a mark


@dataclass
class Capture:
    """What a source holds now, whether this run archived it or an earlier one did."""

    new: int = 0
    usable: list[str] = field(default_factory=list)  # names in the archive
    unread: list[str] = field(default_factory=list)  # a file or ticker each, with the cause
    flawed: list[str] = field(default_factory=list)  # a refused or partial chain each, likewise

    def add(self, chain: Chain, archive: Archive) -> str:
        """Archive a chain, and give its name there."""
        name, is_new = archive.add_chain(chain)
        self.new += is_new
        if cause := refusal(chain):
            self.flawed.append(cause)
            return name
        self.usable.append(name)
        if chain.coverage < 1:
            self.flawed.append(f"{describe(chain)}: partial, {chain.coverage:.0%} of its expiries")
        return name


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
