"""The raw archive: immutable Parquet files from which the whole database can be rebuilt.

raw/chains/2026-08-03_SPY_<snapshot id>.parquet     one snapshot each
raw/<table>/<number>_<hash>.parquet                 a journal: changes to a table, in order
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from pydantic import AwareDatetime, BaseModel

from vol_assets.atomic import write_files
from vol_assets.errors import StoreError
from vol_assets.market.chain import Chain
from vol_assets.market.tables import UTC_TIMES
from vol_assets.store.columns import to_columns, to_table

FORMAT_VERSION = 1
CHAINS = "chains"
QUOTE_SCHEMA = pa.schema(
    {
        "root": pa.large_string(),
        "expiry": pa.timestamp("s"),
        "strike": pa.float64(),
        "is_call": pa.bool_(),
        "bid": pa.float64(),
        "ask": pa.float64(),
        "last_trade": UTC_TIMES,
        "volume": pa.float64(),
        "open_interest": pa.float64(),
    }
)

_VERSION_KEY = b"vol_assets.format"
_HEADER_KEY = b"vol_assets.chain"
_INTRADAY, _PARTIAL = "_intraday", "_partial"
_FEW_ROWS = 1000  # on which zstd takes longer to start than all the rest, and saves a disk block


class ChainHeader(BaseModel):
    """All that is archived with a snapshot's quotes."""

    ticker: str
    trade_date: date
    source: str
    quote_time: AwareDatetime | None
    is_close: bool
    spot: float | None
    coverage: float
    captured_at: AwareDatetime
    earnings_time: AwareDatetime | None = None
    snapshot_id: str | None = None  # None for the hash of its quotes


class ChainName(NamedTuple):
    """What a snapshot's name in the archive says of it."""

    ticker: str
    trade_date: date
    snapshot_id: str
    is_close: bool

    @classmethod
    def parse(cls, name: str) -> "ChainName":
        day, ticker, snapshot_id, *_ = name[len(CHAINS) + 1 : -len(".parquet")].split("_")
        return cls(unquote(ticker), date.fromisoformat(day), snapshot_id, _INTRADAY not in name)


def snapshot_id_in(name: str) -> str:
    return name.split("_")[2].removesuffix(".parquet")


@dataclass(frozen=True)
class ArchivedChain:
    chain: Chain
    table: pa.Table  # its quotes
    snapshot_id: str
    captured_at: datetime


def chain_name(chain: Chain, snapshot_id: str | None = None) -> str:
    # The same quotes can be seen again once they are known to be the close, or to be whole.
    flags = _INTRADAY * (not chain.is_close) + _PARTIAL * (chain.coverage < 1)
    ticker = quote(chain.ticker, safe="")
    return f"{CHAINS}/{chain.trade_date}_{ticker}_{snapshot_id or chain.snapshot_id}{flags}.parquet"


def encode_chain(chain: Chain, captured_at: datetime, snapshot_id: str | None = None) -> bytes:
    """A snapshot's file. Encoding and decoding need no disk, so that any worker can do them."""
    stated = {"captured_at": captured_at, "snapshot_id": snapshot_id or chain.snapshot_id}
    header = ChainHeader.model_validate(vars(chain) | stated)
    return _encode(to_table(chain.columns, QUOTE_SCHEMA), header.model_dump_json())


def decode_chain(data: bytes, path: Path) -> ArchivedChain:
    """`path` names the file in errors."""
    table = decode_table(data, path)
    header = _header(table.schema, path)
    stated = header.model_dump(exclude={"captured_at", "snapshot_id"})
    chain = Chain(quotes=to_columns(table), **stated)
    return ArchivedChain(chain, table, header.snapshot_id or chain.snapshot_id, header.captured_at)


@dataclass(frozen=True)
class Archive:
    """Files are named by their path under `root`, such as `rates/000001_3fa2c1d0.parquet`."""

    root: Path

    @classmethod
    def in_folder(cls, data_dir: Path) -> "Archive":
        return cls(data_dir / "raw")

    def names(self, folder: str | None = None) -> list[str]:
        """Every file, or those of one folder, in the order in which to load them."""
        return sorted(
            f"{kind}/{file}"
            for kind in ([folder] if folder else listing(self.root))
            for file in listing(self.root / kind)
            if file.endswith(".parquet") and not file.startswith(".")
        )

    def namesakes(self, name: str) -> list[str]:
        """The files of a whole snapshot: as the close, as intraday, both or neither."""
        stem = name.removesuffix(".parquet").removesuffix(_INTRADAY)
        names = (f"{stem}{flag}.parquet" for flag in ("", _INTRADAY))
        return [name for name in names if (self.root / name).exists()]

    def add_chain(self, chain: Chain, snapshot_id: str | None = None) -> tuple[str, bool]:
        """Store a snapshot unless it is there already. Returns its name, and whether it is new."""
        name = chain_name(chain, snapshot_id)
        if (self.root / name).exists():
            return name, False
        data = encode_chain(chain, datetime.now(UTC), snapshot_id)
        return name, bool(self.add_encoded({name: data}))

    def add_encoded(self, files: Mapping[str, bytes]) -> int:
        """Store the files that are not there yet, and count them."""
        with self._lock():
            new = {self.root / n: data for n, data in files.items() if not (self.root / n).exists()}
            write_files(new)
        return len(new)

    def append(self, journal: str, rows: pd.DataFrame) -> None:
        """Add rows that are to replace any earlier ones with the same key in a table."""
        data = _encode(pa.Table.from_pandas(rows, preserve_index=False, nthreads=1))
        with self._lock():
            earlier = (self.root / journal).glob("[0-9]" * 6 + "_*.parquet")
            number = max((int(path.name[:6]) for path in earlier), default=0) + 1
            digest = hashlib.sha256(data).hexdigest()[:8]
            write_files({self.root / journal / f"{number:06d}_{digest}.parquet": data})

    def read_bytes(self, name: str) -> bytes:
        try:
            return (self.root / name).read_bytes()
        except OSError as error:
            raise StoreError(f"{self.root / name} can't be read: {error.strerror}") from None

    def read_chain(self, name: str) -> Chain:
        return decode_chain(self.read_bytes(name), self.root / name).chain

    def read_header(self, name: str) -> ChainHeader:
        path = self.root / name
        with _naming_damage(path):
            return _header(pq.read_schema(pa.BufferReader(self.read_bytes(name))), path)

    def sweep(self) -> None:
        """Remove the half-written files that killed runs left behind."""
        with self._lock():
            for folder in listing(self.root):
                for file in listing(self.root / folder):
                    if file.startswith(".") and file.endswith(".tmp"):
                        (self.root / folder / file).unlink()

    def _lock(self) -> FileLock:
        self.root.mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / ".lock")


def listing(folder: Path) -> list[str]:
    """The names in a folder, which need not exist."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.listdir(folder)  # noqa: PTH208  (ten times faster than Path, on 25,000 files)
    return []


def _encode(table: pa.Table, header: str = "") -> bytes:
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _HEADER_KEY: header}
    sink = pa.BufferOutputStream()
    pq.write_table(
        table.replace_schema_metadata(metadata),
        sink,
        compression="zstd" if len(table) > _FEW_ROWS else "snappy",
        use_dictionary=["root", "expiry", "strike"],  # the rest are smaller and faster without
        write_statistics=False,
        write_page_checksum=True,
    )
    return sink.getvalue().to_pybytes()


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise StoreError(f"{path} is damaged: {error}") from None
    except KeyError:
        raise StoreError(f"{path} was not written by vol_assets") from None


def decode_table(data: bytes, path: Path) -> pa.Table:
    with _naming_damage(path):
        with pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
        version = int((table.schema.metadata or {})[_VERSION_KEY])
    if version > FORMAT_VERSION:
        raise StoreError(f"{path} was written by a newer vol_assets: upgrade to read it")
    return table


def _header(schema: pa.Schema, path: Path) -> ChainHeader:
    try:
        return ChainHeader.model_validate_json((schema.metadata or {}).get(_HEADER_KEY, ""))
    except ValueError:
        raise StoreError(f"{path} is damaged: it holds no snapshot") from None
