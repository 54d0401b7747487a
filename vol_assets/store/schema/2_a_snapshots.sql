-- What each snapshot's own quotes show. It is filled in for older snapshots by the next load.
CREATE TABLE snapshot_facts (
    snapshot_id VARCHAR NOT NULL, thin_because VARCHAR, spot_is_contradicted BOOLEAN NOT NULL,
    reach_days INTEGER NOT NULL, price_sample UBIGINT[] NOT NULL, compared BOOLEAN NOT NULL
);
-- A row with no reason takes an earlier one back.
CREATE TABLE replacements (
    snapshot_id VARCHAR PRIMARY KEY, reason VARCHAR, successor_id VARCHAR, versions_back INTEGER
);
CREATE TABLE unread_sources (reason VARCHAR NOT NULL);

-- What comparing snapshots shows, as of the number of raw files in compared_files.
CREATE TABLE compared_files (count BIGINT NOT NULL);
CREATE TABLE same_prices (
    snapshot_id VARCHAR NOT NULL, original_id VARCHAR NOT NULL, original_date DATE NOT NULL
);
CREATE TABLE usual_sizes (
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL, usual_live DOUBLE, usual_reach_days DOUBLE
);
CREATE TABLE splits (
    snapshot_id VARCHAR NOT NULL, previous_id VARCHAR NOT NULL, split_ratio DOUBLE
);

CREATE TABLE treasury_curve (
    rate_date DATE NOT NULL, tenor DOUBLE NOT NULL, rate DOUBLE NOT NULL, source VARCHAR
);
INSERT INTO treasury_curve SELECT rate_date, 0.25, rate, NULL FROM rates;

-- Restoring a repeat says that it is its own day's chain after all.
CREATE VIEW repeats AS
SELECT snapshot_id, arg_min(original_id, (original_date, original_id)) AS original_id,
       min(original_date) AS original_date
FROM same_prices
WHERE original_id NOT IN (SELECT snapshot_id FROM replacements WHERE reason IS NOT NULL)
  AND snapshot_id NOT IN (SELECT snapshot_id FROM withdrawals WHERE NOT withdrawn)
GROUP BY snapshot_id;

-- An older version of a file serves again only while the newer one can give no mark.
CREATE VIEW set_aside AS
SELECT snapshot_id, 'repeat' AS reason, original_id AS in_favour_of FROM repeats
UNION ALL
SELECT snapshot_id, reason, successor_id FROM replacements
WHERE reason IN ('piece', 'undated') OR reason IS NOT NULL AND successor_id IN (
    SELECT snapshot_id FROM snapshots
    EXCEPT SELECT snapshot_id FROM repeats
    EXCEPT (SELECT snapshot_id FROM failures EXCEPT SELECT snapshot_id FROM calibrations)
);

CREATE OR REPLACE VIEW ranked_snapshots AS
WITH eligible AS (
    SELECT *, n_live / max(n_live) OVER (PARTITION BY ticker, trade_date, versions_back) AS fullness
    FROM snapshots LEFT JOIN replacements USING (snapshot_id)
    WHERE snapshot_id NOT IN (
        SELECT snapshot_id FROM withdrawals WHERE withdrawn
        UNION ALL SELECT snapshot_id FROM failures WHERE stage = 'capture'
        UNION ALL SELECT snapshot_id FROM set_aside
    )
), judged AS (
    SELECT *, CASE
        WHEN coverage < 1 THEN format('only {:.0f}% of its expiries arrived', floor(100 * coverage))
        WHEN thin_because IS NOT NULL THEN thin_because
        WHEN fullness < 0.9
            THEN format('it has {:.0f}% of the quotes of the day''s fullest', 100 * fullness)
        WHEN n_live < 0.7 * usual_live
            THEN format('it has {} live quotes, and the days around it {:.0f}', n_live, usual_live)
        WHEN reach_days < 0.5 * usual_reach_days
            THEN format('its expiries reach {} days out, and those of the days around it {:.0f}',
                        reach_days, usual_reach_days)
    END AS partial_because
    FROM eligible
    LEFT JOIN snapshot_facts USING (snapshot_id) LEFT JOIN usual_sizes USING (ticker, trade_date)
)
SELECT snapshot_id, ticker, trade_date, source, is_close, stated_spot, implied_spot,
       partial_because IS NOT NULL AS is_partial,
       row_number() OVER (
           PARTITION BY ticker, trade_date
           ORDER BY versions_back NULLS FIRST, fullness < 0.6, NOT is_close,
                    partial_because IS NOT NULL, coverage DESC, quote_time DESC NULLS LAST,
                    captured_at DESC, snapshot_id
       ) AS rank,
       partial_because, coalesce(spot_is_contradicted, false) AS spot_is_contradicted
FROM judged;

CREATE VIEW chain_spots AS
WITH believed AS (
    SELECT *, CASE WHEN NOT spot_is_contradicted THEN stated_spot END AS believed_spot
    FROM ranked_snapshots WHERE NOT is_partial
)
SELECT ticker, trade_date, coalesce(believed_spot, implied_spot) AS spot,
       CASE WHEN believed_spot IS NULL THEN 'implied' ELSE 'stated' END AS source, snapshot_id
FROM believed WHERE spot IS NOT NULL
QUALIFY rank = min(rank) OVER (PARTITION BY ticker, trade_date);

CREATE OR REPLACE VIEW spot_prices AS
SELECT ticker, trade_date, close AS spot, 'close' AS source, split_ratio FROM closes
UNION ALL
SELECT ticker, trade_date, spot, source, split_ratio
FROM chain_spots ANTI JOIN closes USING (ticker, trade_date) LEFT JOIN splits USING (snapshot_id);
