"""What the daily steps have in common: progress in the log, and which errors cost only a day."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from logging import Logger
from typing import TypeVar

# What bad quotes can raise. A full disk or a broken database is none of these, and stops the run.
BAD_DATA = (ValueError, ArithmeticError, LookupError)

_Item = TypeVar("_Item")
_SECONDS_BETWEEN_LINES = 5.0


@dataclass(frozen=True)
class Finding:
    """What a check found."""

    problems: list[str]  # oldest first
    figures: dict[str, float] = field(default_factory=dict)


def with_progress(items: Sequence[_Item], what: str, log: Logger) -> Iterator[_Item]:
    """Yield the items, logging the count every few seconds and at the end."""
    logged = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if done == len(items) or time.monotonic() - logged >= _SECONDS_BETWEEN_LINES:
            log.info("%s: %d of %d", what, done, len(items))
            logged = time.monotonic()


def reason(error: Exception, subject: str) -> str:
    """An error as one line for the user, which names its subject."""
    text = " ".join(str(error).split())
    if not isinstance(error, ValueError):
        text = f"{type(error).__name__}: {text}"
    return text if subject in text else f"{subject}: {text}"
