"""The stage that cleans each day's best snapshot into a surface."""

import json
import logging
from collections.abc import Iterator
from functools import partial

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.ingest.load import store_changes
from vol_assets.market.demo import DEMO_RATE
from vol_assets.market.rates import Curve, DayRate
from vol_assets.market.surface import CleaningConfig, build_surface
from vol_assets.pipeline.choices import Choice, DaySettings
from vol_assets.runner import Outcome, Runner, Stage, Task
from vol_assets.store.database import query
from vol_assets.store.rates import IS_SYNTHETIC, RateHistory
from vol_assets.store.snapshots import SnapshotRows, read_snapshots
from vol_assets.store.surfaces import SurfaceRows, add_surfaces

# A check counts the warnings of build_surface by cause, so the job doesn't print each as well.
logging.getLogger(build_surface.__module__).addHandler(logging.NullHandler())

_NO_RATE = "no rate"
_Rates = dict[tuple, DayRate | None]  # by day, and whether its quotes are synthetic
_Item = tuple[SnapshotRows, DayRate | None, list[dict] | None, DaySettings]

# The key leaves the settings out: a day keeps its own until it is recalibrated. It also keeps a
# surface whose rate was deleted. Dividends are restated for the splits since they went ex.
_INPUTS = f"""
    WITH days AS MATERIALIZED (
        FROM (SELECT *, {IS_SYNTHETIC} AS is_synthetic FROM contenders)
        JOIN day_rates USING (trade_date, is_synthetic)
        WHERE key <> '{_NO_RATE}' OR snapshot_id NOT IN (
            SELECT snapshot_id FROM cleaned JOIN surfaces USING (snapshot_id, surface_id)
            JOIN work ON stage = 'surface' AND subject = snapshot_id
            WHERE (curve IS NOT NULL OR carry IS NULL) AND asked IS NULL
        )
    ), paid AS (
        SELECT snapshot_id, ex_date, any_value(amount) / coalesce(product(split_ratio), 1) AS amount
        FROM days d JOIN known_dividends k ON k.ticker = d.ticker AND ex_date > d.trade_date - 800
            AND least(ex_date, known_from) <= d.trade_date
        LEFT JOIN (FROM spot_prices WHERE split_ratio <> 1) s
            ON s.ticker = d.ticker AND s.trade_date > ex_date AND s.trade_date <= d.trade_date
        GROUP BY snapshot_id, ex_date
    )
    SELECT trade_date, ticker, snapshot_id AS subject, is_synthetic, dividends,
           concat_ws(' ', key, md5(dividends::VARCHAR)) AS key,
           format('{{}} on {{}} ({{}})', ticker, trade_date, source) AS label, n_quotes
    FROM days JOIN (SELECT snapshot_id, n_quotes FROM snapshots) USING (snapshot_id) LEFT JOIN (
        SELECT snapshot_id,
               list({{'ex_date': ex_date, 'amount': round(amount, 8)}} ORDER BY ex_date) dividends
        FROM paid GROUP BY snapshot_id
    ) USING (snapshot_id)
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
    """A day is due when its best snapshot, its rates or its dividends are new."""
    history, rates, rows = RateHistory.read(db), _Rates(), []
    days = db.execute(f"SELECT DISTINCT trade_date, {IS_SYNTHETIC} FROM ranking").fetchall()
    for day, is_synthetic in days:
        rate = DayRate(DEMO_RATE, day, is_stale=False) if is_synthetic else history.on(day)
        rates[day, is_synthetic] = rate
        key = _curve_text(rate) + " stale" * rate.is_stale if rate else _NO_RATE
        rows.append({"trade_date": day, "is_synthetic": is_synthetic, "key": key})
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
    for task, snapshot in zip(tasks, read_snapshots(db, ids), strict=True):
        own, of_day = stored[task["subject"]]
        settings = (
            task["asked"] or own or choice.for_day(task["ticker"], of_day and DaySettings(*of_day))
        )
        rate = rates[task["trade_date"], task["is_synthetic"]]
        yield snapshot, rate, task["dividends"], DaySettings(*settings)


def _clean(item: _Item) -> SurfaceRows:
    """With no rate, the quotes may still pin one down. The surface is then flagged as stale."""
    snapshot, rate, paid, settings = item
    cleaning, chain = CleaningConfig.model_validate_json(settings.cleaning), snapshot.to_chain()
    return SurfaceRows.of(
        build_surface(chain, rate, cleaning, dividends=pd.DataFrame(paid) if paid else None),
        snapshot_id=snapshot.row["snapshot_id"],
        rate_date=rate.rate_date if rate else chain.trade_date,
        rate_is_stale=not rate or rate.is_stale,
        curve=rate and _curve_text(rate),
        cleaning=settings.cleaning,
        fit_settings=settings.fit,
    )


def _curve_text(rate: DayRate) -> str:
    """Zero rates by tenor in years, as JSON."""
    curve = Curve.of(rate)
    return json.dumps(dict(zip(curve.tenors, curve.rates, strict=True)))
