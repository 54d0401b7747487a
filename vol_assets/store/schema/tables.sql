-- The tables of vol.duckdb. A comment after a column is its meaning in the Dagster UI, also in the
-- later tables and views that have a column of that name.

-- The runner's record: the latest attempt of each stage at each subject.
CREATE TABLE IF NOT EXISTS work (
    stage VARCHAR NOT NULL, subject VARCHAR NOT NULL, key VARCHAR NOT NULL, result_id INTEGER,
    error VARCHAR, is_settled BOOLEAN NOT NULL, asked VARCHAR[], finished_at TIMESTAMP NOT NULL
);
CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL);

-- Observations. Each row comes from a file in raw/.

CREATE TABLE IF NOT EXISTS snapshots (
    snapshot_id VARCHAR PRIMARY KEY,  -- A hash of the ticker, day and quotes
    ticker VARCHAR NOT NULL,  -- Bare, as SPX for ^SPX and SPXW; DEMO is synthetic
    trade_date DATE NOT NULL,  -- The trading day that the quotes belong to
    source VARCHAR NOT NULL,  -- Where it came from
    quote_time TIMESTAMP, captured_at TIMESTAMP NOT NULL, is_close BOOLEAN NOT NULL,
    coverage DOUBLE NOT NULL, n_quotes INTEGER NOT NULL, n_live INTEGER NOT NULL,
    stated_spot DOUBLE, implied_spot DOUBLE, refusal VARCHAR, thin_because VARCHAR,
    spot_is_contradicted BOOLEAN, reach_days INTEGER, price_sample UBIGINT[],
    earnings_time TIMESTAMP
);
CREATE TABLE IF NOT EXISTS option_quotes (
    snapshot_id VARCHAR NOT NULL, ticker VARCHAR NOT NULL, trade_date DATE NOT NULL,
    root VARCHAR,  -- The option root, such as SPXW
    expiry DATE, strike DOUBLE, is_call BOOLEAN, bid DOUBLE, ask DOUBLE,
    last_trade TIMESTAMP, volume DOUBLE, open_interest DOUBLE
);
CREATE TABLE IF NOT EXISTS withdrawals (
    snapshot_id VARCHAR PRIMARY KEY, withdrawn BOOLEAN NOT NULL, reason VARCHAR NOT NULL
);
-- What a file's new version did to its earlier snapshots. A row with no reason takes one back.
CREATE TABLE IF NOT EXISTS replacements (
    snapshot_id VARCHAR PRIMARY KEY, reason VARCHAR, successor_id VARCHAR, versions_back INTEGER
);
CREATE TABLE IF NOT EXISTS treasury_curve (
    rate_date DATE NOT NULL, tenor DOUBLE NOT NULL,
    rate DOUBLE NOT NULL,  -- Continuously compounded, as a fraction
    source VARCHAR
);
CREATE TABLE IF NOT EXISTS closes (
    ticker VARCHAR, trade_date DATE, close DOUBLE NOT NULL,
    split_ratio DOUBLE NOT NULL,  -- New shares for each old one that day; NULL if unknown
    dividend DOUBLE,  -- The cash that goes ex on that day, for one share; NULL if unknown
    PRIMARY KEY (ticker, trade_date)
);
-- The rows of VOL_DIVIDENDS. Before its ex-date, one counts only from the day known_from.
CREATE TABLE IF NOT EXISTS stated_dividends (
    ticker VARCHAR NOT NULL, ex_date DATE NOT NULL, amount DOUBLE, known_from DATE NOT NULL
);
CREATE TABLE IF NOT EXISTS day_settings (
    ticker VARCHAR, trade_date DATE, cleaning VARCHAR NOT NULL, fit VARCHAR NOT NULL,
    PRIMARY KEY (ticker, trade_date)
);
-- Each version of the book. A day takes the latest version whose from_date is not after it.
-- Symbols and quantities are on the terms of the day as_of. A version of trades has none.
CREATE TABLE IF NOT EXISTS books (
    book_id INTEGER PRIMARY KEY, from_date DATE NOT NULL, as_of DATE NOT NULL,
    symbols VARCHAR[] NOT NULL, quantities DOUBLE[] NOT NULL,
    trades STRUCT(date DATE, symbol VARCHAR, quantity DOUBLE, price DOUBLE, fees DOUBLE,
                  closes BOOLEAN, problem VARCHAR)[]
);

-- The products of VOL_PRODUCTS, each with its last sound sheet, as JSON. It was first read on
-- first_day, has had the problem since wrong_from, and left the file after last_day.
CREATE TABLE IF NOT EXISTS products (
    name VARCHAR PRIMARY KEY, ticker VARCHAR, quantity DOUBLE, sheet JSON, mixing DOUBLE,
    first_day DATE, last_day DATE, wrong_from DATE, problem VARCHAR
);

-- The source as the latest capture found it: what could not be read, and what it no longer holds.
CREATE TABLE IF NOT EXISTS unread_sources (reason VARCHAR NOT NULL);
CREATE TABLE IF NOT EXISTS departed_snapshots (snapshot_id VARCHAR NOT NULL);

-- What comparing a ticker's snapshots shows. ranking.sql fills the last.
CREATE TABLE IF NOT EXISTS same_prices (
    snapshot_id VARCHAR NOT NULL, original_id VARCHAR NOT NULL, original_date DATE NOT NULL
);
CREATE TABLE IF NOT EXISTS splits (
    snapshot_id VARCHAR NOT NULL, previous_id VARCHAR NOT NULL, split_ratio DOUBLE,
    fall DOUBLE, lowered DOUBLE, is_adjusted BOOLEAN
);
CREATE TABLE IF NOT EXISTS ranking (
    snapshot_id VARCHAR NOT NULL, ticker VARCHAR NOT NULL, trade_date DATE NOT NULL,
    source VARCHAR NOT NULL, is_close BOOLEAN NOT NULL, stated_spot DOUBLE, implied_spot DOUBLE,
    spot_is_contradicted BOOLEAN NOT NULL, is_withdrawn BOOLEAN NOT NULL, aside_because VARCHAR,
    in_favour_of VARCHAR, partial_because VARCHAR, place INTEGER
);

-- Results. These only grow, and the views pick the rows that are current.

CREATE TABLE IF NOT EXISTS surfaces (
    surface_id INTEGER PRIMARY KEY,  -- The cleaned surface, in surfaces
    snapshot_id VARCHAR NOT NULL, ticker VARCHAR NOT NULL, trade_date DATE NOT NULL,
    rate DOUBLE NOT NULL, rate_date DATE NOT NULL,
    rate_is_stale BOOLEAN NOT NULL,  -- The rate due that evening was missing
    implied_spot DOUBLE, n_quotes INTEGER NOT NULL, dropped JSON NOT NULL, cleaning JSON NOT NULL,
    curve JSON,
    carry JSON,  -- The spot, discounts and dividends; load_fair_surface reads them
    american BOOLEAN,  -- The listed contracts can be exercised early
    warnings VARCHAR[], fit_settings JSON
);
CREATE TABLE IF NOT EXISTS surface_quotes (
    surface_id INTEGER NOT NULL, root VARCHAR, expiry DATE, strike DOUBLE, is_call BOOLEAN,
    maturity DOUBLE,  -- Years of 365 days to settlement
    forward DOUBLE,  -- The forward price, from put-call parity
    log_moneyness DOUBLE,  -- ln(strike / forward)
    implied_vol DOUBLE,  -- Black vol of the mid, with early exercise removed
    bid_vol DOUBLE,  -- Black vol of the bid
    ask_vol DOUBLE  -- Black vol of the ask
);
CREATE TABLE IF NOT EXISTS wing_quotes AS FROM surface_quotes LIMIT 0;
CREATE TABLE IF NOT EXISTS surface_expiries (
    surface_id INTEGER NOT NULL, root VARCHAR, expiry DATE, maturity DOUBLE, forward DOUBLE,
    discount DOUBLE, rate DOUBLE, rate_source VARCHAR, borrow DOUBLE
);
CREATE TABLE IF NOT EXISTS surface_dividends (
    surface_id INTEGER NOT NULL, ex_date DATE, amount DOUBLE, source VARCHAR
);
CREATE TABLE IF NOT EXISTS surface_intervals (
    surface_id INTEGER NOT NULL, maturity DOUBLE, log_moneyness DOUBLE,
    bid_vol DOUBLE, implied_vol DOUBLE, ask_vol DOUBLE, weight DOUBLE
);

CREATE TABLE IF NOT EXISTS fits (
    model VARCHAR NOT NULL,  -- heston or heston++
    calibration_id INTEGER NOT NULL,  -- The fit's number among its model's, in fits
    surface_id INTEGER NOT NULL, snapshot_id VARCHAR NOT NULL,
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL,
    requested_engine VARCHAR NOT NULL,  -- The route asked for: surrogate or exact
    engine VARCHAR NOT NULL,  -- The engine that produced the parameters
    kappa DOUBLE NOT NULL,  -- Speed of mean reversion
    theta DOUBLE NOT NULL,  -- Long-run variance
    xi DOUBLE NOT NULL,  -- Volatility of variance
    rho DOUBLE NOT NULL,  -- Correlation of spot and variance
    v0 DOUBLE NOT NULL,  -- Today's variance
    rmse_bp DOUBLE NOT NULL,  -- Error in implied vol by the exact pricer, in basis points
    n_quotes INTEGER NOT NULL,  -- Clean quotes in the fit
    kappa_se DOUBLE, theta_se DOUBLE, xi_se DOUBLE,  -- Standard error; infinite if unidentified
    rho_se DOUBLE, v0_se DOUBLE,  -- Standard error; infinite if unidentified
    active_bounds VARCHAR NOT NULL,  -- Parameters that ended on a bound
    unidentified VARCHAR NOT NULL,  -- Parameters that the quotes do not pin down
    converged BOOLEAN NOT NULL, stop_reason VARCHAR NOT NULL, evaluations INTEGER NOT NULL,
    audited BOOLEAN NOT NULL,
    audit_gap_bp DOUBLE,  -- The network's largest error on these quotes
    fallback_reason VARCHAR,  -- Why the exact engine finished the fit
    model_fingerprint VARCHAR NOT NULL,  -- The network that was in use
    fit_ms DOUBLE NOT NULL, fitted_at TIMESTAMP NOT NULL,
    inside_spread DOUBLE,  -- The share of the quotes that have the fit inside their bid and ask
    settings JSON,  -- The fit settings
    maturities DOUBLE[], displacement DOUBLE[],  -- Heston++'s φ at each maturity
    prior BOOLEAN NOT NULL  -- The fit had the prior, which then decides what is unidentified
);
CREATE TABLE IF NOT EXISTS fit_events (
    calibration_id INTEGER NOT NULL, rank BIGINT, after_date DATE, by_expiry DATE, step DOUBLE,
    implied_move DOUBLE, score DOUBLE, maturity DOUBLE, vol DOUBLE, vol_without DOUBLE,
    is_earnings BOOLEAN
);
CREATE TABLE IF NOT EXISTS calibration_errors (
    model VARCHAR NOT NULL, calibration_id INTEGER NOT NULL, expiry DATE, maturity DOUBLE,
    n_quotes INTEGER, rmse_bp DOUBLE, bias_bp DOUBLE, inside_spread DOUBLE
);

CREATE TABLE IF NOT EXISTS fair_fits (
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL,
    rmse_bp DOUBLE NOT NULL,  -- Error in implied vol on the quotes of implied_vols, in basis points
    inside_spread DOUBLE NOT NULL,
    inside_spread_all DOUBLE NOT NULL,  -- The same share of every quote that it was fitted to
    n_quotes INTEGER NOT NULL,  -- The quotes that it was fitted to, wings and first days included
    american BOOLEAN NOT NULL, carry JSON NOT NULL,
    splines BLOB NOT NULL,  -- The surface itself; load_fair_surface reads it
    digest VARCHAR NOT NULL,  -- A hash of the row, which is part of its file's name
    fitted_at TIMESTAMP NOT NULL, surface_id INTEGER NOT NULL,
    format INTEGER NOT NULL,  -- The version of the format of splines and carry
    unfitted DOUBLE[] NOT NULL,  -- The maturities of the listed expiries that it does not value
    listed_contracts INTEGER,  -- The liquid contracts of the raw chain
    listed_inside DOUBLE  -- The share of those that it values within half a cent of their spread
);
CREATE TABLE IF NOT EXISTS fair_metrics (
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL,
    tenor_days INTEGER NOT NULL,  -- Calendar days; outside the quoted expiries the figures are NULL
    forward DOUBLE,
    atm_vol DOUBLE,  -- Implied vol at the forward, as a fraction
    risk_reversal_25 DOUBLE,  -- The 25-delta call's vol less the 25-delta put's
    butterfly_25 DOUBLE,  -- The mean of those two vols, less atm_vol
    variance_swap_vol DOUBLE,  -- The vol that the log contract implies, as the VIX does at 30 days
    surface_id INTEGER NOT NULL
);

-- Results that are replaced when their inputs change.

CREATE TABLE IF NOT EXISTS param_timeseries (
    ticker VARCHAR NOT NULL, trade_date DATE NOT NULL, engine VARCHAR NOT NULL,
    kappa DOUBLE NOT NULL, theta DOUBLE NOT NULL, xi DOUBLE NOT NULL, rho DOUBLE NOT NULL,
    v0 DOUBLE NOT NULL, rmse_bp DOUBLE NOT NULL, n_quotes INTEGER NOT NULL,
    kappa_se DOUBLE, theta_se DOUBLE, xi_se DOUBLE, rho_se DOUBLE, v0_se DOUBLE,
    sqrt_v0 DOUBLE NOT NULL,  -- Today's vol in the model
    realised_vol DOUBLE,  -- Close-to-close, over 21 trading days
    regime VARCHAR,  -- calm or stressed, from this day and earlier ones
    spot DOUBLE,  -- The close, or else the chain's stated or implied spot
    rate DOUBLE NOT NULL,  -- The three-month rate, continuously compounded, as a fraction
    is_intraday BOOLEAN NOT NULL,  -- The snapshot was taken before the close
    is_partial BOOLEAN NOT NULL,  -- The snapshot lacks expiries or quotes
    rate_is_stale BOOLEAN NOT NULL, active_bounds VARCHAR NOT NULL, unidentified VARCHAR NOT NULL,
    audit_gap_bp DOUBLE, fallback_reason VARCHAR, model_fingerprint VARCHAR NOT NULL,
    source VARCHAR NOT NULL, snapshot_id VARCHAR NOT NULL,
    surface_id INTEGER NOT NULL, calibration_id INTEGER NOT NULL, inside_spread DOUBLE,
    realised_from_implied BOOLEAN,  -- realised_vol rests on spots that the quotes imply
    prior BOOLEAN
);
CREATE TABLE IF NOT EXISTS book_values (
    trade_date DATE NOT NULL,
    line INTEGER NOT NULL,  -- The position's place in the book
    ticker VARCHAR,
    symbol VARCHAR NOT NULL,  -- A contract or a ticker, on that day's terms
    quantity DOUBLE NOT NULL,  -- Contracts or shares; negative if short
    price DOUBLE,  -- Per share, on the fair surface; American where the contract is
    value DOUBLE,  -- In dollars
    delta DOUBLE,  -- Dollars of the share that move as the position does
    gamma DOUBLE,  -- The change of delta, in dollars, for a move of 1%
    vega DOUBLE,  -- Dollars for one vol point
    theta DOUBLE,  -- Dollars for one calendar day
    implied_vol DOUBLE,  -- The fair surface's vol for the contract
    spot DOUBLE,  -- The fair surface's spot
    problem VARCHAR,  -- Why the position has no value
    note VARCHAR,  -- An expiry or a corporate action that bears on the row
    tenor VARCHAR  -- The range that holds a contract's maturity
);
CREATE TABLE IF NOT EXISTS book_pnl (
    trade_date DATE NOT NULL, line INTEGER NOT NULL, ticker VARCHAR, symbol VARCHAR NOT NULL,
    quantity DOUBLE NOT NULL, previous_date DATE, pnl DOUBLE,
    delta_pnl DOUBLE, gamma_pnl DOUBLE, vega_pnl DOUBLE, theta_pnl DOUBLE, unexplained_pnl DOUBLE,
    problem VARCHAR, trade_pnl DOUBLE, dividend_pnl DOUBLE, cash DOUBLE, note VARCHAR
);
CREATE TABLE IF NOT EXISTS book_scenarios (
    trade_date DATE NOT NULL, ticker VARCHAR NOT NULL, sticky VARCHAR NOT NULL,
    spot_shock DOUBLE NOT NULL, vol_shock DOUBLE NOT NULL, pnl DOUBLE NOT NULL
);
CREATE TABLE IF NOT EXISTS book_shocks (
    trade_date DATE NOT NULL, ticker VARCHAR NOT NULL, shock VARCHAR NOT NULL,
    size DOUBLE NOT NULL, pnl DOUBLE NOT NULL
);
CREATE TABLE IF NOT EXISTS book_risk (
    trade_date DATE NOT NULL, level DOUBLE NOT NULL, value_at_risk DOUBLE,
    expected_shortfall DOUBLE, days INTEGER NOT NULL, until DATE NOT NULL, problem VARCHAR
);
-- One unit of each product. exotic_values makes positions of them.
CREATE TABLE IF NOT EXISTS exotic_prices (
    trade_date DATE NOT NULL,
    name VARCHAR NOT NULL,  -- The product's name in VOL_PRODUCTS
    price DOUBLE,  -- Of one unit, with any cash that is due at the day's close
    price_low DOUBLE, price_high DOUBLE,  -- The range of price over the mixing
    std_error DOUBLE,  -- Of price
    delta DOUBLE,  -- Dollars of the share that move as the product does
    gamma DOUBLE,  -- The change of delta, in dollars, for a move of 1%
    vega DOUBLE,  -- Dollars for one vol point
    theta DOUBLE,  -- Dollars for one calendar day
    spot DOUBLE,  -- The fair surface's spot
    note VARCHAR,  -- A hit, a call, an expiry or a caution that bears on the row
    problem VARCHAR,  -- Why the product has no value
    bias DOUBLE, paid DOUBLE, has_ended BOOLEAN
);
