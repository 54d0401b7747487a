-- Each version of the book. A day takes the latest version whose from_date is not after it.
-- Symbols and quantities are those of as_of, and a split since or before that day rescales them.
CREATE TABLE books (
    book_id INTEGER PRIMARY KEY, from_date DATE NOT NULL, as_of DATE NOT NULL,
    symbols VARCHAR[] NOT NULL, quantities DOUBLE[] NOT NULL
);
-- A digest of all that a day's rows were computed from. The day is valued again when it changes.
CREATE TABLE book_days (trade_date DATE NOT NULL, inputs VARCHAR NOT NULL);

CREATE TABLE book_values (
    trade_date DATE NOT NULL, line INTEGER NOT NULL, ticker VARCHAR, symbol VARCHAR NOT NULL,
    quantity DOUBLE NOT NULL, price DOUBLE, value DOUBLE,
    delta DOUBLE, gamma DOUBLE, vega DOUBLE, theta DOUBLE,
    implied_vol DOUBLE, spot DOUBLE, problem VARCHAR, note VARCHAR
);
CREATE TABLE book_pnl (
    trade_date DATE NOT NULL, line INTEGER NOT NULL, ticker VARCHAR, symbol VARCHAR NOT NULL,
    quantity DOUBLE NOT NULL, previous_date DATE, pnl DOUBLE,
    delta_pnl DOUBLE, gamma_pnl DOUBLE, vega_pnl DOUBLE, theta_pnl DOUBLE, unexplained_pnl DOUBLE,
    problem VARCHAR
);
CREATE TABLE book_scenarios (
    trade_date DATE NOT NULL, ticker VARCHAR NOT NULL, sticky VARCHAR NOT NULL,
    spot_shock DOUBLE NOT NULL, vol_shock DOUBLE NOT NULL, pnl DOUBLE NOT NULL
);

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
           sum(unexplained_pnl) AS unexplained_pnl, count(problem) AS pnl_missing
    FROM book_pnl GROUP BY trade_date
)
SELECT * REPLACE (
    coalesce(positions, 0) AS positions, coalesce(missing, 0) AS missing,
    coalesce(pnl_missing, 0) AS pnl_missing
)
FROM held FULL JOIN earned USING (trade_date);
