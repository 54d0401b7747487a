"""The synthetic market as a source. It has one ticker, whichever are asked for."""

from collections.abc import Iterator, Sequence

from vol_assets.market.chain import Chain
from vol_assets.market.demo import DEMO_TICKER, demo_chains
from vol_assets.sources.protocol import Source


class Demo(Source):
    def subjects(self, _tickers: Sequence[str], /) -> list[str]:
        return [DEMO_TICKER]

    def chains(self, _subject: str, /) -> Iterator[Chain]:
        return demo_chains()


def connect() -> Source:
    return Demo()
