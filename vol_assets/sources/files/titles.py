"""The time and spot that the title rows of a quote table state."""

import math
import re

import numpy as np

from vol_assets.market.chain import ChainError
from vol_assets.sources.files.cells import DecimalComma, parse_number
from vol_assets.sources.files.dates import DayFirst, Moments, moment_readings
from vol_assets.sources.files.times import Times, stamps_from

_LABEL = re.compile(r"^(?:(?:quote|trade|trading) )?date\b\W*|\bas of\W*", re.IGNORECASE)
_CBOE_TIME = re.compile(r"^[a-z]{3} \d+ \d{4} @ |^date: .*\d:\d\d", re.IGNORECASE)


def is_table_title(cells: list[str]) -> bool:
    """Whether a row is the dated title of one of Cboe's quote tables."""
    return bool(_CBOE_TIME.search(", ".join(cells)))


def title_stamp(titles: list[list[str]], day_first: DayFirst) -> Times | None:
    """The labelled date nearest to the header. An unlabelled one may be a day of printing."""
    for cells in reversed(titles):
        # The date has commas of its own, so it may have been split over several cells.
        for count in (3, 2, 1):
            text = ", ".join(filter(None, cells[:count])).replace(";", ",")
            if label := _LABEL.search(text):
                text = text[label.end() :]
            elif not is_table_title(cells):
                continue
            if readings := moment_readings(text):
                moment = readings[len(readings) > 1 and day_first()]
                return stamps_from(Moments(*np.array([moment], float).T), timed=":" in text)
        if is_table_title(cells):
            raise ChainError(
                f"the time in its title, {cells[0][:60]!r}, can't be read: "
                "write it as in 'Date: June 21, 2024 at 4:30 PM EDT'"
            )
    return None


def title_spot(titles: list[list[str]], decimal_comma: DecimalComma) -> float:
    """The price in "SPDR S&P 500 ETF Trust,Last: 450.81" or "SPY (SPDR ...),310.68", or NaN."""
    for cells in titles:
        prices = [cell[5:] for cell in cells if cell.lower().startswith("last:")]
        if prices := prices or (cells[1:2] if cells and re.match(r"\S+ \(.*\)", cells[0]) else []):
            return parse_number(prices[0], decimal_comma)
    return math.nan
