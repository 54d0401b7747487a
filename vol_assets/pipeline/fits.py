"""The stages that fit a surface: Heston by the network and by the exact engine, and Heston++."""

import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.calibration.fit import calibrate, load_kernels
from vol_assets.calibration.result import Fit
from vol_assets.calibration.settings import FitSettings
from vol_assets.pipeline.choices import Choice
from vol_assets.pipeline.events import EVENTS
from vol_assets.pipeline.surfaces import clean_days
from vol_assets.pricing.params import PARAM_NAMES, Engine, HestonParams, Model
from vol_assets.runner import Outcome, Runner, Stage, Task
from vol_assets.store.database import arrow, insert, insert_parts, registered, scalar, utc_now
from vol_assets.store.surfaces import in_order, read_fitted_quotes
from vol_assets.surrogate.model import Surrogate
from vol_assets.surrogate.weights import WeightsError

Networks = Mapping[Model, Surrogate]  # a model without one is not fitted
_Item = tuple[Task, pa.Table, dict[Model, HestonParams]]  # with its quotes, and any starts
_Rows = tuple[dict[str, Any], pa.Table]  # of fits, and of calibration_errors

_load_kernels = cache(load_kernels)  # so that `fit_ms` never includes it
_ERRORS = ("expiry", "maturity", "n_quotes", "rmse_bp", "bias_bp", "inside_spread")
# A fit depends on its surface alone. But a penalty acts on the moves from the day before, so the
# key then stands for all the earlier fits of whole chains, and the days are fitted in order.
_INPUTS = """
    WITH days AS (
        SELECT *, (fit_settings ->> 'penalty')::DOUBLE > 0 AS has_penalty,
               sum(if(is_partial OR has_failed OR surface_id IN (
                   SELECT surface_id FROM errors WHERE stage = '{model}'
               ), 0, md5_number_lower(surface_id::VARCHAR))) OVER (
                   PARTITION BY ticker ORDER BY trade_date
                   RANGE BETWEEN UNBOUNDED PRECEDING AND INTERVAL 1 DAY PRECEDING
               ) AS earlier
        FROM contenders JOIN cleaned USING (snapshot_id)
        JOIN (SELECT surface_id, fit_settings, n_quotes FROM surfaces) USING (surface_id)
    )
    SELECT if(has_penalty, trade_date, DATE '0001-01-01') AS wave, trade_date, ticker, snapshot_id,
           surface_id, surface_id::VARCHAR AS subject, fit_settings, has_penalty,
           concat(if(has_penalty, earlier, NULL)) AS key,
           format('{{}} on {{}}', ticker, trade_date) AS label, n_quotes
    FROM days WHERE {condition}
"""
_STARTS = f"""
    SELECT due.subject, model, {", ".join(PARAM_NAMES)}
    FROM (FROM due, (VALUES ('heston'), ('heston++')) models(model)) due
    ASOF JOIN (FROM day_fits WHERE NOT is_partial) USING (ticker, model, trade_date)
"""


def load_networks(models_dir: Path) -> tuple[Networks, list[str]]:
    """Both models' networks. Unsound Heston++ weights are reported, and only its fits wait."""
    networks: dict[Model, Surrogate] = {"heston": Surrogate.load(models_dir)}
    try:
        return networks | {"heston++": Surrogate.load(models_dir, model="heston++")}, []
    except WeightsError as error:
        return networks, [str(error)]


def fit_stage(networks: Networks, model: Model, engine: Engine = "surrogate") -> Stage:
    """The stage `heston` makes the mark. The other two follow it where it has succeeded."""
    name = "exact" if engine == "exact" else model
    condition = "true" if name == "heston" else "NOT has_failed"
    return Stage(
        name,
        _INPUTS.format(model=model, condition=condition),
        read=_read,
        compute=partial(_fit, networks, model, engine),
        write=_write,
    )


def fit_days(runner: Runner, networks: Networks, choice: Choice) -> dict[str, Outcome]:
    """Make the missing fits, by stage. Where Heston fails, the next best snapshot is tried."""
    heston = latest = runner.run(fit_stage(networks, "heston"))
    while latest.errors and clean_days(runner, choice).done:
        latest = runner.run(fit_stage(networks, "heston"))
        heston.done += latest.done
        heston.errors = list(dict.fromkeys(heston.errors + latest.errors))
    return {
        "heston": heston,
        "exact": runner.run(fit_stage(networks, "heston", "exact")),
        "heston++": runner.run(fit_stage(networks, "heston++")) if len(networks) > 1 else Outcome(),
        "events": runner.run(EVENTS),
    }


def choose_for_unfitted(runner: Runner, choice: Choice) -> int:
    """Give the run's fit settings to the surfaces that Heston has yet to fit, and count them."""
    tasks = runner.due(fit_stage({}, "heston"))
    fitted = set(arrow(runner.db, "SELECT DISTINCT surface_id FROM fits")[0].to_pylist())
    rows = [
        {"id": task["surface_id"], "fit": choice.for_day(task["ticker"]).fit}
        for task in tasks
        if task["surface_id"] not in fitted
    ]
    if rows:
        with registered(runner.db, chosen=rows):
            runner.db.execute(
                "UPDATE surfaces SET fit_settings = fit FROM chosen WHERE surface_id = id"
            )
    return len(rows)


def _read(db: DuckDBPyConnection, tasks: list[Task]) -> Iterator[_Item]:
    starts: dict[str, dict[Model, HestonParams]] = {task["subject"]: {} for task in tasks}
    if tasks[0]["has_penalty"]:  # as all of one wave then have
        eve = tasks[0]["trade_date"] - timedelta(1)
        due = [{"subject": t["subject"], "ticker": t["ticker"], "trade_date": eve} for t in tasks]
        with registered(db, due=due):
            for subject, model, *params in db.execute(_STARTS).fetchall():
                starts[subject][model] = HestonParams(*params)
    quotes = read_fitted_quotes(db, [task["surface_id"] for task in tasks])
    return zip(tasks, quotes, starts.values(), strict=True)


def _fit(networks: Networks, model: Model, engine: Engine, item: _Item) -> _Rows:
    _load_kernels()
    task, rows, starts = item
    quotes: Any = in_order(rows)
    options = FitSettings.model_validate_json(task["fit_settings"]).options()

    def fitted(model: Model, **more: Any) -> Fit:
        more |= {"model": model, "start": starts.get(model), "surrogate": networks[model]}
        return calibrate(quotes, engine=engine, **options, **more)

    heston = None if model == "heston" else fitted("heston")
    began = time.thread_time()
    fit = fitted(model, heston=heston)
    row = {
        "fit_ms": 1e3 * (time.thread_time() - began),
        **{name: task[name] for name in ("surface_id", "snapshot_id", "ticker", "trade_date")},
        **fit.to_row(),
        "model_fingerprint": networks[model].fingerprint,
        "settings": task["fit_settings"],
        "fitted_at": utc_now(),
    }
    return row, pa.table({name: fit.residuals.by_expiry[name] for name in _ERRORS})


def _write(db: DuckDBPyConnection, _: list[Task], fits: list[_Rows]) -> list[int]:
    rows, errors = zip(*fits, strict=True)
    model = rows[0]["model"]
    first = scalar(
        db, "SELECT coalesce(max(calibration_id), 0) + 1 FROM fits WHERE model = ?", model
    )
    ids = list(range(first, first + len(fits)))
    insert(db, "fits", [row | {"calibration_id": n} for row, n in zip(rows, ids, strict=True)])
    insert_parts(db, "calibration_errors", errors, model=[model] * len(ids), calibration_id=ids)
    return ids
