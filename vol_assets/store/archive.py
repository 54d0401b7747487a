"""The raw archive: immutable Parquet files from which the whole database can be rebuilt.

raw/chains/2026-08-03_SPY_<snapshot id>.parquet     one snapshot each
raw/{rates,closes,withdrawals}/<number>_<hash>.parquet   changes, to be applied in order
"""

import hashlib
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from pydantic import AwareDatetime, BaseModel

from vol_assets.atomic import atomic_path
from vol_assets.market.chain import QUOTE_DTYPES, Chain
from vol_assets.store.database import StoreError

FORMAT_VERSION = 1
CHAINS = "chains"
Journal = Literal["rates", "closes", "withdrawals"]

_VERSION_KEY = b"vol_assets.format"
_HEADER_KEY = b"vol_assets.chain"


class _ChainHeader(BaseModel):
    ticker: str
    trade_date: date
    source: str
    quote_time: AwareDatetime | None
    is_close: bool
    spot: float | None
    coverage: float
    captured_at: AwareDatetime


@dataclass(frozen=True)
class Archive:
    """Files are named by their path under `root`, such as `rates/000001_3fa2c1d0.parquet`."""

    root: Path

    @classmethod
    def in_folder(cls, data_dir: Path) -> "Archive":
        return cls(data_dir / "raw")

    def names(self) -> list[str]:
        """Every file, in the order in which to load them."""
        return sorted(
            f"{path.parent.name}/{path.name}" for path in self.root.glob("*/[!.]*.parquet")
        )

    def add_chain(self, chain: Chain) -> tuple[str, bool]:
        """Store a snapshot unless it is there already. Returns its name, and whether it is new."""
        # The same quotes can be seen again once they are known to be the close, or to be whole.
        flags = "_intraday" * (not chain.is_close) + "_partial" * (chain.coverage < 1)
        ticker = quote(chain.ticker, safe="")
        name = f"{CHAINS}/{chain.trade_date}_{ticker}_{chain.snapshot_id}{flags}.parquet"
        with self._lock():
            if (self.root / name).exists():
                return name, False
            header = _ChainHeader.model_validate({**vars(chain), "captured_at": datetime.now(UTC)})
            self._write(name, chain.quotes[list(QUOTE_DTYPES)], header.model_dump_json())
        return name, True

    @staticmethod
    def day_of(name: str) -> tuple[str, ...]:
        """The part of a snapshot's name that is the same for all of one day and ticker."""
        return tuple(name.split("_")[:2])

    def append(self, journal: Journal, rows: pd.DataFrame) -> None:
        """Add rows that are to replace any earlier ones with the same key."""
        digest = hashlib.sha256(rows.to_csv(index=False).encode()).hexdigest()[:8]
        with self._lock():
            earlier = (self.root / journal).glob("[0-9]" * 6 + "_*.parquet")
            number = max((int(path.name[:6]) for path in earlier), default=0) + 1
            self._write(f"{journal}/{number:06d}_{digest}.parquet", rows)

    def read_chain(self, name: str) -> tuple[Chain, datetime]:
        """A snapshot, and when it was captured."""
        table = self.read_table(name)
        header = _ChainHeader.model_validate_json(table.schema.metadata[_HEADER_KEY])
        quotes = table.to_pandas(use_threads=False).astype(QUOTE_DTYPES)
        return Chain(
            quotes=quotes, **header.model_dump(exclude={"captured_at"})
        ), header.captured_at

    def read_table(self, name: str) -> pa.Table:
        path = self.root / name
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                table = file.read(use_threads=False)
            version = int((table.schema.metadata or {})[_VERSION_KEY])
        except (OSError, pa.ArrowInvalid) as error:
            raise StoreError(f"{path} is damaged: {error}") from None
        except KeyError:
            raise StoreError(f"{path} was not written by vol_assets") from None
        if version > FORMAT_VERSION:
            raise StoreError(f"{path} was written by a newer vol_assets: upgrade to read it")
        return table

    def sweep(self) -> None:
        """Remove the half-written files that killed runs left behind."""
        with self._lock():
            for scratch in self.root.glob("*/.*.tmp"):
                scratch.unlink()

    def _lock(self) -> FileLock:
        self.root.mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / ".lock")

    def _write(self, name: str, rows: pd.DataFrame, header: str = "") -> None:
        metadata = {_VERSION_KEY: str(FORMAT_VERSION), _HEADER_KEY: header}
        table = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
        with atomic_path(self.root / name) as scratch:
            pq.write_table(
                table.replace_schema_metadata(metadata),
                scratch,
                compression="zstd",
                write_page_checksum=True,
            )
