"""Bringing the stored rates up to date, from FRED, a file or a number."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from logging import Logger
from math import isnan, nan
from numbers import Real
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from vol_assets.daily.inputs import OVERLAP, STAND_IN, RateHistory, stored_rates
from vol_assets.daily.load import load_journal
from vol_assets.daily.progress import BAD_DATA
from vol_assets.market.calendar import FIRST_DAY, trading_days
from vol_assets.market.rates import MAX_AGE_DAYS, RATE_RANGE, THREE_MONTHS, rate_on
from vol_assets.sources.files import printable
from vol_assets.sources.rates import RatesError, read_rates
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database
from vol_assets.store.inputs import RATES, Published, StoredDay, read_published, stored_days

_FRED, _NUMBER = "FRED", "a number"
_NO_RATE = (THREE_MONTHS, nan)

Table: TypeAlias = pd.Series | pd.DataFrame  # as `read_rates` gives
Fetch = Callable[[date], Table]
_Changes = dict[date, Published | None]  # None takes a day's rates away


@dataclass
class RateUpdate:
    """The stored days and rates, as a source's changes are applied."""

    database: Database
    log: Logger
    days: list[StoredDay]
    before: RateHistory
    rates: RateHistory
    changed: int = 0
    errors: list[str] = field(default_factory=list)

    @classmethod
    def begin(cls, database: Database, log: Logger) -> "RateUpdate":
        with database.write() as db:
            load_journal(db, Archive.in_folder(database.folder), RATES, log)
            rates = stored_rates(db)
            return cls(database, log, stored_days(db), rates, rates)

    def apply(self, changes: _Changes) -> None:
        if not changes:
            return
        archive = Archive.in_folder(self.database.folder)
        with self.database.write() as db:
            stored = read_published(db)  # a rival run may have made the same changes meanwhile
            changes = {day: new for day, new in changes.items() if new != stored.get(day)}
            rows = [
                (day, tenor, rate, new and new.source)
                for day, new in sorted(changes.items())
                for tenor, rate in (zip(new.tenors, new.rates, strict=True) if new else [_NO_RATE])
            ]
            if rows:
                frame = pd.DataFrame(rows, columns=["rate_date", "tenor", "rate", "source"])
                archive.append(RATES, frame.astype({"source": "str"}))
                load_journal(db, archive, RATES, self.log)
            self.rates = stored_rates(db)
        self.changed += len(changes)

    def short(self) -> list[StoredDay]:
        """The days that lack their due rate, oldest first."""
        return [d for d in self.days if not (r := self.rates.on(d.trade_date)) or r.is_stale]

    def is_stuck(self) -> bool:
        """Whether the newest day waits for a rate, and there is no other day to get on with."""
        if not self.days or self.rates.on(self.days[-1].trade_date) or self.days[-1].is_done:
            return False
        taken = ((day, self.rates.on(day.trade_date)) for day in self.days)
        return not any(
            rate and (not day.is_done or rate != self.before.on(day.trade_date))
            for day, rate in taken
        )


def take_file(update: RateUpdate, path: Path) -> None:
    """Store a file's rates in place of any others of their days."""
    take_table(update, read_rates(path), printable(path.name))


def store_rates(database: Database, rates: Table, log: Logger) -> None:
    take_table(RateUpdate.begin(database, log), rates, _FRED)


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
    if days := sorted({day.trade_date for day in update.short() + _unfitted(update.days)}):
        every_day = pd.Series(rate, trading_days(max(days[0] - OVERLAP, FIRST_DAY), days[-1]))
        wanted |= {due.rate_date for day in days if (due := rate_on(every_day, day))}
    update.apply({day: new for day in wanted if stored.get(day) != new})


def take_fred(update: RateUpdate, fetch: Fetch, fetch_stand_in: Fetch) -> None:
    """Fetch rates back to the oldest day that lacks its own. Stored ones stay as they are.

    While FRED gives nothing, the stand-in's rates serve, until FRED's replace them.
    """
    if not (short := update.short()):
        return
    start, stored = short[0].trade_date - OVERLAP, update.rates.published
    standing_in = {day for day, old in stored.items() if old.source == STAND_IN}
    try:
        given = _by_day(fetch(start), _FRED)
        if not given:
            raise RatesError(f"FRED sent no rate of {start} or later")
    except RatesError as error:
        update.errors.append(printable(str(error)))
    else:
        outdated = dict.fromkeys(day for day in standing_in if start <= day <= max(given))
        new = {day: one for day, one in given.items() if day not in stored or day in standing_in}
        update.apply(outdated | new)
        if all(update.rates.on(day.trade_date) for day in short):
            return
        start, stored = max(given) + timedelta(1), update.rates.published
    try:
        given = _by_day(fetch_stand_in(start), STAND_IN)
    except BAD_DATA as error:
        update.errors.append(printable(f"{STAND_IN} can't stand in for FRED: {error}"))
    else:
        update.apply({day: one for day, one in given.items() if day >= start and day not in stored})


def _unfitted(days: list[StoredDay]) -> list[StoredDay]:
    return [day for day in days if not day.is_done]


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
