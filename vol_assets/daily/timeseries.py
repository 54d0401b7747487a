"""Choosing each day's mark, and deriving the columns that depend on earlier days."""

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.daily.realised import realised_vol
from vol_assets.daily.regime import regime_indicator
from vol_assets.store.database import insert, query, transaction
from vol_assets.store.marks import read_marks, read_spots

_MARKS = """
SELECT c.ticker, c.trade_date, engine, kappa, theta, xi, rho, v0, rmse_bp, c.n_quotes,
       kappa_se, theta_se, xi_se, rho_se, v0_se, sqrt(v0) AS sqrt_v0, spot, rate,
       NOT is_close AS is_intraday, is_partial, rate_is_stale, active_bounds, unidentified,
       audit_gap_bp, fallback_reason, model_fingerprint, r.source,
       c.snapshot_id, surface_id, calibration_id
FROM calibrations c
JOIN ranked_snapshots r USING (snapshot_id)
JOIN surfaces USING (surface_id)
LEFT JOIN spot_prices p ON p.ticker = c.ticker AND p.trade_date = c.trade_date
WHERE requested_engine = 'surrogate' AND audited
QUALIFY row_number() OVER (
    PARTITION BY c.ticker, c.trade_date ORDER BY rank, calibration_id DESC
) = 1
ORDER BY c.ticker, c.trade_date
"""


def refresh_marks(db: DuckDBPyConnection) -> pd.DataFrame:
    """Rewrite `param_timeseries` in one transaction. Returns it, with a column `is_new`.

    The whole table is derived afresh, at one row a day, so that a day which arrives late or is
    withdrawn leaves the later days' realised vol and regime right.
    """
    before = query(db, "SELECT calibration_id FROM param_timeseries")["calibration_id"]
    with transaction(db):
        db.execute("DELETE FROM param_timeseries")
        for ticker, marks in query(db, _MARKS).groupby("ticker"):
            marks = marks.reset_index(drop=True)
            realised = realised_vol(read_spots(db, ticker))
            marks["realised_vol"] = realised.reindex(marks["trade_date"]).to_numpy()
            marks["regime"] = regime_indicator(marks)
            insert(db, "param_timeseries", marks)
    marks = read_marks(db)
    return marks.assign(is_new=~marks["calibration_id"].isin(before))
