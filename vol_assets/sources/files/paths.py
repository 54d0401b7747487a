"""Which files may hold data, and how they are named in messages."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from vol_assets.market.chain import ChainError

AnyPath = str | os.PathLike[str]

_NOT_DATA = re.compile(
    r"(\.|~\$|__).*|(readme|licen[cs]e|_success|_metadata|_common_metadata)(\.[^.]*)?|.*\.("
    r"md|rst|pdf|html|log|png|jpe?g|svg|pyc?|ipynb|r|sh|sql|toml|ya?ml|ini|md5|sha\d*"
    r"|tmp|part|crdownload|lock|crc|duckdb|wal|db)",
    re.IGNORECASE | re.DOTALL,
)
_SIDECAR = re.compile(
    r"(.*[-_. ])?(meta|metadata|manifest|info|summary|config|settings|schema|index|notes?|"
    r"underlying|spot)([-_. ].*)?\.(json|txt|xml)"
)


def printable(text: AnyPath) -> str:
    """A name with its control characters, and any bytes that aren't UTF-8, written as escapes."""
    text = os.fspath(text).encode(errors="surrogateescape").decode(errors="backslashreplace")
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def may_be_data(name: str) -> bool:
    """False for hidden files, READMEs, scripts, images and unfinished downloads."""
    return not _NOT_DATA.fullmatch(name)


def is_sidecar(file: PurePath) -> bool:
    """Whether a file that proves to hold no chain is named as a note on the files beside it."""
    twins = (Path(file.with_suffix(suffix)) for suffix in (".csv", ".csv.gz", ".parquet"))
    is_twin = file.suffix == ".json" and file.is_absolute() and any(map(Path.exists, twins))
    return is_twin or bool(_SIDECAR.fullmatch(file.name.lower()))


def chain_files(path: AnyPath) -> list[Path]:
    """The file itself, or the data files in a folder and its subfolders, sorted."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise ChainError(f"{printable(path)}: there is no such file or folder")
    return list(_walk(path, set()))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    try:
        entries = sorted(folder.iterdir(), key=str)
    except PermissionError:
        yield folder  # to be reported like any other file that can't be opened
        return
    for entry in entries:
        if entry.is_dir():
            hidden = entry.name.startswith((".", "__"))
            yield from () if hidden or entry.resolve() in seen else _walk(entry, seen)
        elif may_be_data(entry.name) and (entry.is_file() or not entry.exists()):
            yield entry  # a broken link too, but no pipe or socket
