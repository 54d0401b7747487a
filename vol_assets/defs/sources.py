"""The assets that bring data in. The chain comes first: it alone cannot be fetched later."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from vol_assets.causes import digest
from vol_assets.defs.metadata import (
    LEADING,
    Checks,
    daily_asset,
    failure,
    rows_table,
    table_metadata,
)
from vol_assets.defs.resources import DatabaseResource, FredResource, YahooResource
from vol_assets.defs.retention import prune_old_runs
from vol_assets.defs.settings import SettingsResource
from vol_assets.ingest import checks, rates
from vol_assets.ingest.capture import Capture, capture_source
from vol_assets.ingest.closes import fetch_closes, first_days
from vol_assets.ingest.dividends import store_dividends
from vol_assets.ingest.folder import capture_folder
from vol_assets.ingest.load import load_archive, store_changes
from vol_assets.market.chain import ChainError
from vol_assets.market.demo import DEMO_RATE
from vol_assets.market.rates import THREE_MONTHS
from vol_assets.settings import DEMO, YAHOO, Settings
from vol_assets.sources import vendors
from vol_assets.sources.dividends import read_dividends
from vol_assets.sources.files import printable
from vol_assets.sources.protocol import Source
from vol_assets.sources.rates import RatesError
from vol_assets.store.database import column, records, scalar
from vol_assets.store.snapshots import replace_texts

_CHAIN_CHECKS = Checks("spy_chain", checks.source_read, checks.chain_quality)
_SPOT_CHECKS = Checks("spot_history", checks.closes_fetched)
_RATE_CHECKS = Checks("tbill_rate", checks.rate_is_current)
_RECENT_SNAPSHOTS = """
    SELECT s.trade_date AS day, s.ticker, snapshot_id, s.source AS file, n_quotes AS quotes, CASE
        WHEN is_withdrawn THEN 'withdrawn' WHEN refusal IS NOT NULL THEN 'refused'
        ELSE coalesce(aside_because, if(place = 1, 'best', 'rank ' || place))
    END AS standing
    FROM snapshots s JOIN ranking USING (snapshot_id) JOIN ticker_ranks t ON t.ticker = s.ticker
    ORDER BY day DESC, ticker_rank, place NULLS LAST, snapshot_id LIMIT 50
"""
_LATEST_SPOTS = f"""
    SELECT ticker || '/spot', arg_max(spot, trade_date) FROM spot_prices
    WHERE ticker IN {LEADING} GROUP BY ALL ORDER BY ALL
"""


class ChainConfig(dg.Config):
    tickers: list[str] = Field(
        [], description="Tickers to fetch from a live source. If empty, VOL_TICKERS."
    )
    reread: bool = Field(
        False, description="Read a file source's unchanged files too. Repeats still add nothing."
    )

    def check(self, settings: Settings) -> None:
        """Refuse what would do nothing with this source."""
        source = printable(settings.source)
        if self.tickers and not vendors.is_live(settings.source):
            raise failure([f"tickers is for a live source, and VOL_SOURCE is {source}"])
        if self.reread and not isinstance(settings.source, Path):
            raise failure([f"reread is for a file or folder, and VOL_SOURCE is {source}"])


@daily_asset(kinds={"python", "parquet", "duckdb"}, checks=_CHAIN_CHECKS, hooks={prune_old_runs})
def spy_chain(
    context: dg.AssetExecutionContext,
    config: ChainConfig,
    settings: SettingsResource,
    database: DatabaseResource,
    yahoo: YahooResource,
) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
    """Raw option chains from VOL_SOURCE: Yahoo, files, or the synthetic demo market.

    Each new snapshot is saved as an immutable Parquet file, then loaded into `option_quotes`. Its
    trading day comes from the quotes, a repeat adds nothing, and a corrected file replaces what it
    gave before.
    """
    values, log = settings.values, context.log
    config.check(values)
    capture = _capture(context, config, values, database, yahoo)
    with database.runner(log) as runner:
        db, count = runner.db, "SELECT coalesce(sum(n_quotes), 0) FROM snapshots"
        quotes_before = scalar(db, count)
        replace_texts(db, "departed_snapshots", capture.departed)
        intake = checks.Intake.review(db, capture, load_archive(runner))
        replace_texts(
            db, "unread_sources", intake.unread + capture.long_unread * bool(intake.causes)
        )
        recent = records(db, _RECENT_SNAPSHOTS)
        metadata = table_metadata(db, "option_quotes") | {
            "new_quotes": scalar(db, count) - quotes_before,
            "recent_snapshots": rows_table(recent),
        }
        leading = column(db, LEADING)
    for row in reversed(recent):  # so that a ticker's first row stands
        if row["ticker"] in leading:
            metadata[f"{row['ticker']}/trade_date"] = str(row["day"])
            metadata[f"{row['ticker']}/quotes"] = row["quotes"]
    for line in (notes := digest(intake.notes)):
        log.info(line)
    if intake.causes:
        yield from _CHAIN_CHECKS.results(intake)
        raise failure(intake.causes)
    if notes:
        metadata["notes"] = dg.MetadataValue.json(notes)
    yield dg.MaterializeResult(
        metadata={
            "source": printable(values.source),
            "new_snapshots": capture.new,
            "raw_archive": dg.MetadataValue.path(database.archive.root),
            **metadata,
        },
        check_results=_CHAIN_CHECKS.results(intake),
    )


@daily_asset("spy_chain", kinds={"python", "duckdb"}, checks=_SPOT_CHECKS)
def spot_history(
    context: dg.AssetExecutionContext,
    settings: SettingsResource,
    database: DatabaseResource,
    yahoo: YahooResource,
) -> dg.MaterializeResult:
    """Each day's spot: the vendor's unadjusted close, else the chain's stated or implied spot.

    It also stores the dividends of VOL_DIVIDENDS and of the vendor. A missing spot never blocks a
    fit, and files use no network.
    """
    metadata, errors = dict[str, Any](), list[str]()
    if path := settings.values.dividends:
        try:
            dividends = read_dividends(path)
        except ChainError as error:
            raise failure([printable(f"VOL_DIVIDENDS: {error}")]) from None
        with database.runner(context.log) as runner:
            metadata["new_dividends"] = store_dividends(runner, dividends)
    if settings.live_tickers:
        with database.read() as db:
            starts = first_days(db, settings.values.tickers)
        closes, errors = fetch_closes(_vendor(str(settings.values.source), yahoo), starts)
        with database.runner(context.log) as runner:
            metadata["new_closes"] = store_changes(runner, "closes", closes)
    with database.read() as db:
        days = "SELECT 'days/' || source, count(*) FROM spot_prices GROUP BY ALL ORDER BY ALL"
        metadata |= dict(db.execute(_LATEST_SPOTS).fetchall() + db.execute(days).fetchall())
        metadata |= table_metadata(db, "spot_prices")
    return dg.MaterializeResult(metadata=metadata, check_results=_SPOT_CHECKS.results(errors))


@daily_asset("spy_chain", kinds={"python", "duckdb"}, checks=_RATE_CHECKS)
def tbill_rate(
    context: dg.AssetExecutionContext,
    settings: SettingsResource,
    database: DatabaseResource,
    fred: FredResource,
    yahoo: YahooResource,
) -> dg.MaterializeResult:
    """The T-bill rate and the Treasury curve from VOL_RATES, continuously compounded.

    A day takes the last values published by its evening, so a live mark and a backfill agree.
    """
    given, update = settings.values.rates, rates.RateUpdate(lambda: database.runner(context.log))
    if settings.values.source == DEMO:
        return dg.MaterializeResult(
            metadata={"source": "the demo market's own", "rate_percent": 100 * DEMO_RATE},
            check_results=_RATE_CHECKS.results(update),
        )
    try:
        if isinstance(given, Path):
            rates.take_file(update, given)
        elif isinstance(given, float):
            rates.take_number(update, given)
        else:
            rates.take_fred(update, fred.fetch, lambda start: yahoo.client().bill_rates(start))
    except RatesError as error:
        raise failure([printable(f"VOL_RATES: {error}")]) from None
    source = printable(str(given))
    with database.read() as db:
        metadata = table_metadata(db, "rates")
    return dg.MaterializeResult(
        metadata={"source": source, "new_rates": update.changed, **_latest(update), **metadata},
        check_results=_RATE_CHECKS.results(update),
    )


def _capture(
    context: dg.AssetExecutionContext,
    config: ChainConfig,
    settings: Settings,
    database: DatabaseResource,
    yahoo: YahooResource,
) -> Capture:
    archive, log = database.archive, context.log
    archive.sweep()
    if isinstance(settings.source, Path):
        source, ticker = settings.source, settings.file_ticker
        return capture_folder(source, ticker, archive, log, database.workers, config.reread)
    try:
        vendor = _vendor(settings.source, yahoo)
    except ChainError as error:
        return Capture(unread=[printable(str(error))])
    return capture_source(vendor, config.tickers or settings.tickers, archive, log)


def _vendor(name: str, yahoo: YahooResource) -> Source:
    """Yahoo's client also takes run configuration."""
    return yahoo.client() if name == YAHOO else vendors.connect(name)


def _latest(update: rates.RateUpdate) -> dict[str, Any]:
    if not update.rates.published:
        return {}
    day, (tenors, values, source) = next(reversed(update.rates.published.items()))
    shown: dict[str, Any] = {"rate_date": str(day), "rate_source": source or "not recorded"}
    for tenor, rate in zip(tenors, values, strict=True):
        name = "rate_percent" if tenor == THREE_MONTHS else f"percent/{12 * tenor:g} months"
        shown[name] = 100 * rate
    return shown
