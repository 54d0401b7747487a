"""The studies. Each reads what it needs, calls one plain function and writes its report.

All of them follow `param_timeseries`, so that "Materialize all" captures the day's chain first.
Reports are imported as they are written, since Plotly is slow to load.
"""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

import dagster as dg

from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.studies_config import (
    ArchitectureConfig,
    BenchmarkConfig,
    HedgingConfig,
    LocalVolConfig,
    RegimeConfig,
    SubjectConfig,
)
from vol_assets.defs.surrogate import require_torch
from vol_assets.settings import Settings
from vol_assets.store.marks import marked_tickers
from vol_assets.studies.architectures import study as architectures
from vol_assets.studies.benchmark import study as benchmark
from vol_assets.studies.hedging import study as hedging
from vol_assets.studies.local_vol import study as local_vols
from vol_assets.studies.regimes import study as regimes
from vol_assets.surrogate.model import Surrogate


def _study(kind: str, *deps: str, priority: int = -1) -> Callable[..., dg.AssetsDefinition]:
    """A low priority keeps the dashboard from waiting for the studies."""
    return dg.asset(
        group_name="studies",
        kinds={kind, "plotly"},
        deps=["param_timeseries", *deps],
        op_tags={"dagster/priority": priority},
    )


def _report_path(name: str) -> Path:
    return Settings.from_env().data_dir / "studies" / f"{name}.html"


def _surrogate() -> Surrogate:
    return Surrogate.load(Settings.from_env().models_dir)


def _result(report: Path, headline: Mapping[str, float], **labels: str) -> dg.MaterializeResult:
    """A figure that this run does not define is left out."""
    figures = {name: float(value) for name, value in headline.items() if math.isfinite(value)}
    return dg.MaterializeResult(
        metadata={"report": dg.MetadataValue.path(report), **labels, **figures}
    )


@_study("numpy", "weights_json")
def hedging_study(config: HedgingConfig, database: DatabaseResource) -> dg.MaterializeResult:
    """The P&L of a short at-the-money call on simulated Heston paths, under three daily hedges.

    They are Black-Scholes, the naive smile delta and the minimum-variance delta.
    """
    from vol_assets.report.studies.hedging import write_hedging_report

    subject = config.subject(database)
    result = hedging.hedging_study(subject.params, config, surrogate=_surrogate())
    report = write_hedging_report(result, _report_path("hedging_study"), subject.label)
    return _result(report, result.headline, subject=subject.label)


@_study("numpy")
def local_vol(config: LocalVolConfig, database: DatabaseResource) -> dg.MaterializeResult:
    """Dupire's local vol of a fit, checked by Monte Carlo, and SABR fitted beside Heston."""
    from vol_assets.report.studies.local_vol import write_local_vol_report

    subject = config.subject(database)
    result = local_vols.local_vol_study(subject.params, config, quotes=subject.quotes)
    report = write_local_vol_report(result, _report_path("local_vol"), subject.label)
    return _result(report, result.headline, subject=subject.label)


@_study("numpy", "weights_json")
def regime_study(config: RegimeConfig) -> dg.MaterializeResult:
    """Daily fits against the truth, on a synthetic market that turns from calm to stressed.

    It also gives the delay and the false alarms of the regime indicator in `param_timeseries`.
    """
    from vol_assets.report.studies.regimes import write_regime_report

    result = regimes.regime_study(config, surrogate=_surrogate())
    return _result(write_regime_report(result, _report_path("regime_study")), result.headline)


@_study("pytorch", priority=-2)
def architecture_study(
    context: dg.AssetExecutionContext, config: ArchitectureConfig
) -> dg.MaterializeResult:
    """A lattice MLP, a grid transformer and the smile network, trained alike and compared.

    It takes about five minutes, and leaves the model in use alone.
    """
    from vol_assets.report.studies.architectures import write_architecture_report

    require_torch()
    result = architectures.architecture_study(config, progress=context.log.info)
    report = write_architecture_report(result, _report_path("architecture_study"))
    return _result(report, result.headline)


@_study("numpy", "weights_json")
def calibration_benchmark(
    config: BenchmarkConfig, database: DatabaseResource
) -> dg.MaterializeResult:
    """Time, error and parameter recovery of the surrogate, the exact engine and their rivals.

    The rivals are the textbook FFT route and, where installed, QuantLib. All fit a surface of known
    parameters, and the latest stored surface if there is one.
    """
    from vol_assets.report.studies.benchmark import write_benchmark_report

    with database.read() as db:
        has_marks = bool(marked_tickers(db))
    label, _, quotes = SubjectConfig().subject(database) if has_marks else ("none", None, None)
    result = benchmark.calibration_benchmark(config, quotes=quotes, surrogate=_surrogate())
    report = write_benchmark_report(result, _report_path("calibration_benchmark"), label)
    return _result(report, result.headline, stored_surface=label)
