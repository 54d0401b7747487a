"""Counting problems by cause, so that thousands read as a few lines.

A problem is a sentence that names its subject. A list of them has the worst first.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

# What tells problems of one cause apart: asides, quoted text, numbers, file names and tickers.
_PARTICULARS = re.compile(
    r"""\(.*?\)|(?<!\w)'.*?'|".*?"|(?<!\w)\S*?(?:\d|[./\\]\w)\S*|\b[A-Z]+\b"""
)
_WORDS_OF_A_CAUSE = 10  # later words may list details, such as the reasons for dropping quotes


class Finding(NamedTuple):
    """What a check found."""

    problems: Sequence[str]
    thin: Sequence[str] = ()  # the same of the latest day's thin names, which is only counted
    figures: Mapping[str, float] = {}


class Cause(NamedTuple):
    total: int
    worst: list[str]

    def __str__(self) -> str:
        return self.worst[0] + f" [and {self.total - 1:,} more like it]" * (self.total > 1)


def by_cause(problems: Iterable[str]) -> list[Cause]:
    """Problems share a cause if they open with the same words. The worst one's cause is first."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for problem in problems:
        groups.setdefault(_opening(problem), []).append(problem)
    return [Cause(len(group), group) for group in groups.values()]


@lru_cache(maxsize=20_000)  # a run logs, sums up and lists the same problems
def _opening(problem: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w[\w+'-]*", _PARTICULARS.sub(" ", problem))[:_WORDS_OF_A_CAUSE])


def digest(problems: Sequence[str], most: int = 10) -> list[str]:
    """Up to `most` problems as they are. Of more, the worst of each cause with its count."""
    if len(problems) <= most:
        return list(problems)
    causes = by_cause(problems)
    rest = sum(cause.total for cause in causes[most:])
    return [*map(str, causes[:most])] + [f"and {rest:,} more of other causes"] * (rest > 0)
