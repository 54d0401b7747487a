-- Carry, Heston++, fit settings and errors by expiry. The new columns are NULL in older rows.

ALTER TABLE surfaces ADD COLUMN curve JSON;
ALTER TABLE surfaces ADD COLUMN carry JSON;
ALTER TABLE surfaces ADD COLUMN american BOOLEAN;
ALTER TABLE surfaces ADD COLUMN warnings VARCHAR[];
ALTER TABLE surfaces ADD COLUMN fit_settings JSON;

ALTER TABLE failures ADD COLUMN curve JSON;

CREATE TABLE wing_quotes AS FROM surface_quotes LIMIT 0;
CREATE TABLE surface_expiries (
    surface_id INTEGER NOT NULL, root VARCHAR, expiry DATE, maturity DOUBLE, forward DOUBLE,
    discount DOUBLE, rate DOUBLE, rate_source VARCHAR, borrow DOUBLE
);
CREATE TABLE surface_dividends (surface_id INTEGER NOT NULL, ex_date DATE, amount DOUBLE);

ALTER TABLE calibrations ADD COLUMN inside_spread DOUBLE;
ALTER TABLE calibrations ADD COLUMN settings JSON;
ALTER TABLE param_timeseries ADD COLUMN inside_spread DOUBLE;
ALTER TABLE param_timeseries ADD COLUMN realised_from_implied BOOLEAN;

CREATE TABLE heston_pp_calibrations AS
SELECT *, NULL::DOUBLE[] AS maturities, NULL::DOUBLE[] AS displacement FROM calibrations LIMIT 0;
CREATE TABLE heston_pp_failures (
    surface_id INTEGER NOT NULL, snapshot_id VARCHAR NOT NULL, reason VARCHAR NOT NULL
);
CREATE TABLE calibration_errors (
    model VARCHAR NOT NULL, calibration_id INTEGER NOT NULL, expiry DATE, maturity DOUBLE,
    n_quotes INTEGER, rmse_bp DOUBLE, bias_bp DOUBLE, inside_spread DOUBLE
);

CREATE TABLE day_settings (
    ticker VARCHAR, trade_date DATE, cleaning VARCHAR NOT NULL, fit VARCHAR NOT NULL,
    PRIMARY KEY (ticker, trade_date)
);
CREATE TABLE mark_inputs (ticker VARCHAR NOT NULL, digest HUGEINT NOT NULL);

CREATE VIEW forwards AS
SELECT ticker, trade_date, e.* EXCLUDE (surface_id)
FROM param_timeseries JOIN surface_expiries e USING (surface_id);

CREATE VIEW dividends AS
SELECT ticker, trade_date, ex_date, amount
FROM param_timeseries JOIN surface_dividends USING (surface_id);

CREATE VIEW heston_pp_timeseries AS
SELECT c.ticker, c.trade_date, engine, kappa, theta, xi, rho, v0, rmse_bp, n_quotes, inside_spread,
       kappa_se, theta_se, xi_se, rho_se, v0_se, maturities, displacement,
       NOT is_close AS is_intraday, is_partial, active_bounds, unidentified, audit_gap_bp,
       fallback_reason, model_fingerprint, settings, source, snapshot_id, surface_id, calibration_id
FROM heston_pp_calibrations c JOIN ranked_snapshots USING (snapshot_id)
QUALIFY row_number() OVER (
    PARTITION BY c.ticker, c.trade_date ORDER BY rank, calibration_id DESC
) = 1;

CREATE VIEW expiry_errors AS
SELECT ticker, trade_date, e.* EXCLUDE (calibration_id)
FROM (
    SELECT ticker, trade_date, 'heston' AS model, calibration_id FROM param_timeseries
    UNION ALL
    SELECT ticker, trade_date, 'heston++', calibration_id FROM heston_pp_timeseries
) JOIN calibration_errors e USING (model, calibration_id);

-- A long gap between expiries gathers a large step with no event in it. So a step counts by how
-- far it exceeds what the day's median rate of growth in φ would give over the same gap. A
-- sharply dated step outranks one as large that is spread over months.
CREATE VIEW implied_events AS
WITH knots AS (
    SELECT ticker, trade_date, calibration_id,
           unnest(maturities) AS maturity, unnest(displacement) AS phi
    FROM heston_pp_timeseries
), steps AS (
    SELECT ticker, trade_date, lag(expiry, 1, trade_date) OVER fit AS after_date,
           expiry AS by_expiry, phi - lag(phi, 1, 0) OVER fit AS step,
           maturity - lag(maturity, 1, 0) OVER fit AS years
    FROM knots JOIN (FROM calibration_errors WHERE model = 'heston++')
        USING (calibration_id, maturity)
    WINDOW fit AS (PARTITION BY ticker, trade_date ORDER BY maturity)
), events AS (
    SELECT *, step - years * median(step / years) OVER (PARTITION BY ticker, trade_date) AS excess
    FROM steps
)
SELECT ticker, trade_date,
       row_number() OVER (
           PARTITION BY ticker, trade_date ORDER BY excess / sqrt(years) DESC, by_expiry
       ) AS rank,
       after_date, by_expiry, step, sqrt(excess) AS implied_move
FROM events WHERE excess > 1e-6
QUALIFY rank <= 5;
