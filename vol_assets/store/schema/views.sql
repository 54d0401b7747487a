-- The views of vol.duckdb. None serves a result whose inputs have been replaced.

CREATE VIEW raw_files AS SELECT subject AS name FROM work WHERE stage = 'load' AND error IS NULL;
CREATE VIEW rates AS SELECT rate_date, rate FROM treasury_curve WHERE tenor = 0.25;

-- Each snapshot's present surface.
CREATE VIEW cleaned AS
SELECT subject AS snapshot_id, result_id AS surface_id FROM work
WHERE stage = 'surface' AND result_id IS NOT NULL;

-- What went wrong with each snapshot, or with its present surface. is_lost is false after a
-- recalibration that failed, where the earlier result stands.
CREATE VIEW errors AS
SELECT snapshot_id, NULL AS surface_id, 'capture' AS stage, refusal AS reason, true AS is_settled,
       true AS is_lost, captured_at AS finished_at
FROM snapshots WHERE refusal IS NOT NULL
UNION ALL
SELECT coalesce(snapshot_id, subject), surface_id, stage, error, is_settled, result_id IS NULL,
       finished_at
FROM work LEFT JOIN cleaned ON subject = surface_id::VARCHAR
WHERE error IS NOT NULL AND (stage = 'surface' OR surface_id IS NOT NULL);

CREATE VIEW unmarkable AS
SELECT snapshot_id FROM errors WHERE is_lost AND stage IN ('surface', 'heston');

-- An older version of a file serves again only while the newer one can give no mark.
CREATE VIEW ranked_snapshots AS
SELECT snapshot_id, ticker, trade_date, source, is_close, stated_spot, implied_spot,
       partial_because IS NOT NULL AS is_partial,
       row_number() OVER (PARTITION BY ticker, trade_date ORDER BY place) AS rank,
       partial_because, spot_is_contradicted
FROM ranking
WHERE place IS NOT NULL AND (aside_because IS NULL OR in_favour_of IN (FROM unmarkable));

CREATE VIEW set_aside AS
SELECT snapshot_id, aside_because AS reason, in_favour_of
FROM ranking ANTI JOIN ranked_snapshots USING (snapshot_id) WHERE aside_because IS NOT NULL;

-- The snapshots to work on: each day's best, and the next best for as long as they fail.
CREATE VIEW contenders AS
SELECT *, snapshot_id IN (FROM unmarkable) AS has_failed FROM ranked_snapshots
QUALIFY rank <= coalesce(min(if(has_failed, NULL, rank)) OVER (PARTITION BY ticker, trade_date), rank);

CREATE VIEW day_surfaces AS
FROM ranked_snapshots JOIN cleaned USING (snapshot_id)
QUALIFY rank = min(rank) OVER (PARTITION BY ticker, trade_date);

-- Every dividend that is known. A row of VOL_DIVIDENDS outranks the vendor's within a week of it.
CREATE VIEW known_dividends AS
FROM stated_dividends WHERE amount > 0
UNION ALL
SELECT ticker, trade_date, dividend, trade_date FROM closes c ANTI JOIN stated_dividends s
ON s.ticker = c.ticker AND amount > 0 AND abs(ex_date - trade_date) < 7 WHERE dividend > 0;

CREATE VIEW chain_spots AS
WITH believed AS (
    SELECT *, CASE WHEN NOT spot_is_contradicted THEN stated_spot END AS believed_spot
    FROM ranked_snapshots WHERE NOT is_partial
)
SELECT ticker, trade_date, coalesce(believed_spot, implied_spot) AS spot,
       CASE WHEN believed_spot IS NULL THEN 'implied' ELSE 'stated' END AS source, snapshot_id
FROM believed WHERE spot IS NOT NULL
QUALIFY rank = min(rank) OVER (PARTITION BY ticker, trade_date);

CREATE VIEW spot_prices AS
SELECT ticker, trade_date, close AS spot, 'close' AS source, split_ratio FROM closes
UNION ALL
SELECT ticker, trade_date, spot, source, split_ratio
FROM chain_spots ANTI JOIN closes USING (ticker, trade_date) LEFT JOIN splits USING (snapshot_id);

-- Fits.

CREATE VIEW calibrations AS
SELECT * EXCLUDE (model, maturities, displacement) FROM fits WHERE model = 'heston';
CREATE VIEW heston_pp_calibrations AS SELECT * EXCLUDE (model) FROM fits WHERE model = 'heston++';

-- The fit that each of the stages heston, exact and heston++ has for each surface.
CREATE VIEW surface_fits AS
SELECT stage, fits.* FROM fits JOIN work
ON stage = if(requested_engine = 'exact', 'exact', model) AND result_id = calibration_id;

-- The network's fit of each model and day: those of the best snapshot that Heston fits.
CREATE VIEW day_fits AS
WITH marked AS (
    SELECT surface_id, NOT is_close AS is_intraday, is_partial, source, implied_spot
    FROM ranked_snapshots JOIN cleaned USING (snapshot_id)
    SEMI JOIN (FROM surface_fits WHERE stage = 'heston') USING (surface_id)
    QUALIFY rank = min(rank) OVER (PARTITION BY ticker, trade_date)
)
FROM surface_fits JOIN marked USING (surface_id) WHERE stage <> 'exact';

CREATE VIEW heston_pp_timeseries AS
SELECT ticker, trade_date, engine, kappa, theta, xi, rho, v0, rmse_bp, n_quotes, inside_spread,
       kappa_se, theta_se, xi_se, rho_se, v0_se, maturities, displacement, is_intraday, is_partial,
       active_bounds, unidentified, audit_gap_bp, fallback_reason, model_fingerprint, settings,
       source, snapshot_id, surface_id, calibration_id, prior
FROM day_fits WHERE model = 'heston++';

CREATE VIEW expiry_errors AS
SELECT ticker, trade_date, e.* EXCLUDE (calibration_id)
FROM day_fits JOIN calibration_errors e USING (model, calibration_id);

CREATE VIEW implied_vols AS
SELECT ticker, trade_date, q.* EXCLUDE (surface_id)
FROM param_timeseries JOIN surface_quotes q USING (surface_id);

CREATE VIEW forwards AS
SELECT ticker, trade_date, e.* EXCLUDE (surface_id)
FROM day_surfaces JOIN surface_expiries e USING (surface_id);

CREATE VIEW dividends AS
SELECT ticker, trade_date, d.* EXCLUDE (surface_id)
FROM day_surfaces JOIN surface_dividends d USING (surface_id);

CREATE VIEW implied_events AS
SELECT ticker, trade_date, e.* EXCLUDE (calibration_id)
FROM heston_pp_timeseries JOIN fit_events e USING (calibration_id);

CREATE VIEW fair_surfaces AS FROM fair_fits SEMI JOIN day_surfaces USING (surface_id);
CREATE VIEW vol_metrics AS FROM fair_metrics SEMI JOIN day_surfaces USING (surface_id);

-- Refusals. An error that is not settled is the product's fault, and says nothing of the quotes.

CREATE VIEW failures AS
SELECT snapshot_id, if(stage = 'heston', 'fit', stage) AS stage, reason FROM errors
WHERE is_settled AND stage IN ('capture', 'surface', 'heston');

CREATE VIEW heston_pp_failures AS
SELECT surface_id, snapshot_id, reason FROM errors WHERE is_settled AND stage = 'heston++';

CREATE VIEW fair_failures AS
SELECT ticker, trade_date, reason, finished_at AS fitted_at, surface_id
FROM errors JOIN day_surfaces USING (surface_id) WHERE is_settled AND stage = 'fair';

-- The errors that still cost a day something. One that a deleted file caused no longer does.
CREATE VIEW day_errors AS
WITH working AS MATERIALIZED (FROM contenders), refused AS (
    SELECT snapshot_id FROM ranking
    ANTI JOIN (FROM working WHERE NOT has_failed) USING (ticker, trade_date)
    WHERE NOT is_withdrawn AND aside_because IS NULL
)
SELECT ticker, trade_date, e.* FROM errors e JOIN snapshots USING (snapshot_id)
WHERE snapshot_id IN (SELECT snapshot_id FROM working UNION ALL FROM refused)
  AND NOT (is_settled AND is_lost AND surface_id IS NULL AND snapshot_id IN (FROM departed_snapshots));

CREATE VIEW book_tickers AS
SELECT DISTINCT ticker FROM book_values
WHERE ticker IS NOT NULL AND trade_date = (SELECT max(trade_date) FROM book_values);

-- The order in which tickers are shown: the book's, then the most liquid of the last 30 days.
CREATE VIEW ticker_ranks AS
SELECT ticker, row_number() OVER (
    ORDER BY bool_and(source = 'demo'), ticker NOT IN (FROM book_tickers),
             max(n_live) FILTER (trade_date >= (SELECT max(trade_date) - 30 FROM snapshots)) DESC,
             max(trade_date) DESC, ticker
) AS ticker_rank
FROM snapshots GROUP BY ticker;

-- The days on which a ticker is a thin name, whose troubles are counted and are no failure. Its
-- chain is small, and was not liquid in the 30 days before, while another's that day is whole.
CREATE VIEW thin_days AS
WITH days AS (
    SELECT ticker, trade_date,
           bool_and(coverage >= 1 AND (thin_because IS NOT NULL OR n_clean < 20) IS true) AS is_small,
           bool_or(n_quotes >= 200 OR n_clean >= 40) IS true AS is_liquid
    FROM snapshots LEFT JOIN (SELECT snapshot_id, max(n_quotes) AS n_clean FROM surfaces GROUP BY ALL)
    USING (snapshot_id) WHERE source <> 'demo' GROUP BY ALL
)
SELECT ticker, trade_date FROM days ANTI JOIN book_tickers USING (ticker)
ANTI JOIN (SELECT ticker AS name, trade_date AS day FROM days WHERE is_liquid)
ON name = ticker AND day BETWEEN trade_date - 30 AND trade_date
WHERE is_small AND trade_date IN (SELECT trade_date FROM days WHERE NOT is_small);

CREATE VIEW book_totals AS
WITH held AS (
    SELECT trade_date, count(*) AS positions,
           sum(value) AS value, sum(delta) AS delta, sum(gamma) AS gamma, sum(vega) AS vega,
           sum(theta) AS theta, count(problem) AS missing,
           string_agg(symbol, ', ' ORDER BY line) FILTER (problem IS NOT NULL) AS missing_symbols
    FROM book_values GROUP BY trade_date
), earned AS (
    SELECT trade_date, sum(pnl) AS pnl, sum(delta_pnl) AS delta_pnl, sum(gamma_pnl) AS gamma_pnl,
           sum(vega_pnl) AS vega_pnl, sum(theta_pnl) AS theta_pnl,
           sum(unexplained_pnl) AS unexplained_pnl, count(problem) AS pnl_missing,
           sum(trade_pnl) AS trade_pnl, sum(dividend_pnl) AS dividend_pnl, sum(cash) AS cash_flow
    FROM book_pnl GROUP BY trade_date
)
SELECT * REPLACE (
    coalesce(positions, 0) AS positions, coalesce(missing, 0) AS missing,
    coalesce(pnl_missing, 0) AS pnl_missing, if(positions IS NULL, 0, value) AS value
), sum(coalesce(cash_flow, 0)) OVER days AS cash, sum(pnl) OVER days AS total_pnl
FROM (FROM held FULL JOIN earned USING (trade_date)) WINDOW days AS (ORDER BY trade_date);

-- Each VaR against the next session's P&L on the same positions.
CREATE VIEW book_breaches AS
SELECT level, count(*) AS days, count(*) FILTER (trade_pnl - pnl > value_at_risk) AS breaches,
       count(*) * (1 - level) AS expected
FROM book_risk JOIN book_totals t ON t.trade_date = until
WHERE value_at_risk IS NOT NULL AND pnl IS NOT NULL GROUP BY level;

-- Each position in a product, up to the first day that finds it ended.
CREATE VIEW exotic_values AS
SELECT trade_date, name, ticker, sheet ->> 'kind' AS kind, quantity,
       price, price_low, price_high, std_error, quantity * price AS value,
       quantity * COLUMNS(['delta', 'gamma', 'vega', 'theta']), spot,
       lag(trade_date) OVER life AS previous_date,
       quantity * (paid - coalesce(lag(paid IGNORE NULLS) OVER life, paid)) AS cash_flow,
       quantity * (price + paid - lag(price + paid) OVER life) AS pnl, note, e.problem
FROM exotic_prices e JOIN products USING (name)
WINDOW life AS (PARTITION BY name ORDER BY trade_date)
QUALIFY trade_date <= coalesce(min(trade_date) FILTER (has_ended) OVER life, trade_date);
