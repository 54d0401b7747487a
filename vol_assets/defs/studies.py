"""The studies. Each reads what it needs, calls one plain function and writes its report.

No study depends on `weights_json`: the shipped network serves until that asset is run.
"""

import math
from collections.abc import Callable
from pathlib import Path

import dagster as dg

from vol_assets.defs import studies_config as configs
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.defs.surrogate import require_torch
from vol_assets.report.studies import architectures, benchmark, hedging, regimes
from vol_assets.report.studies import hedge_backtest as backtest
from vol_assets.report.studies import local_vol as local_vols
from vol_assets.store.marks import marked_tickers
from vol_assets.studies.architectures.study import architecture_study as compare_architectures
from vol_assets.studies.benchmark.study import calibration_benchmark as time_fits
from vol_assets.studies.hedge_backtest.stored import stored_days
from vol_assets.studies.hedge_backtest.study import hedge_backtest as hedge_stored_days
from vol_assets.studies.hedging.study import hedging_study as hedge_paths
from vol_assets.studies.local_vol.study import local_vol_study
from vol_assets.studies.regimes.study import regime_study as fit_regimes
from vol_assets.surrogate.model import Surrogate


def _study(kind: str, *reads: str, priority: int = -1) -> Callable[..., dg.AssetsDefinition]:
    """Declare a study and the assets that it reads. A low priority lets the daily job go first."""
    tags = {"dagster/priority": priority}
    return dg.asset(group_name="studies", kinds={kind, "plotly"}, deps=list(reads), op_tags=tags)


def _report_path(settings: SettingsResource, name: str) -> Path:
    return settings.values.data_dir / "studies" / f"{name}.html"


def _surrogate(settings: SettingsResource) -> Surrogate:
    return Surrogate.load(settings.values.models_dir)


def _result(
    report: Path, findings: list[str], headline: dict[str, float], **labels: str
) -> dg.MaterializeResult:
    """The findings, and each finite figure to four digits, or whole, for Dagster to plot."""
    figures = {
        key: float(value if value == round(value) else f"{value:.4g}")
        for key, value in headline.items()
        if math.isfinite(value)
    }
    texts = {**labels, "summary": " ".join(findings)}
    return dg.MaterializeResult(metadata={"report": report, **texts, **figures})


@_study("numpy", "param_timeseries")
def hedging_study(
    config: configs.HedgingConfig, settings: SettingsResource, database: DatabaseResource
) -> dg.MaterializeResult:
    """The P&L of a short at-the-money call on simulated Heston paths, under three daily hedges.

    They are Black-Scholes, the naive smile delta and the minimum-variance delta.
    """
    subject = config.subject(database)
    result = hedge_paths(subject.params, config, surrogate=_surrogate(settings))
    report = hedging.write_hedging_report(
        result, _report_path(settings, "hedging_study"), subject.label
    )
    return _result(report, hedging.findings(result), result.headline, subject=subject.label)


@_study("numpy", "param_timeseries")
def hedge_backtest(
    config: configs.BacktestConfig, settings: SettingsResource, database: DatabaseResource
) -> dg.MaterializeResult:
    """The error of four delta hedges on real price changes, from each stored day to the next.

    They are Black's delta, the minimum-variance deltas of Heston and Heston++, and one whose
    spot-vol slope is estimated from earlier days.
    """
    with database.read() as db:
        ticker = configs.marked_ticker(db, config.ticker, settings)
        days = stored_days(db, ticker, config.last)
    result = hedge_stored_days(days, config)
    report = backtest.write_backtest_report(
        result, _report_path(settings, "hedge_backtest"), ticker
    )
    return _result(report, backtest.findings(result), result.headline, subject=ticker)


@_study("numpy", "param_timeseries", "fair_surface")
def local_vol(
    config: configs.LocalVolConfig, settings: SettingsResource, database: DatabaseResource
) -> dg.MaterializeResult:
    """The market's local vol and density beside Heston's, and SABR fitted to the same quotes.

    Heston's local vol is checked by Monte Carlo, and the exotics' leverage function is drawn.
    """
    label, params, quotes, fair = config.subject(database)
    result = local_vol_study(params, config, quotes=quotes, fair=fair)
    report = local_vols.write_local_vol_report(result, _report_path(settings, "local_vol"), label)
    return _result(report, local_vols.findings(result), result.headline, subject=label)


@_study("numpy")
def regime_study(config: configs.RegimeConfig, settings: SettingsResource) -> dg.MaterializeResult:
    """Daily fits against the truth, on a synthetic market that turns from calm to stressed.

    It also gives the delay and the false alarms of the regime indicator in `param_timeseries`.
    """
    result = fit_regimes(config, surrogate=_surrogate(settings))
    report = regimes.write_regime_report(result, _report_path(settings, "regime_study"))
    return _result(report, regimes.findings(result), result.headline)


@_study("pytorch", priority=-2)
def architecture_study(
    context: dg.AssetExecutionContext,
    config: configs.ArchitectureConfig,
    settings: SettingsResource,
) -> dg.MaterializeResult:
    """A lattice MLP, a grid transformer and the smile network, trained alike and compared.

    It takes a few minutes, and leaves the model in use alone.
    """
    require_torch()
    result = compare_architectures(config, progress=context.log.info)
    report = architectures.write_architecture_report(
        result, _report_path(settings, "architecture_study")
    )
    return _result(report, architectures.findings(result), result.headline)


@_study("numpy", "param_timeseries")
def calibration_benchmark(
    config: configs.BenchmarkConfig, settings: SettingsResource, database: DatabaseResource
) -> dg.MaterializeResult:
    """Time, error and parameter recovery of the surrogate, the exact engine and their rivals.

    The rivals are the Carr-Madan FFT under SciPy's least squares and, where installed, QuantLib.
    All fit a surface of known parameters, and the latest stored surface if there is one.
    """
    with database.read() as db:
        has_marks = bool(marked_tickers(db))
    subject = configs.SubjectConfig().subject(database) if has_marks else None
    label, quotes = (subject.label, subject.quotes) if subject else ("none", None)
    result = time_fits(config, quotes=quotes, surrogate=_surrogate(settings))
    report = benchmark.write_benchmark_report(
        result, _report_path(settings, "calibration_benchmark"), label
    )
    return _result(report, benchmark.findings(result), result.headline, stored_surface=label)
