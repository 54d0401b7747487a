"""The sources that VOL_SOURCE can name: each module here whose `connect` gives a `Source`."""

import importlib
import pkgutil
from pathlib import Path

from vol_assets.market.chain import ChainError
from vol_assets.settings import DEMO
from vol_assets.sources.protocol import Source


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def is_live(source: Path | str) -> bool:
    """Whether a source serves only the current chain, so that each day must be caught in time."""
    return source != DEMO and source in names()


def connect(name: str) -> Source:
    if name not in names():
        raise ChainError(
            f"VOL_SOURCE is {name!r}, which is no file or folder, and none of {', '.join(names())}"
        )
    return importlib.import_module(f"{__name__}.{name}").connect()
