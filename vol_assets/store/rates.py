"""The stored rates, and which of them each day takes."""

from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple, Self

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.market.rates import THREE_MONTHS, DayRate, rate_on
from vol_assets.market.terms import DEMO_TICKER

STAND_IN = "^IRX"  # the source of rates that serve only until FRED's arrive
IS_SYNTHETIC = f"ticker = '{DEMO_TICKER}' AND source = 'demo'"  # such a snapshot has its own rate


class Published(NamedTuple):
    """The rates given for one day."""

    tenors: tuple[float, ...]
    rates: tuple[float, ...]
    source: str | None  # None if it was not recorded


@dataclass(frozen=True)
class RateHistory:
    published: dict[date, Published]  # in order of date
    _taken: dict[date, DayRate | None] = field(default_factory=dict)

    @classmethod
    def read(cls, db: DuckDBPyConnection) -> Self:
        sql = """
            SELECT rate_date, list(tenor ORDER BY tenor), list(rate ORDER BY tenor), max(source)
            FROM treasury_curve GROUP BY rate_date ORDER BY rate_date
        """
        rows = db.execute(sql).fetchall()
        return cls({day: Published(tuple(ts), tuple(rs), source) for day, ts, rs, source in rows})

    def on(self, day: date) -> DayRate | None:
        if day not in self._taken:
            self._taken[day] = self._choose(day)
        return self._taken[day]

    @cached_property
    def _frame(self) -> pd.DataFrame:
        rows = [dict(zip(p.tenors, p.rates, strict=True)) for p in self.published.values()]
        tenors = sorted({THREE_MONTHS}.union(*rows))
        return pd.DataFrame(rows, pd.Index(self.published, dtype=object), tenors, dtype=float)

    def _choose(self, day: date) -> DayRate | None:
        taken = rate_on(self._frame, day) if self.published else None
        if taken is None:
            return None
        published = self.published[taken.rate_date]
        if len(published.rates) == 1:  # whatever curves the days before it have
            taken = replace(taken, rate=published.rates[0])
        return replace(taken, is_stale=taken.is_stale or published.source == STAND_IN)
