"""Fitting one ticker's days in order, each from the day before. It runs on a worker."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vol_assets.calibration import fit as calibration
from vol_assets.calibration.fit import calibrate
from vol_assets.calibration.result import Fit
from vol_assets.calibration.settings import FitSettings
from vol_assets.runner import BAD_DATA, reason
from vol_assets.store.backlog import Candidate
from vol_assets.store.fits import (
    HESTON,
    HESTON_PP,
    CalibrationRecord,
    DisplacedRecord,
    FitRows,
    Start,
)
from vol_assets.surrogate.model import Surrogate

Networks = Mapping[str, Surrogate]  # by model; a model without one is not fitted

_load_kernels = cache(calibration.load_kernels)  # so that `fit_ms` never includes it
_COLUMNS = ("log_moneyness", "maturity", "implied_vol", "bid_vol", "ask_vol")
_ERRORS = ("maturity", "n_quotes", "rmse_bp", "bias_bp", "inside_spread")


class Day(NamedTuple):
    candidate: Candidate
    quotes: pa.Table
    settings: FitSettings
    stored_starts: dict[str, Start]  # by model, the latest earlier fit in the database


@dataclass
class Outcome:
    candidate: Candidate
    fits: list[FitRows] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # why, by model


class Run(NamedTuple):
    days: list[Day]
    starts: dict[str, Start]  # by model, the last fit of this ticker's run before


def fit_days(networks: Networks, run: Run) -> tuple[list[Outcome], dict[str, Start]]:
    """Each day's fits, and the starts for the ticker's next run of days."""
    _load_kernels()
    outcomes, starts = [], dict(run.starts)
    for day in run.days:
        for model, stored in day.stored_starts.items():
            if model not in starts or stored.trade_date > starts[model].trade_date:
                starts[model] = stored
        outcome, made = _fit_day(networks, day, starts)
        outcomes.append(outcome)
        if not day.candidate.is_partial:
            starts |= {model: Start(day.candidate.trade_date, fit.params) for model, fit in made}
    return outcomes, starts


def _fit_day(
    networks: Networks, day: Day, starts: dict[str, Start]
) -> tuple[Outcome, list[tuple[str, Fit]]]:
    """A failure in one model never costs the other."""
    outcome, made = Outcome(day.candidate), []
    k, maturity, vol, bid, ask = (day.quotes[name].to_numpy() for name in _COLUMNS)

    def fit(model: str, **options: Any) -> tuple[Fit, FitRows]:
        options |= day.settings.options() | {"model": model, "bid_vol": bid, "ask_vol": ask}
        start = starts[model].params if model in starts else None
        began = time.thread_time()
        result = calibrate(k, maturity, vol, start=start, surrogate=networks[model], **options)
        fit_ms = 1e3 * (time.thread_time() - began)
        return result, _rows(day, result, networks[model], fit_ms)

    heston = None
    if day.candidate.lacks_heston:
        try:
            (heston, audited), (_, exact) = fit(HESTON), fit(HESTON, engine="exact")
        except BAD_DATA as error:
            outcome.failures[HESTON] = reason(error, str(day.candidate))
        else:
            outcome.fits += [audited, exact]
            made.append((HESTON, heston))
    if day.candidate.lacks_heston_pp and HESTON_PP in networks:
        try:
            displaced, rows = fit(HESTON_PP, heston=heston)
        except Exception as error:  # noqa: BLE001 (whatever it is, the Heston mark is kept)
            outcome.failures[HESTON_PP] = reason(error, str(day.candidate))
        else:
            outcome.fits.append(rows)
            made.append((HESTON_PP, displaced))
    return outcome, made


def _rows(day: Day, fit: Fit, network: Surrogate, fit_ms: float) -> FitRows:
    kind = DisplacedRecord if fit.model == HESTON_PP else CalibrationRecord
    values = {
        **day.candidate.key(),
        **asdict(fit.params),
        **{f"{name}_se": error for name, error in fit.std_errors.items()},
        "surface_id": day.candidate.surface_id,
        "model_fingerprint": network.fingerprint,
        "settings": day.settings.model_dump_json(),
        "fit_ms": fit_ms,
        "fitted_at": datetime.now(UTC),
        "maturities": fit.knots,
        "displacement": fit.phi,
    }
    values |= {name: getattr(fit, name) for name in kind.model_fields.keys() - values.keys()}
    errors = {name: fit.residuals.by_expiry[name] for name in _ERRORS}
    firsts = np.searchsorted(day.quotes["maturity"].to_numpy(), errors["maturity"])
    labels = {"model": [fit.model] * len(firsts), "expiry": day.quotes["expiry"].take(firsts)}
    return FitRows(fit.model, kind(**values), pa.table(labels | errors))
