"""A file, or a folder of files, as a source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vol_assets.market.chain import Chain
from vol_assets.sources.files import chain_files, data_names, file_chains
from vol_assets.sources.protocol import Source


@dataclass(frozen=True)
class Folder(Source):
    """Its subjects are the files' paths within `root`."""

    root: Path
    only: str | None = None  # the one file to read
    default_ticker: str | None = None  # for a file that names none
    contents: bytes | None = None  # of the one file, for a worker that lacks the folder

    @classmethod
    def at(cls, path: Path, default_ticker: str | None) -> "Folder":
        if path.is_dir():
            return cls(path, None, default_ticker)
        return cls(path.parent, path.name, default_ticker)

    def subjects(self, _tickers: Sequence[str] = (), /) -> list[str]:
        if self.only is not None:
            return [path.name for path in chain_files(self.root / self.only)]
        return data_names(self.root)

    def chains(self, subject: str, /) -> Iterator[Chain]:
        source = self.root / subject if self.contents is None else self.contents
        return file_chains(source, self.default_ticker, subject)
