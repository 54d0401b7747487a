-- From release 0.2.0's schema. What it kept in many tables becomes rows of work.
ALTER TABLE snapshots ADD COLUMN refusal VARCHAR;
ALTER TABLE snapshots ADD COLUMN thin_because VARCHAR;
ALTER TABLE snapshots ADD COLUMN spot_is_contradicted BOOLEAN;
ALTER TABLE snapshots ADD COLUMN reach_days INTEGER;
ALTER TABLE snapshots ADD COLUMN price_sample UBIGINT[];
ALTER TABLE snapshots ADD COLUMN earnings_time TIMESTAMP;
ALTER TABLE param_timeseries ADD COLUMN prior BOOLEAN;
ALTER TABLE surface_dividends ADD COLUMN IF NOT EXISTS source VARCHAR;
UPDATE surface_dividends SET source = 'implied';
ALTER TABLE closes ADD COLUMN dividend DOUBLE;
ALTER TABLE splits ADD COLUMN IF NOT EXISTS fall DOUBLE;
ALTER TABLE splits ADD COLUMN IF NOT EXISTS lowered DOUBLE;
ALTER TABLE splits ADD COLUMN IF NOT EXISTS is_adjusted BOOLEAN;
ALTER TABLE book_values ADD COLUMN IF NOT EXISTS tenor VARCHAR;
ALTER TABLE book_pnl ADD COLUMN IF NOT EXISTS trade_pnl DOUBLE;
ALTER TABLE book_pnl ADD COLUMN IF NOT EXISTS dividend_pnl DOUBLE;
ALTER TABLE book_pnl ADD COLUMN IF NOT EXISTS cash DOUBLE;
ALTER TABLE book_pnl ADD COLUMN IF NOT EXISTS note VARCHAR;
ALTER TABLE books ADD COLUMN IF NOT EXISTS trades STRUCT(
    date DATE, symbol VARCHAR, quantity DOUBLE, price DOUBLE, fees DOUBLE, closes BOOLEAN,
    problem VARCHAR
)[];
UPDATE snapshots s SET refusal = reason FROM failures f
WHERE f.snapshot_id = s.snapshot_id AND stage = 'capture';
UPDATE snapshots s
SET thin_because = f.thin_because, spot_is_contradicted = f.spot_is_contradicted,
    reach_days = f.reach_days, price_sample = f.price_sample
FROM snapshot_facts f WHERE f.snapshot_id = s.snapshot_id;

INSERT INTO fits BY NAME SELECT 'heston' AS model, false AS prior, * FROM calibrations;
INSERT INTO fits BY NAME SELECT 'heston++' AS model, false AS prior, * FROM heston_pp_calibrations;
INSERT INTO fair_fits BY NAME SELECT 1 AS format, [] AS unfitted, * FROM fair_surfaces;
INSERT INTO fair_metrics BY NAME FROM vol_metrics;
UPDATE surfaces s SET fit_settings = coalesce(settings, '{}') FROM fits f
WHERE f.surface_id = s.surface_id AND model = 'heston' AND requested_engine = 'surrogate';

INSERT INTO work BY NAME
WITH newest AS (
    -- Release 0.1.0 used the bill rate alone. A surface that was never fitted has no fit settings,
    -- and is made again.
    SELECT snapshot_id, surface_id, if(
        fit_settings IS NULL, 'unfitted',
        coalesce(curve::VARCHAR, '{"0.25": ' || rate || '}') || if(rate_is_stale, ' stale', '')
    ) AS key
    FROM surfaces QUALIFY surface_id = max(surface_id) OVER (PARTITION BY snapshot_id)
), of_surfaces AS (
    SELECT surface_id, if(requested_engine = 'exact', 'exact', model) AS stage,
           max(calibration_id) AS result_id, NULL AS error, max(fitted_at) AS finished_at
    FROM fits GROUP BY ALL
    UNION ALL SELECT surface_id, 'heston', NULL, reason, NULL FROM failures
              JOIN newest USING (snapshot_id) WHERE stage = 'fit'
    UNION ALL SELECT surface_id, 'heston++', NULL, reason, NULL FROM heston_pp_failures
    UNION ALL SELECT surface_id, 'fair', NULL, NULL, fitted_at FROM fair_surfaces
    UNION ALL SELECT surface_id, 'fair', NULL, reason, fitted_at FROM fair_failures
    UNION ALL SELECT DISTINCT surface_id, 'metrics', NULL, NULL, NULL FROM vol_metrics
), attempts AS (
    -- A snapshot that release 0.1.0 stored has no facts, so its file is loaded again.
    SELECT DISTINCT 'load' AS stage, name AS subject, if(
        split_part(parse_filename(name, true), '_', 3) IN (
            SELECT snapshot_id FROM snapshots WHERE reach_days IS NULL
        ), 'without facts', ''
    ) AS key FROM raw_files
    UNION ALL BY NAME
    SELECT 'repeats' AS stage, snapshot_id AS subject FROM snapshot_facts WHERE compared
    UNION ALL BY NAME
    SELECT 'book' AS stage, trade_date::VARCHAR AS subject, inputs AS key FROM book_days
    UNION ALL BY NAME
    SELECT 'surface' AS stage, snapshot_id AS subject, coalesce(curve::VARCHAR, key) AS key,
           surface_id AS result_id, reason AS error
    FROM newest FULL JOIN (FROM failures WHERE stage = 'surface') USING (snapshot_id)
    UNION ALL BY NAME
    SELECT surface_id::VARCHAR AS subject, * EXCLUDE (surface_id) FROM of_surfaces
)
SELECT * REPLACE (
    coalesce(key, '') AS key,
    coalesce(finished_at, (SELECT max(captured_at) FROM snapshots), TIMESTAMP '2000-01-01') AS finished_at
), -- A reason that names an exception's class was no refusal, so it is tried again.
   error IS NULL OR NOT regexp_matches(error, '\w+Error: ') AS is_settled
FROM attempts;

DROP TABLE calibrations; DROP TABLE heston_pp_calibrations; DROP TABLE fair_surfaces;
DROP TABLE vol_metrics; DROP TABLE failures; DROP TABLE heston_pp_failures;
DROP TABLE fair_failures; DROP TABLE raw_files; DROP TABLE rates; DROP TABLE snapshot_facts;
DROP TABLE IF EXISTS compared_files; DROP TABLE IF EXISTS usual_sizes;
DROP TABLE IF EXISTS mark_inputs; DROP TABLE book_days;
