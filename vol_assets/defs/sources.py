"""The assets that bring data in. The chain comes first: it alone cannot be fetched later."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from vol_assets.defs.dashboard import rewrite_dashboard
from vol_assets.defs.metadata import Checks, failure, table_metadata
from vol_assets.defs.resources import DatabaseResource, FredResource, YahooResource
from vol_assets.defs.retention import prune_old_runs
from vol_assets.ingest import checks as source_checks
from vol_assets.ingest import inputs, rates
from vol_assets.ingest.capture import Capture, capture_source
from vol_assets.ingest.checks import Intake
from vol_assets.ingest.folder import capture_folder
from vol_assets.ingest.load import load_archive
from vol_assets.market.chain import ChainError
from vol_assets.market.demo import DEMO_RATE
from vol_assets.market.rates import THREE_MONTHS
from vol_assets.settings import DEMO, YAHOO, Settings
from vol_assets.sources import vendors
from vol_assets.sources.files import printable
from vol_assets.sources.folder import Folder
from vol_assets.sources.protocol import Source
from vol_assets.sources.rates import RatesError
from vol_assets.store.flaws import latest_snapshots
from vol_assets.store.inputs import latest_spots
from vol_assets.store.snapshots import set_unread_sources

_CHAIN_CHECKS = Checks("spy_chain", source_checks.source_read, source_checks.chain_quality)
_SPOT_CHECKS = Checks("spot_history", source_checks.closes_fetched)
_RATE_CHECKS = Checks("tbill_rate", source_checks.rate_is_current)
_SHOWN = 50  # the most lines of one kind that a run logs or lists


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


@dg.asset(
    group_name="daily",
    kinds={"python", "parquet", "duckdb"},
    check_specs=_CHAIN_CHECKS.specs,
    hooks={prune_old_runs},
)
def spy_chain(
    context: dg.AssetExecutionContext,
    config: ChainConfig,
    database: DatabaseResource,
    yahoo: YahooResource,
) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
    """Raw option chains from VOL_SOURCE: Yahoo, files, or the synthetic demo market.

    Each new snapshot is saved as an immutable Parquet file, then loaded into `option_quotes`. Its
    trading day comes from the quotes, a repeat adds nothing, and a corrected file replaces what it
    gave before.
    """
    settings, log = Settings.from_env(), context.log
    config.check(settings)
    capture = _capture(context, config, settings, database, yahoo)
    with database.get_connection() as db:
        intake = Intake.review(
            db, capture, load_archive(db, database.archive, log, settings.scheduler)
        )
        set_unread_sources(db, intake.unread + capture.long_unread * (not intake.is_usable))
        metadata = table_metadata(db, "option_quotes")
        for ticker, day, quotes in latest_snapshots(db)[:_SHOWN]:
            metadata |= {f"{ticker}/trade_date": str(day), f"{ticker}/quotes": quotes}
    for line in (intake.unread + source_checks.chain_quality(intake))[-_SHOWN:]:
        log.warning(line)
    for line in intake.notes[-_SHOWN:]:
        log.info(line)
    if not intake.is_usable:
        yield from _CHAIN_CHECKS.results(intake)
        rewrite_dashboard(database)
        raise failure(intake.causes)
    if intake.notes:
        metadata["notes"] = dg.MetadataValue.json(intake.notes[-_SHOWN:])
    yield dg.MaterializeResult(
        metadata={
            "source": printable(settings.source),
            "new_snapshots": capture.new,
            "new_quotes": intake.load.quotes,
            "raw_archive": dg.MetadataValue.path(database.archive.root),
            **metadata,
        },
        check_results=_CHAIN_CHECKS.results(intake),
    )


@dg.asset(
    group_name="daily", kinds={"python", "duckdb"}, deps=[spy_chain], check_specs=_SPOT_CHECKS.specs
)
def spot_history(
    context: dg.AssetExecutionContext, database: DatabaseResource, yahoo: YahooResource
) -> dg.MaterializeResult:
    """Each day's spot: the vendor's unadjusted close, else the chain's stated or implied spot.

    It feeds realised vol only, so a missing spot never blocks a fit. Files use no network.
    """
    settings, update = Settings.from_env(), inputs.Update()
    if vendors.is_live(settings.source):
        vendor = _vendor(str(settings.source), yahoo)
        update = inputs.update_closes(database.file, vendor, settings.tickers, context.log)
    with database.read() as db:
        metadata = table_metadata(db, "spot_prices")
        spots, days = latest_spots(db)
    metadata |= {f"{ticker}/spot": spot for ticker, spot in list(spots.items())[:_SHOWN]}
    metadata |= {f"days/{source}": count for source, count in days.items()}
    return dg.MaterializeResult(
        metadata={"new_closes": update.rows, **metadata}, check_results=_SPOT_CHECKS.results(update)
    )


@dg.asset(
    group_name="daily", kinds={"python", "duckdb"}, deps=[spy_chain], check_specs=_RATE_CHECKS.specs
)
def tbill_rate(
    context: dg.AssetExecutionContext,
    database: DatabaseResource,
    fred: FredResource,
    yahoo: YahooResource,
) -> dg.MaterializeResult:
    """The T-bill rate and the Treasury curve from VOL_RATES, continuously compounded.

    A day takes the last values published by its evening, so a live mark and a backfill agree.
    """
    settings, update = Settings.from_env(), rates.RateUpdate.begin(database.file, context.log)
    if settings.source == DEMO:
        return dg.MaterializeResult(
            metadata={"source": "the demo market's own", "rate_percent": 100 * DEMO_RATE},
            check_results=_RATE_CHECKS.results(update),
        )
    try:
        if isinstance(settings.rates, Path):
            rates.take_file(update, settings.rates)
        elif isinstance(settings.rates, float):
            rates.take_number(update, settings.rates)
        else:
            rates.take_fred(update, fred.fetch, lambda start: yahoo.client().bill_rates(start))
    except RatesError as error:
        raise failure([printable(f"VOL_RATES: {error}")]) from None
    source = printable(str(settings.rates))
    if update.is_stuck():
        lacking = [] if update.errors else [f"{source} holds no such rate"]
        raise failure(source_checks.rate_is_current(update) + lacking)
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
        folder = Folder.at(settings.source, settings.file_ticker)
        return capture_folder(folder, archive, log, config.reread, settings.scheduler)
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
