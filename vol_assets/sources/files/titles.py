"""What the title rows of a quote table state: its time, ticker and spot, and a section's terms."""

import math
import re
from collections.abc import Iterable, Mapping

import numpy as np

from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import bare_ticker
from vol_assets.sources.files.aliases import TITLES
from vol_assets.sources.files.cells import parse_number
from vol_assets.sources.files.dates import DAY, Moments, moment_readings
from vol_assets.sources.files.spelling import Spelling
from vol_assets.sources.files.times import Kind, stamps_from

_TITLES = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in TITLES.items()}


def _search(name: str, cells: list[str]) -> re.Match[str] | None:
    return _TITLES[name].search(", ".join(filter(None, cells)))


def _last(name: str, rows: list[list[str]]) -> re.Match[str] | None:
    return next(filter(None, (_search(name, cells) for cells in reversed(rows))), None)


class Titles:
    """The titles above the header, and those further down, each for the rows below it."""

    def __init__(self, spelling: Spelling) -> None:
        self._spelling, rows = spelling, [*spelling.table.titles]
        self.ticker = bare_ticker(named[1]) if (named := _last("ticker", rows)) else None
        self.unread: str | None = None  # why a date in them could not be read
        self._section = _last("section", rows)
        self._sections = {0: _terms(self._section)}  # by line, as are the titles that start a table
        price = _TITLES["spot"].search("\n".join("\t".join(cells) for cells in rows))
        spot = parse_number(price[1], spelling.decimal_comma) if price else math.nan
        self._tables = {0: (*self._stamp(rows), spot)}

    def take(self, line: int, cells: list[str]) -> bool:
        """Keep a row among the quotes if it is a title, and say whether it is."""
        if section := _search("section", cells):
            self._sections[line] = _terms(section)
        elif _search("table", cells):
            self._tables[line] = *self._stamp([cells]), math.nan
        elif _search("ticker", cells):
            raise ChainError(f"line {line} starts another export: save each as a file of its own")
        return line in self._sections or line in self._tables

    def terms(self, lines: np.ndarray) -> np.ndarray:
        """Whether each line's section settles at the close, and whether it is adjusted."""
        return _above(self._sections, lines)

    def stated(self, lines: np.ndarray) -> np.ndarray:
        """The stamp, its `Kind` and the spot of each line's table."""
        return _above(self._tables, lines)

    def _stamp(self, rows: list[list[str]]) -> Iterable[float]:
        """The labelled date nearest to the header. An unlabelled one may be a day of printing."""
        try:
            for cells in reversed(rows):
                # The date has commas of its own, so it may have been split over several cells.
                for label in filter(None, (_search("date", cells[:n]) for n in (3, 2, 1))):
                    if readings := moment_readings(label[1].replace(";", ",")):
                        moment = readings[len(readings) > 1 and self._day_first(readings)]
                        moments = Moments(*np.array([moment]).T)
                        return np.concatenate(stamps_from(moments, ":" in label[1]))
                if _search("table", cells) or _search("ticker", cells):
                    raise ChainError(
                        f"the time in its title, {cells[0][:80]!r}, can't be read: "
                        "write it as in 'Date: June 21, 2024 at 4:30 PM EDT'"
                    )
        except ChainError as error:
            self.unread = f"{error}. In Python, trade_date= gives the day instead"
        return math.nan, Kind.DATE

    def _day_first(self, readings: list) -> bool:
        if self._section and (expiry := moment_readings(self._section["expiry"])):
            today = expiry[0].clock - int(self._section["days"]) * DAY
            return abs(readings[1].clock - today) < abs(readings[0].clock - today)
        return self._spelling.day_first()


def _terms(section: re.Match[str] | None) -> tuple[bool, ...]:
    terms = [section["terms"] if section else "100"]
    return tuple(bool(_search(name, terms)) for name in ("settled at the close", "adjusted"))


def _above(titles: Mapping[int, tuple], lines: np.ndarray) -> np.ndarray:
    """For each field of the titles, its value in the nearest one above each line."""
    starts = sorted(titles)
    return np.take([titles[line] for line in starts], np.searchsorted(starts, lines) - 1, 0).T
