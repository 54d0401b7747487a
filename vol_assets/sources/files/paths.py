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
    is_twin = file.suffix == ".json" and isinstance(file, Path) and any(map(Path.exists, twins))
    return is_twin or bool(_SIDECAR.fullmatch(file.name.lower()))


def chain_files(path: AnyPath) -> list[Path]:
    """The file itself, or the data files in a folder and its subfolders, sorted."""
    path = Path(path).expanduser()
    return [path] if path.is_file() else [path / name for name in data_names(path)]


def data_names(folder: AnyPath) -> list[str]:
    """The paths of a folder's data files within it, sorted. Quick for very many files."""
    if not Path(folder).is_dir():
        raise ChainError(f"{printable(folder)}: there is no such file or folder")
    return list(_walk(Path(folder), "", set()))


def _walk(folder: Path, prefix: str, seen: set[Path]) -> Iterator[str]:
    seen.add(folder.resolve())
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except PermissionError:
        yield prefix.rstrip("/") or "."  # to be reported like any other file that can't be opened
        return
    for entry in entries:
        real = Path(entry) if entry.is_symlink() else entry  # DirEntry raises on a loop of links
        if real.is_dir():
            if not entry.name.startswith((".", "__")) and Path(entry).resolve() not in seen:
                yield from _walk(Path(entry), f"{prefix}{entry.name}/", seen)
        elif may_be_data(entry.name) and (real.is_file() or not Path(entry).exists()):
            yield prefix + entry.name  # a broken link too, but no pipe or socket
