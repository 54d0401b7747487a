"""What the title rows of a quote table state: its time, ticker and spot, and a section's terms."""

import math
import re

import numpy as np

from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import bare_ticker
from vol_assets.sources.files.aliases import TITLES
from vol_assets.sources.files.cells import parse_number
from vol_assets.sources.files.dates import DAY, Moments, moment_readings
from vol_assets.sources.files.spelling import Spelling
from vol_assets.sources.files.times import Kind, Times, stamps_from

_TITLES = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in TITLES.items()}


def _search(name: str, cells: list[str]) -> re.Match[str] | None:
    return _TITLES[name].search(", ".join(filter(None, cells)))


def _last(name: str, rows: list[list[str]]) -> re.Match[str] | None:
    return next(filter(None, (_search(name, cells) for cells in reversed(rows))), None)


class Titles:
    """The titles above the header, and those further down, each for the rows below it."""

    def __init__(self, spelling: Spelling) -> None:
        self._spelling = spelling
        self._rows = rows = [*spelling.table.titles]
        self._dated = {0: rows}  # the titles that start a table, by line
        self._section = _last("section", rows)
        self._terms = {0: self._section["terms"] if self._section else "100"}
        self.ticker = bare_ticker(named[1]) if (named := _last("ticker", rows)) else None
        self.unread: str | None = None  # why a date in them could not be read

    def take(self, line: int, cells: list[str]) -> bool:
        """Keep a row among the quotes if it is a title, and say whether it is."""
        if section := _search("section", cells):
            self._terms[line] = section["terms"]
        elif _search("table", cells):
            self._dated[line] = [cells]
        elif _search("ticker", cells):
            raise ChainError(f"line {line} starts another export: save each as a file of its own")
        return line in self._terms or line in self._dated

    def marked(self, name: str, lines: np.ndarray) -> np.ndarray:
        """Whether the terms of each line's section match the pattern `name`."""
        starts = sorted(self._terms)
        marks = np.array([bool(_search(name, [self._terms[start]])) for start in starts])
        return marks[np.searchsorted(starts, lines) - 1]

    def stamps(self, lines: np.ndarray) -> Times:
        seconds, kinds = np.full(len(lines), np.nan), np.full(len(lines), Kind.DATE)
        starts = sorted(self._dated)
        above = np.searchsorted(starts, lines) - 1
        for index in range(above[0], above[-1] + 1):
            try:
                if stamp := self._stamp(self._dated[starts[index]]):
                    seconds[above == index], kinds[above == index] = stamp
            except ChainError as error:
                self.unread = f"{error}. In Python, trade_date= gives the day instead"
        return seconds, kinds

    def _stamp(self, rows: list[list[str]]) -> Times | None:
        """The labelled date nearest to the header. An unlabelled one may be a day of printing."""
        for cells in reversed(rows):
            # The date has commas of its own, so it may have been split over several cells.
            for count in (3, 2, 1):
                label = _search("date", cells[:count])
                if label and (readings := moment_readings(label[1].replace(";", ","))):
                    moment = readings[len(readings) > 1 and self._day_first(readings)]
                    return stamps_from(Moments(*np.array([moment], float).T), ":" in label[1])
            if _search("table", cells) or _search("ticker", cells):
                raise ChainError(
                    f"the time in its title, {cells[0][:80]!r}, can't be read: "
                    "write it as in 'Date: June 21, 2024 at 4:30 PM EDT'"
                )
        return None

    def _day_first(self, readings: list) -> bool:
        if self._section and (expiry := moment_readings(self._section["expiry"])):
            today = expiry[0].clock - int(self._section["days"]) * DAY
            return abs(readings[1].clock - today) < abs(readings[0].clock - today)
        return self._spelling.day_first()

    def spots(self, lines: np.ndarray) -> np.ndarray:
        """The spot that the first titles state, for the rows of their table."""
        price = _TITLES["spot"].search("\n".join("\t".join(cells) for cells in self._rows))
        spot = parse_number(price[1], self._spelling.decimal_comma) if price else math.nan
        return np.where(np.searchsorted(sorted(self._dated), lines) == 1, spot, np.nan)
