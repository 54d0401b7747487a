"""Bringing the stored rates up to date, from FRED, a file or a number."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import date, timedelta
from math import isnan, nan
from numbers import Real
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from vol_assets.ingest.load import append_journal, load_archive
from vol_assets.market.calendar import FIRST_DAY, trading_days
from vol_assets.market.rates import MAX_AGE_DAYS, RATE_RANGE, THREE_MONTHS, rate_on
from vol_assets.runner import Problem, Runner, attempt
from vol_assets.sources.files import printable
from vol_assets.sources.rates import RatesError, read_rates
from vol_assets.store.rates import IS_SYNTHETIC, STAND_IN, Published, RateHistory

_FRED, _NUMBER = "FRED", "a number"
_NO_RATE = (THREE_MONTHS, nan)
_OVERLAP = timedelta(days=2 * MAX_AGE_DAYS)  # how far before a missing day a request starts
_STORED_DAYS = f"""
    SELECT trade_date, list(ticker ORDER BY ticker),
           bool_and(snapshot_id IN (SELECT subject FROM work WHERE stage = 'surface'))
    FROM ranked_snapshots WHERE rank = 1 AND NOT ({IS_SYNTHETIC})
    GROUP BY trade_date ORDER BY trade_date
"""

Table: TypeAlias = pd.Series | pd.DataFrame  # as `read_rates` gives
Fetch = Callable[[date], Table]
_Changes = dict[date, Published | None]  # None takes a day's rates away


class StoredDay(NamedTuple):
    """A day with snapshots of real quotes."""

    trade_date: date
    tickers: list[str]
    is_done: bool  # each ticker's best snapshot was cleaned, or has failed


@dataclass
class RateUpdate:
    """The stored days and rates, as a source's changes are applied.

    `connect` opens the database, which is not held while a server is asked.
    """

    connect: Callable[[], AbstractContextManager[Runner]]
    changed: int = 0
    errors: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        with self.connect() as runner:
            load_archive(runner, "rates")
            self.days = [StoredDay(*row) for row in runner.db.execute(_STORED_DAYS).fetchall()]
            self.rates = RateHistory.read(runner.db)

    def apply(self, changes: _Changes) -> None:
        if not changes:
            return
        with self.connect() as runner:
            stored = RateHistory.read(runner.db).published  # a rival run may have been here since
            changes = {day: new for day, new in changes.items() if new != stored.get(day)}
            rows = [
                (day, tenor, rate, new and new.source)
                for day, new in sorted(changes.items())
                for tenor, rate in (zip(new.tenors, new.rates, strict=True) if new else [_NO_RATE])
            ]
            if rows:
                frame = pd.DataFrame(rows, columns=["rate_date", "tenor", "rate", "source"])
                append_journal(runner, "rates", frame.astype({"source": "string"}))
            self.rates = RateHistory.read(runner.db)
        self.changed += len(changes)

    def short(self) -> list[StoredDay]:
        """The days that lack their due rate, oldest first."""
        return [d for d in self.days if not (r := self.rates.on(d.trade_date)) or r.is_stale]


def take_file(update: RateUpdate, path: Path) -> None:
    """Store a file's rates in place of any others of their days."""
    take_table(update, read_rates(path), printable(path.name))


def take_table(update: RateUpdate, table: Table, source: str) -> None:
    stored, given = update.rates.published, _by_day(table, source)
    changes: _Changes = {}
    for day, new in given.items():
        old = stored.get(day)
        if old is None or new != old._replace(source=old.source or source):
            changes[day] = new
    own = [day for day, old in stored.items() if old.source in (source, None)]
    update.apply(changes | dict.fromkeys(_deleted(own, list(given))))


def take_number(update: RateUpdate, rate: float) -> None:
    """Give one rate to each day that has yet to be fitted, lacks a rate, or took a number."""
    if not RATE_RANGE[0] <= rate <= RATE_RANGE[1]:
        raise RatesError(
            f"{rate:g} would be {100 * rate:g}% a year. Give a fraction, such as 0.044, or "
            "a percentage with its sign, such as 4.4%"
        )
    new, stored = Published((THREE_MONTHS,), (rate,), _NUMBER), update.rates.published
    wanted = {day for day, old in stored.items() if old.source == _NUMBER}
    unfitted = [day for day in update.days if not day.is_done]
    if days := sorted({day.trade_date for day in update.short() + unfitted}):
        every_day = pd.Series(rate, trading_days(max(days[0] - _OVERLAP, FIRST_DAY), days[-1]))
        wanted |= {due.rate_date for day in days if (due := rate_on(every_day, day))}
    update.apply({day: new for day in wanted if stored.get(day) != new})


def take_fred(update: RateUpdate, fetch: Fetch, fetch_stand_in: Fetch) -> None:
    """Fetch rates back to the oldest day that lacks its own. Stored ones stay as they are.

    While FRED gives nothing, the stand-in's rates serve, until FRED's replace them.
    """
    if not (short := update.short()):
        return
    start, stored = short[0].trade_date - _OVERLAP, update.rates.published
    standing_in = {day for day, old in stored.items() if old.source == STAND_IN}
    table = attempt(_FRED, fetch, start)
    if isinstance(table, Problem):
        update.errors.append(table.reason)
    elif not (given := _by_day(table, _FRED)):
        update.errors.append(f"FRED sent no rate of {start} or later")
    else:
        outdated = dict.fromkeys(day for day in standing_in if start <= day <= max(given))
        new = {day: one for day, one in given.items() if day not in stored or day in standing_in}
        update.apply(outdated | new)
        if all(update.rates.on(day.trade_date) for day in short):
            return
        start, stored = max(given) + timedelta(1), update.rates.published
    table = attempt(f"{STAND_IN} can't stand in for FRED", fetch_stand_in, start)
    if isinstance(table, Problem):
        update.errors.append(table.reason)
    else:
        given = _by_day(table, STAND_IN)
        update.apply({day: one for day, one in given.items() if day >= start and day not in stored})


def _by_day(table: Table, source: str) -> dict[date, Published]:
    if isinstance(table, pd.Series):
        table = table.to_frame(table.name if isinstance(table.name, Real) else THREE_MONTHS)
    table = table.sort_index().sort_index(axis="columns")
    tenors, found = [float(tenor) for tenor in table.columns], {}
    for day, row in zip(table.index, table.to_numpy().tolist(), strict=True):
        if known := [(t, rate) for t, rate in zip(tenors, row, strict=True) if not isnan(rate)]:
            found[day] = Published(tuple(t for t, _ in known), tuple(r for _, r in known), source)
    return found


def _deleted(earlier: Iterable[date], held: list[date]) -> list[date]:
    """The days that a file gave before and that count as deleted from it.

    A download may cover another span than the last. So days before its first stay, and so do those
    after its last, unless they are only a few.
    """
    missing = sorted(day for day in set(earlier) - set(held) if day > held[0])
    inside, after = ([d for d in missing if (d > held[-1]) == side] for side in (False, True))
    return inside + (after if after and (after[-1] - held[-1]).days <= MAX_AGE_DAYS else [])
