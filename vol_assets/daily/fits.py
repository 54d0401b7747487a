"""From each new surface to a pair of stored fits, one by each engine."""

import time
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from logging import Logger
from typing import Any

from duckdb import DuckDBPyConnection

from vol_assets.calibration.fit import calibrate
from vol_assets.daily.progress import BAD_DATA, reason, with_progress
from vol_assets.daily.surfaces import build_surfaces
from vol_assets.market.surface import CleaningConfig
from vol_assets.pricing.params import PARAM_NAMES, HestonParams
from vol_assets.store import backlog
from vol_assets.store.backlog import Candidate
from vol_assets.store.records import CalibrationRecord, add_calibrations, add_failure
from vol_assets.surrogate.model import Surrogate


@dataclass
class Fits:
    made: list[CalibrationRecord] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


def load_kernels(surrogate: Surrogate) -> None:
    """Make a throw-away fit, so that `fit_ms` never includes compiling or loading machine code."""
    calibrate(
        [-0.1, 0.0, 0.1] * 2, [0.5] * 3 + [1.0] * 3, [0.22, 0.2, 0.19] * 2, surrogate=surrogate
    )


def fit_surfaces(db: DuckDBPyConnection, surrogate: Surrogate, log: Logger) -> Fits:
    """Fit the surfaces that have no fit, oldest first. A failure gives way to the next best."""
    fits = Fits()
    while days := backlog.needing_fit(db):
        cleaning = None
        for day in with_progress(days, "Days fitted", log):
            try:
                records = _fit(db, day, surrogate)
            except BAD_DATA as error:
                fits.failed.append(reason(error, str(day)))
                add_failure(db, day.snapshot_id, "fit", fits.failed[-1])
                cleaning = day.cleaning
            else:
                add_calibrations(db, records)
                fits.made += records
        if cleaning is not None:
            build_surfaces(db, CleaningConfig.model_validate_json(cleaning), log)
    return fits


def _fit(db: DuckDBPyConnection, day: Candidate, surrogate: Surrogate) -> list[CalibrationRecord]:
    sql = "SELECT log_moneyness, maturity, implied_vol FROM surface_quotes WHERE surface_id = ?"
    log_moneyness, maturity, implied_vol = db.execute(sql, [day.surface_id]).fetchnumpy().values()
    start = _previous_params(db, day)
    records = []
    for engine in ("surrogate", "exact"):
        began = time.perf_counter()
        fit = calibrate(
            log_moneyness, maturity, implied_vol, engine=engine, start=start, surrogate=surrogate
        )
        row: dict[str, Any] = {
            "fit_ms": 1e3 * (time.perf_counter() - began),
            "fitted_at": datetime.now(UTC),
            "surface_id": day.surface_id,
            "model_fingerprint": surrogate.fingerprint,
            **{f"{name}_se": fit.std_errors[name] for name in PARAM_NAMES},
        }
        records.append(CalibrationRecord(**day.key(), **asdict(fit), **asdict(fit.params), **row))
    return records


def _previous_params(db: DuckDBPyConnection, day: Candidate) -> HestonParams | None:
    sql = f"""
        SELECT {", ".join(PARAM_NAMES)} FROM calibrations WHERE ticker = ? AND trade_date < ?
        ORDER BY trade_date DESC, calibration_id DESC LIMIT 1
    """
    found = db.execute(sql, [day.ticker, day.trade_date]).fetchone()
    return None if found is None else HestonParams(*found)
