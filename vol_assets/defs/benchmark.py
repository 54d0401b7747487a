"""The calibration benchmark, as one of the studies."""

import dagster as dg

from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.studies import _report_path, _result, _surrogate
from vol_assets.defs.studies_config import SubjectConfig
from vol_assets.store.marks import marked_tickers
from vol_assets.studies import benchmark


class BenchmarkConfig(dg.Config, benchmark.BenchmarkSpec):
    """The known parameters to recover, and the sizes to time."""


@dg.asset(
    group_name="studies", kinds={"numpy", "plotly"}, deps=["param_timeseries", "weights_json"]
)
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
