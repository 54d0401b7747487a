"""The studies. Each reads what it needs, calls one plain function and writes its report.

Reports are imported as they are written, since Plotly is slow to load. No study depends on
`weights_json`: the shipped network serves until that asset is run.
"""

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
from vol_assets.defs.studies_summary import report_path, study, study_result
from vol_assets.defs.surrogate import require_torch
from vol_assets.settings import Settings
from vol_assets.store.marks import marked_tickers
from vol_assets.studies.architectures import study as architectures
from vol_assets.studies.benchmark import study as benchmark
from vol_assets.studies.hedging import study as hedging
from vol_assets.studies.local_vol import study as local_vols
from vol_assets.studies.regimes import study as regimes
from vol_assets.surrogate.model import Surrogate

_HEDGING = {
    "premium": ("Premium of the call", "{:.2f} on a forward of 100"),
    "*/std": ("Standard deviation of the P&L, {0} delta", "{:.2f} on a forward of 100"),
    "*/ratio": ("The same against Black-Scholes, {0} delta", "{:.2f} times"),
    "scheme_bias_bp": ("Bias of the simulation", "{:+.1f} bp of vol"),
}
_LOCAL_VOL = {
    "one_day_local_vol": ("Heston's local vol at the money, one day out", "{:.2%}"),
    "local_vol_gap": ("Heston's local vol from the market's, on average", "{:.1%} in vol"),
    "misplaced_probability": ("Probability that Heston puts elsewhere than the market", "{:.1%}"),
    "repricing_max_error_bp": ("Worst repricing error under Heston's local vol", "{:.1f} bp"),
    "heston_rmse_bp": ("Heston's RMSE", "{:.1f} bp"),
    "sabr_rmse_bp": ("SABR's RMSE", "{:.1f} bp"),
    "half_spread_bp": ("Half the bid-ask spread", "{:.1f} bp"),
}
_REGIMES = {
    "break_day": ("The break", "day {:.0f}"),
    "largest_move_day": ("The fitted parameters' largest move", "day {:.0f}"),
    "delay_days": ("Delay of the regime indicator", "{:.0f} days"),
    "false_alarms": ("False alarms", "{:.0f} days"),
    "median_rmse_bp": ("Median RMSE", "{:.1f} bp"),
    "*/median_error": ("Median error of {0}", "{:.2%}"),
}
_ARCHITECTURES = {
    "*/mean_bp": ("Mean error, {0}", "{:.2f} bp"),
    "*/max_bp": ("Largest error, {0}", "{:.0f} bp"),
    "*/batched_us": ("Time for a surface in a batch, {0}", "{:.1f} µs"),
}
_BENCHMARK = {
    "*/*/ms": ("Time, {1}, on the {0} surface", "{:,.2f} ms"),
    "*/*/times_quantlib": ("Speed, {1}, on the {0} surface", "{:,.0f} times QuantLib's"),
    "*/*/rmse_bp": ("RMSE, {1}, on the {0} surface", "{:.2f} bp"),
}


def _surrogate() -> Surrogate:
    return Surrogate.load(Settings().models_dir)


@study("numpy", "param_timeseries")
def hedging_study(config: HedgingConfig, database: DatabaseResource) -> dg.MaterializeResult:
    """The P&L of a short at-the-money call on simulated Heston paths, under three daily hedges.

    They are Black-Scholes, the naive smile delta and the minimum-variance delta.
    """
    from vol_assets.report.studies.hedging import write_hedging_report

    subject = config.subject(database)
    result = hedging.hedging_study(subject.params, config, surrogate=_surrogate())
    report = write_hedging_report(result, report_path("hedging_study"), subject.label)
    return study_result(report, result.headline, _HEDGING, subject=subject.label)


@study("numpy", "param_timeseries", "fair_surface")
def local_vol(config: LocalVolConfig, database: DatabaseResource) -> dg.MaterializeResult:
    """The market's local vol and density beside Heston's, and SABR fitted to the same quotes.

    Heston's local vol is checked by Monte Carlo.
    """
    from vol_assets.report.studies.local_vol import write_local_vol_report

    label, params, quotes, fair = config.subject(database)
    result = local_vols.local_vol_study(params, config, quotes=quotes, fair=fair)
    report = write_local_vol_report(result, report_path("local_vol"), label)
    return study_result(report, result.headline, _LOCAL_VOL, subject=label)


@study("numpy")
def regime_study(config: RegimeConfig) -> dg.MaterializeResult:
    """Daily fits against the truth, on a synthetic market that turns from calm to stressed.

    It also gives the delay and the false alarms of the regime indicator in `param_timeseries`.
    """
    from vol_assets.report.studies.regimes import write_regime_report

    result = regimes.regime_study(config, surrogate=_surrogate())
    report = write_regime_report(result, report_path("regime_study"))
    return study_result(report, result.headline, _REGIMES)


@study("pytorch", priority=-2)
def architecture_study(
    context: dg.AssetExecutionContext, config: ArchitectureConfig
) -> dg.MaterializeResult:
    """A lattice MLP, a grid transformer and the smile network, trained alike and compared.

    It takes a few minutes, and leaves the model in use alone.
    """
    from vol_assets.report.studies.architectures import write_architecture_report

    require_torch()
    result = architectures.architecture_study(config, progress=context.log.info)
    report = write_architecture_report(result, report_path("architecture_study"))
    return study_result(report, result.headline, _ARCHITECTURES)


@study("numpy", "param_timeseries")
def calibration_benchmark(
    config: BenchmarkConfig, database: DatabaseResource
) -> dg.MaterializeResult:
    """Time, error and parameter recovery of the surrogate, the exact engine and their rivals.

    The rivals are the Carr-Madan FFT under SciPy's least squares and, where installed, QuantLib.
    All fit a surface of known parameters, and the latest stored surface if there is one.
    """
    from vol_assets.report.studies.benchmark import write_benchmark_report

    with database.read() as db:
        subject = SubjectConfig().stored_subject(db) if marked_tickers(db) else None
    label, quotes = (subject.label, subject.quotes) if subject else ("none", None)
    result = benchmark.calibration_benchmark(config, quotes=quotes, surrogate=_surrogate())
    report = write_benchmark_report(result, report_path("calibration_benchmark"), label)
    return study_result(report, result.headline, _BENCHMARK, stored_surface=label)
