-- From release 0.1.0's schema to what from_2.sql reads. Today's new tables are there already.
ALTER TABLE surfaces ADD COLUMN curve JSON;
ALTER TABLE surfaces ADD COLUMN carry JSON;
ALTER TABLE surfaces ADD COLUMN american BOOLEAN;
ALTER TABLE surfaces ADD COLUMN warnings VARCHAR[];
ALTER TABLE surfaces ADD COLUMN fit_settings JSON;
ALTER TABLE failures ADD COLUMN curve JSON;
ALTER TABLE param_timeseries ADD COLUMN inside_spread DOUBLE;
ALTER TABLE param_timeseries ADD COLUMN realised_from_implied BOOLEAN;
INSERT INTO treasury_curve SELECT rate_date, 0.25, rate, NULL FROM rates;

CREATE TABLE snapshot_facts (
    snapshot_id VARCHAR, thin_because VARCHAR, spot_is_contradicted BOOLEAN, reach_days INTEGER,
    price_sample UBIGINT[], compared BOOLEAN
);
CREATE TABLE heston_pp_calibrations AS FROM calibrations LIMIT 0;
CREATE TABLE heston_pp_failures (surface_id INTEGER, reason VARCHAR);
CREATE TABLE fair_surfaces AS SELECT surface_id, fitted_at FROM fair_fits;
CREATE TABLE fair_failures (surface_id INTEGER, reason VARCHAR, fitted_at TIMESTAMP);
CREATE TABLE vol_metrics AS FROM fair_metrics;
CREATE TABLE book_days (trade_date DATE, inputs VARCHAR);
