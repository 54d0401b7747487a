"""The study that hedges real price changes over the stored days."""

import dagster as dg
from pydantic import Field

from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.studies_config import marked_ticker
from vol_assets.defs.studies_summary import report_path, study, study_result
from vol_assets.studies.hedge_backtest import study as backtest
from vol_assets.studies.hedge_backtest.stored import LAST_MARKS, stored_days

_SUMMARY = {
    "nights": ("Nights from one trading day to the next", "{:.0f}"),
    "*/rms_bp": ("RMS error, {0} delta", "{:.1f} bp of the forward"),
    "*/ratio": ("The same against Black's, {0} delta", "{:.2f} times"),
}


class BacktestConfig(dg.Config, backtest.BacktestSpec):
    ticker: str | None = Field(
        default=None, description="Whose days to hedge. If unset, chosen as for hedging_study."
    )
    last: int = Field(default=LAST_MARKS, ge=2, description="How many of the latest marks to use.")


@study("numpy", "param_timeseries")
def hedge_backtest(config: BacktestConfig, database: DatabaseResource) -> dg.MaterializeResult:
    """The error of four delta hedges on real price changes, from each stored day to the next.

    They are Black's delta, the minimum-variance deltas of Heston and Heston++, and one whose
    spot-vol slope is estimated from earlier days.
    """
    from vol_assets.report.studies.hedge_backtest import findings, write_backtest_report

    with database.read() as db:
        ticker = marked_ticker(db, config.ticker)
        days = stored_days(db, ticker, config.last)
    result = backtest.hedge_backtest(days, config)
    report = write_backtest_report(result, report_path("hedge_backtest"), ticker)
    sample = findings(result)["Sample"]
    return study_result(report, result.headline, _SUMMARY, subject=ticker, sample=sample)
