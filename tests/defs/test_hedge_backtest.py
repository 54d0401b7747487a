import pytest

from vol_assets import hedge_backtest, stored_days
from vol_assets.store.database import Database


def test_on_the_recorded_history_blacks_delta_beats_hestons(job, shared):
    """The ratio is a regression pin."""
    job.set(source=shared / "market/history", rates=shared / "market/fred/DTB3.csv")
    job.succeed()
    with Database.in_folder(job.data).read() as db:
        days, latest = stored_days(db, "SPY"), stored_days(db, "SPY", last=3)
    assert [day.trade_date for day in latest] == [day.trade_date for day in days[-3:]]
    result = hedge_backtest(days)
    assert len(result.nights) == 9 and result.too_few
    hedged = result.nights["n_contracts"] / [
        len(day.quotes) for day in days[1:-1]
    ]  # 07-23 is missing
    assert hedged.min() > 0.95
    assert result.overall.at["heston", "ratio"] == pytest.approx(2.04, abs=0.1)
