CREATE TABLE raw_files (name VARCHAR NOT NULL);

CREATE TABLE snapshots (
    snapshot_id VARCHAR PRIMARY KEY, ticker VARCHAR NOT NULL, trade_date DATE NOT NULL,
    source VARCHAR NOT NULL, quote_time TIMESTAMP, captured_at TIMESTAMP NOT NULL,
    is_close BOOLEAN NOT NULL, coverage DOUBLE NOT NULL,
    n_quotes INTEGER NOT NULL, n_live INTEGER NOT NULL, stated_spot DOUBLE, implied_spot DOUBLE
);
CREATE TABLE option_quotes (
    snapshot_id VARCHAR NOT NULL, ticker VARCHAR NOT NULL, trade_date DATE NOT NULL,
    root VARCHAR, expiry DATE, strike DOUBLE, is_call BOOLEAN, bid DOUBLE, ask DOUBLE,
    last_trade TIMESTAMP, volume DOUBLE, open_interest DOUBLE
);
CREATE TABLE withdrawals (
    snapshot_id VARCHAR PRIMARY KEY, withdrawn BOOLEAN NOT NULL, reason VARCHAR NOT NULL
);
CREATE TABLE failures (
    snapshot_id VARCHAR PRIMARY KEY, stage VARCHAR NOT NULL, reason VARCHAR NOT NULL
);
CREATE TABLE rates (rate_date DATE PRIMARY KEY, rate DOUBLE NOT NULL);
CREATE TABLE closes (
    ticker VARCHAR, trade_date DATE, close DOUBLE NOT NULL, split_ratio DOUBLE NOT NULL,
    PRIMARY KEY (ticker, trade_date)
);

CREATE TABLE surfaces (
    surface_id INTEGER PRIMARY KEY, snapshot_id VARCHAR NOT NULL,
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL,
    rate DOUBLE NOT NULL, rate_date DATE NOT NULL, rate_is_stale BOOLEAN NOT NULL,
    implied_spot DOUBLE, n_quotes INTEGER NOT NULL,
    dropped JSON NOT NULL, cleaning JSON NOT NULL
);
CREATE TABLE surface_quotes (
    surface_id INTEGER NOT NULL, root VARCHAR, expiry DATE, strike DOUBLE, is_call BOOLEAN,
    maturity DOUBLE, forward DOUBLE, log_moneyness DOUBLE,
    implied_vol DOUBLE, bid_vol DOUBLE, ask_vol DOUBLE
);

CREATE TABLE calibrations (
    calibration_id INTEGER PRIMARY KEY, surface_id INTEGER NOT NULL, snapshot_id VARCHAR NOT NULL,
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL,
    requested_engine VARCHAR NOT NULL, engine VARCHAR NOT NULL,
    kappa DOUBLE NOT NULL, theta DOUBLE NOT NULL, xi DOUBLE NOT NULL, rho DOUBLE NOT NULL,
    v0 DOUBLE NOT NULL, rmse_bp DOUBLE NOT NULL, n_quotes INTEGER NOT NULL,
    kappa_se DOUBLE, theta_se DOUBLE, xi_se DOUBLE, rho_se DOUBLE, v0_se DOUBLE,
    active_bounds VARCHAR NOT NULL, unidentified VARCHAR NOT NULL,
    converged BOOLEAN NOT NULL, stop_reason VARCHAR NOT NULL, evaluations INTEGER NOT NULL,
    audited BOOLEAN NOT NULL, audit_gap_bp DOUBLE, fallback_reason VARCHAR,
    model_fingerprint VARCHAR NOT NULL, fit_ms DOUBLE NOT NULL, fitted_at TIMESTAMP NOT NULL
);
CREATE TABLE param_timeseries (
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL, engine VARCHAR NOT NULL,
    kappa DOUBLE NOT NULL, theta DOUBLE NOT NULL, xi DOUBLE NOT NULL, rho DOUBLE NOT NULL,
    v0 DOUBLE NOT NULL, rmse_bp DOUBLE NOT NULL, n_quotes INTEGER NOT NULL,
    kappa_se DOUBLE, theta_se DOUBLE, xi_se DOUBLE, rho_se DOUBLE, v0_se DOUBLE,
    sqrt_v0 DOUBLE NOT NULL, realised_vol DOUBLE, regime VARCHAR, spot DOUBLE, rate DOUBLE NOT NULL,
    is_intraday BOOLEAN NOT NULL, is_partial BOOLEAN NOT NULL, rate_is_stale BOOLEAN NOT NULL,
    active_bounds VARCHAR NOT NULL, unidentified VARCHAR NOT NULL,
    audit_gap_bp DOUBLE, fallback_reason VARCHAR, model_fingerprint VARCHAR NOT NULL,
    source VARCHAR NOT NULL, snapshot_id VARCHAR NOT NULL,
    surface_id INTEGER NOT NULL, calibration_id INTEGER NOT NULL
);

CREATE VIEW ranked_snapshots AS
WITH eligible AS (
    SELECT *, n_live / max(n_live) OVER (PARTITION BY ticker, trade_date) AS fullness
    FROM snapshots
    WHERE snapshot_id NOT IN (SELECT snapshot_id FROM withdrawals WHERE withdrawn)
      AND snapshot_id NOT IN (SELECT snapshot_id FROM failures WHERE stage = 'capture')
)
SELECT snapshot_id, ticker, trade_date, source, is_close, stated_spot, implied_spot,
       coverage < 1 OR fullness < 0.9 AS is_partial,
       row_number() OVER (
           PARTITION BY ticker, trade_date
           ORDER BY fullness < 0.6, NOT is_close, coverage < 1 OR fullness < 0.9, coverage DESC,
                    quote_time DESC NULLS LAST, captured_at DESC, snapshot_id
       ) AS rank
FROM eligible;

CREATE VIEW spot_prices AS
SELECT ticker, trade_date, close AS spot, 'close' AS source, split_ratio FROM closes
UNION ALL
SELECT ticker, trade_date, coalesce(stated_spot, implied_spot),
       CASE WHEN stated_spot IS NULL THEN 'implied' ELSE 'stated' END, NULL
FROM ranked_snapshots ANTI JOIN closes USING (ticker, trade_date)
WHERE coalesce(stated_spot, implied_spot) IS NOT NULL
QUALIFY rank = min(rank) OVER (PARTITION BY ticker, trade_date);

CREATE VIEW implied_vols AS
SELECT ticker, trade_date, root, expiry, strike, is_call, maturity, forward, log_moneyness,
       implied_vol, bid_vol, ask_vol
FROM param_timeseries JOIN surface_quotes USING (surface_id);
