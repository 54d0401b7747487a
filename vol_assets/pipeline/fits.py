"""From each new surface to its stored fits: Heston by both engines, and Heston++."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import groupby
from logging import Logger
from pathlib import Path

from duckdb import DuckDBPyConnection

from vol_assets.calibration.settings import FitSettings
from vol_assets.pipeline.fit_days import Day, Networks, Outcome, Run, fit_days
from vol_assets.pipeline.surfaces import DaySettings, build_surfaces
from vol_assets.runner import with_progress
from vol_assets.store import backlog
from vol_assets.store.backlog import Candidate
from vol_assets.store.database import transaction
from vol_assets.store.fits import (
    HESTON,
    HESTON_PP,
    Start,
    add_fits,
    add_heston_pp_failure,
    earlier_fits,
)
from vol_assets.store.records import DayRecord, add_failure
from vol_assets.store.surfaces import read_details
from vol_assets.surrogate.model import Surrogate
from vol_assets.surrogate.weights import WeightsError
from vol_assets.workers import batches, map_tasks

_DAYS_IN_A_WRITE = 64


@dataclass
class Fits:
    fitted: int = 0  # days, by Heston
    fitted_pp: int = 0
    handed_over: int = 0  # fits that the exact engine finished for a network
    failed: list[str] = field(default_factory=list)  # of Heston


def load_networks(models_dir: Path) -> tuple[Networks, list[str]]:
    """Both models' networks. Unsound Heston++ weights are reported, and only its fits wait."""
    networks: dict[str, Surrogate] = {HESTON: Surrogate.load(models_dir)}
    try:
        return networks | {HESTON_PP: Surrogate.load(models_dir, model=HESTON_PP)}, []
    except WeightsError as error:
        return networks, [str(error)]


def fit_surfaces(
    db: DuckDBPyConnection,
    networks: Networks,
    settings_for: Callable[[DayRecord], FitSettings],
    log: Logger,
    scheduler: str | None = None,
) -> Fits:
    """Make the missing fits, oldest first. A failure of Heston gives way to the next best snapshot.

    `settings_for` serves for the surfaces that have no settings of their own.
    """
    fits = Fits()
    while days := [d for d in backlog.needing_fit(db) if d.lacks_heston or HESTON_PP in networks]:
        lost: dict[tuple[str, date], DaySettings] = {}
        made = _outcomes(db, days, networks, settings_for, scheduler)
        counted = (done for _, done in zip(with_progress(days, "Fits", log), made, strict=True))
        for batch in batches(counted, _DAYS_IN_A_WRITE):
            _store(db, batch, fits)
            for day in (outcome.candidate for outcome in batch if HESTON in outcome.failures):
                lost[day.ticker, day.trade_date] = DaySettings.of(day)
        if not lost:
            break
        build_surfaces(db, partial(_of_same_day, lost), log, scheduler=scheduler)
    return fits


def _of_same_day(lost: dict[tuple[str, date], DaySettings], day: DayRecord) -> DaySettings | None:
    return lost.get((day.ticker, day.trade_date))


def _outcomes(
    db: DuckDBPyConnection,
    days: list[Candidate],
    networks: Networks,
    settings_for: Callable[[DayRecord], FitSettings],
    scheduler: str | None,
) -> Iterator[Outcome]:
    """A month at a time, with a task for each ticker, so that no start depends on the workers."""
    stored = {
        HESTON: earlier_fits(db, HESTON, days, [day for day in days if day.lacks_heston]),
        HESTON_PP: earlier_fits(db, HESTON_PP, days, [day for day in days if day.lacks_heston_pp]),
    }
    starts: dict[str, dict[str, Start]] = defaultdict(dict)

    def loaded(month: list[Candidate]) -> Iterator[Day]:
        for batch in batches(month, _DAYS_IN_A_WRITE):
            quotes = read_details(db, "surface_quotes", [day.surface_id or 0 for day in batch])
            for day, own in zip(batch, quotes, strict=True):
                id_, text = day.snapshot_id, day.fit_settings
                chosen = FitSettings.model_validate_json(text) if text else settings_for(day)
                yield Day(day, own, chosen, {m: s[id_] for m, s in stored.items() if id_ in s})

    for _, month in groupby(days, lambda day: day.trade_date.replace(day=1)):
        by_ticker = loaded(sorted(month, key=lambda day: day.ticker))
        tickers = groupby(by_ticker, lambda day: day.candidate.ticker)
        runs = (Run(list(own), starts[ticker]) for ticker, own in tickers)
        for outcomes, last in map_tasks(partial(fit_days, networks), runs, scheduler):
            starts[outcomes[0].candidate.ticker] = last
            yield from outcomes


def _store(db: DuckDBPyConnection, outcomes: list[Outcome], fits: Fits) -> None:
    rows = [fit for outcome in outcomes for fit in outcome.fits]
    with transaction(db):
        add_fits(db, rows)
        for outcome in outcomes:
            if why := outcome.failures.get(HESTON):
                add_failure(db, outcome.candidate.snapshot_id, "fit", why)
                fits.failed.append(why)
            if why := outcome.failures.get(HESTON_PP):
                add_heston_pp_failure(db, outcome.candidate, why)
    networks = [fit for fit in rows if fit.record.requested_engine == "surrogate"]
    fits.fitted += sum(fit.model == HESTON for fit in networks)
    fits.fitted_pp += sum(fit.model == HESTON_PP for fit in networks)
    fits.handed_over += sum(fit.record.engine == "exact" for fit in networks)
