-- Which snapshot stands for a day. Every rule is here, and reads nothing but observations, so the
-- order in which they came makes no difference. A snapshot with no place can never give a mark.
DELETE FROM ranking;
INSERT INTO ranking BY NAME
WITH repeats AS (
    SELECT snapshot_id, arg_min(original_id, (original_date, original_id)) AS original_id
    FROM same_prices
    WHERE original_id NOT IN (SELECT snapshot_id FROM replacements WHERE reason IS NOT NULL)
      -- Restoring a repeat says that it is its own day's chain after all.
      AND snapshot_id NOT IN (SELECT snapshot_id FROM withdrawals WHERE NOT withdrawn)
    GROUP BY snapshot_id
), replaced AS (  -- but not by a version that is refused, or that only repeats another day
    FROM replacements WHERE reason IN ('piece', 'undated') OR reason IS NOT NULL AND successor_id IN (
        SELECT snapshot_id FROM snapshots ANTI JOIN repeats USING (snapshot_id) WHERE refusal IS NULL
    )
), observed AS (
    SELECT s.*, versions_back, withdrawn IS true AS is_withdrawn,
           coalesce(r.reason, if(original_id IS NULL, NULL, 'repeat')) AS aside_because,
           if(r.reason IS NULL, original_id, successor_id) AS in_favour_of,
           withdrawn IS NOT true AND refusal IS NULL AND original_id IS NULL
               AND coalesce(r.reason, '') NOT IN ('piece', 'undated') AS is_eligible
    FROM snapshots s LEFT JOIN withdrawals USING (snapshot_id)
    LEFT JOIN repeats USING (snapshot_id) LEFT JOIN replaced r USING (snapshot_id)
), sizes AS (
    SELECT ticker, trade_date, max(n_live) AS live, max(reach_days) AS reach FROM observed
    WHERE is_eligible AND aside_because IS NULL GROUP BY ALL
), usual AS (
    -- The size over the two weeks before, or else after. Once five later days have come, the
    -- smaller of the two counts: a fall that lasts is real.
    SELECT ticker, trade_date, count(*) OVER later >= 5 AS is_known,
           median(live) OVER earlier AS live_before, median(live) OVER later AS live_after,
           median(reach) OVER earlier AS reach_before, median(reach) OVER later AS reach_after,
           if(is_known, least(live_before, live_after), coalesce(live_before, live_after)) AS live,
           if(is_known, least(reach_before, reach_after), coalesce(reach_before, reach_after)) AS reach
    FROM sizes WINDOW
        earlier AS (PARTITION BY ticker ORDER BY trade_date
                    RANGE BETWEEN INTERVAL 14 DAYS PRECEDING AND INTERVAL 1 DAY PRECEDING),
        later AS (PARTITION BY ticker ORDER BY trade_date
                  RANGE BETWEEN INTERVAL 1 DAY FOLLOWING AND INTERVAL 14 DAYS FOLLOWING)
), judged AS (
    SELECT *, n_live / max(n_live) OVER (
        PARTITION BY ticker, trade_date, is_eligible, versions_back
    ) AS fullness, CASE
        WHEN coverage < 1 THEN format('only {:.0f}% of its expiries arrived', floor(100 * coverage))
        WHEN thin_because IS NOT NULL THEN thin_because
        WHEN fullness < 0.9
            THEN format('it has {:.0f}% of the quotes of the day''s fullest', 100 * fullness)
        WHEN n_live < 0.7 * live
            THEN format('it has {} live quotes, and the days around it {:.0f}', n_live, live)
        WHEN reach_days < 0.5 * reach
            THEN format('its expiries reach {} days out, and those of the days around it {:.0f}',
                        reach_days, reach)
    END AS partial_because,
    -- A source can keep its closing stamp on a later pull, whose quotes have moved off that close.
    spot_is_contradicted AND bool_or(
        is_eligible AND is_close AND stated_spot IS NOT NULL AND NOT spot_is_contradicted
    ) OVER (PARTITION BY ticker, trade_date) AS is_off_the_close
    FROM observed LEFT JOIN usual USING (ticker, trade_date)
)
SELECT snapshot_id, ticker, trade_date, source, is_close, stated_spot, implied_spot, is_withdrawn,
       spot_is_contradicted IS true AS spot_is_contradicted, aside_because, in_favour_of,
       partial_because, CASE WHEN is_eligible THEN row_number() OVER (
           PARTITION BY ticker, trade_date
           ORDER BY NOT is_eligible, versions_back NULLS FIRST, fullness < 0.6, NOT is_close,
                    partial_because IS NOT NULL, is_off_the_close IS true, coverage DESC,
                    quote_time DESC NULLS LAST, captured_at DESC, snapshot_id
       ) END AS place
FROM judged
