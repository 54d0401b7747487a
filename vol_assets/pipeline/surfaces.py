"""The stage that cleans each day's best snapshot into a surface."""

import json
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.ingest.load import store_changes
from vol_assets.market.chain import Chain
from vol_assets.market.demo import DEMO_RATE
from vol_assets.market.rates import Curve, DayRate
from vol_assets.market.surface import CleaningConfig, build_surface
from vol_assets.pipeline.choices import Choice, DaySettings
from vol_assets.runner import Outcome, Runner, Stage, Task
from vol_assets.store.database import query
from vol_assets.store.rates import IS_SYNTHETIC, RateHistory
from vol_assets.store.snapshots import read_snapshots
from vol_assets.store.surfaces import SurfaceRows, add_surfaces

_Rates = dict[tuple, DayRate]  # by day, and whether its quotes are synthetic
_Item = tuple[str, Chain, DayRate, DaySettings]

# The key leaves the settings out: a day keeps its own until it is recalibrated.
_INPUTS = f"""
    SELECT trade_date, ticker, snapshot_id AS subject, key, is_synthetic,
           format('{{}} on {{}} ({{}})', ticker, trade_date, source) AS label
    FROM (SELECT *, {IS_SYNTHETIC} AS is_synthetic FROM contenders)
    JOIN day_rates USING (trade_date, is_synthetic)
"""
_DAY_RATES = pa.schema({"trade_date": pa.date32(), "is_synthetic": pa.bool_(), "key": pa.string()})
_STORED_SETTINGS = """
    SELECT snapshot_id, own, if(fit IS NULL, NULL, [cleaning, fit])
    FROM snapshots LEFT JOIN day_settings USING (ticker, trade_date) LEFT JOIN (
        SELECT snapshot_id, arg_max([cleaning, fit_settings]::VARCHAR[], surface_id) AS own
        FROM surfaces WHERE fit_settings IS NOT NULL GROUP BY ALL
    ) USING (snapshot_id)
    WHERE snapshot_id IN (SELECT unnest(?))
"""


def surface_stage(db: DuckDBPyConnection, choice: Choice) -> Stage:
    """A day is due when its best snapshot or its rates are new. With no rate, it waits."""
    history, rates = RateHistory.read(db), _Rates()
    for day in db.execute(f"SELECT DISTINCT trade_date, {IS_SYNTHETIC} FROM ranking").fetchall():
        if rate := DayRate(DEMO_RATE, day[0], is_stale=False) if day[1] else history.on(day[0]):
            rates[day] = rate
    keys = [(*day, _curve_text(rate) + " stale" * rate.is_stale) for day, rate in rates.items()]
    rows = [dict(zip(_DAY_RATES.names, key, strict=True)) for key in keys]
    return Stage(
        "surface",
        _INPUTS,
        tables={"day_rates": pa.Table.from_pylist(rows, _DAY_RATES)},
        read=partial(_read, rates, choice),
        compute=_clean,
        write=lambda db, _, surfaces: add_surfaces(db, surfaces),
    )


def clean_days(runner: Runner, choice: Choice) -> Outcome:
    return runner.run(surface_stage(runner.db, choice))


def archive_settings(runner: Runner) -> None:
    """Keep each day's cleaning and fit settings in raw/, from which a rebuild takes them."""
    sql = """
        SELECT ticker, trade_date, cleaning::VARCHAR AS cleaning, fit_settings::VARCHAR AS fit
        FROM surfaces SEMI JOIN day_surfaces USING (surface_id) WHERE fit IS NOT NULL
        EXCEPT FROM day_settings
    """
    if len(rows := query(runner.db, sql)):
        store_changes(runner, "day_settings", rows)


def _read(
    rates: _Rates, choice: Choice, db: DuckDBPyConnection, tasks: list[Task]
) -> Iterator[_Item]:
    """A snapshot takes what a recalibration asked for, or what it had, or else the run's choice."""
    ids = [task["subject"] for task in tasks]
    stored = {id_: rest for id_, *rest in db.execute(_STORED_SETTINGS, [ids]).fetchall()}
    for task, chain in zip(tasks, read_snapshots(db, ids), strict=True):
        own, of_day = stored[task["subject"]]
        settings = (
            task["asked"] or own or choice.for_day(chain.ticker, of_day and DaySettings(*of_day))
        )
        rate = rates[task["trade_date"], task["is_synthetic"]]
        yield task["subject"], chain, rate, DaySettings(*settings)


def _clean(item: _Item) -> SurfaceRows:
    snapshot_id, chain, rate, settings = item
    return SurfaceRows.of(
        build_surface(chain, rate, CleaningConfig.model_validate_json(settings.cleaning)),
        snapshot_id=snapshot_id,
        rate_date=rate.rate_date,
        rate_is_stale=rate.is_stale,
        curve=_curve_text(rate),
        cleaning=settings.cleaning,
        fit_settings=settings.fit,
    )


def _curve_text(rate: DayRate) -> str:
    """Zero rates by tenor in years, as JSON."""
    curve = Curve.of(rate)
    return json.dumps(dict(zip(curve.tenors, curve.rates, strict=True)))
