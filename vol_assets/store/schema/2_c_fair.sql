-- The fair surfaces and their metrics. Each row is of the surface that the day's mark has now.

CREATE TABLE fair_surfaces (
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL, rmse_bp DOUBLE NOT NULL,
    inside_spread DOUBLE NOT NULL, inside_spread_all DOUBLE NOT NULL, n_quotes INTEGER NOT NULL,
    american BOOLEAN NOT NULL, carry JSON NOT NULL, splines BLOB NOT NULL, digest VARCHAR NOT NULL,
    fitted_at TIMESTAMP NOT NULL, surface_id INTEGER NOT NULL
);

CREATE TABLE fair_failures (
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL, reason VARCHAR NOT NULL,
    fitted_at TIMESTAMP NOT NULL, surface_id INTEGER NOT NULL
);

CREATE TABLE vol_metrics (
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL, tenor_days INTEGER NOT NULL,
    forward DOUBLE, atm_vol DOUBLE, risk_reversal_25 DOUBLE, butterfly_25 DOUBLE,
    variance_swap_vol DOUBLE, surface_id INTEGER NOT NULL
);
