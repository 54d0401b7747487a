"""The assets that bring data in. The chain comes first: it alone cannot be fetched later."""

from collections.abc import Iterator
from pathlib import Path

import dagster as dg
from pydantic import Field

from vol_assets.daily import capture, inputs
from vol_assets.daily.folder import capture_files
from vol_assets.daily.load import load_archive
from vol_assets.defs.metadata import check_result, check_specs, failure, table_metadata
from vol_assets.defs.resources import DatabaseResource, FredResource, YahooResource
from vol_assets.market.demo import DEMO_RATE, demo_chains
from vol_assets.market.rates import MAX_AGE_DAYS
from vol_assets.settings import DEMO, YAHOO, Settings
from vol_assets.sources.rates import RatesError, read_rates
from vol_assets.store.database import query


class ChainConfig(dg.Config):
    tickers: list[str] = Field(
        [], description="Tickers to fetch from Yahoo. If empty, VOL_TICKERS."
    )
    reread: bool = Field(
        False, description="Read a file source's unchanged files too. Repeats still add nothing."
    )


@dg.asset(
    group_name="daily",
    kinds={"python", "parquet", "duckdb"},
    check_specs=check_specs(
        "spy_chain",
        source_read="Every file, or every ticker, could be read.",
        chain_quality="No chain is partial, or refused for zero quotes or too few of them.",
    ),
)
def spy_chain(
    context: dg.AssetExecutionContext,
    config: ChainConfig,
    database: DatabaseResource,
    yahoo: YahooResource,
) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
    """Raw option chains from VOL_SOURCE: Yahoo, files, or the synthetic demo market.

    Each new snapshot is saved as an immutable Parquet file, then loaded into `option_quotes`. Its
    trading day comes from the quotes, and a repeat adds nothing.
    """
    settings, archive, log = Settings.from_env(), database.archive, context.log
    archive.sweep()
    if isinstance(settings.source, Path):
        found = capture_files(
            settings.source, settings.file_ticker, archive, log, reread=config.reread
        )
    elif settings.source == DEMO:
        found = capture.capture_chains(demo_chains(), archive)
    else:
        client = yahoo.client(database.file.folder)
        found = capture.capture_yahoo(client, config.tickers or settings.tickers, archive, log)
    for problem in found.unread + found.flawed:
        log.warning(problem)
    with database.get_connection() as db:
        load = load_archive(db, archive, log)
        table = table_metadata(db, "option_quotes")
    checks = [
        check_result("source_read", load.damaged + found.unread),
        check_result("chain_quality", found.flawed),
    ]
    if not found.usable:
        yield from checks
        raise failure(found.unread + found.flawed)
    yield dg.MaterializeResult(
        metadata={
            "source": str(settings.source),
            "new_snapshots": found.new,
            "new_quotes": load.quotes,
            "raw_archive": dg.MetadataValue.path(archive.root),
            **table,
        },
        check_results=checks,
    )


@dg.asset(
    group_name="daily",
    kinds={"python", "duckdb"},
    deps=[spy_chain],
    check_specs=check_specs("spot_history", closes_fetched="Yahoo gave each ticker's closes."),
)
def spot_history(
    context: dg.AssetExecutionContext, database: DatabaseResource, yahoo: YahooResource
) -> dg.MaterializeResult:
    """Each day's spot: Yahoo's unadjusted close, else the chain's stated or implied spot.

    It feeds realised vol only, so a missing spot never blocks a fit. Files use no network.
    """
    settings, update = Settings.from_env(), inputs.Update()
    if settings.source == YAHOO:
        client = yahoo.client(database.file.folder)
        update = inputs.update_closes(database.file, client, settings.tickers, context.log)
    with database.read() as db:
        metadata = table_metadata(db, "spot_prices")
        latest = "SELECT ticker, arg_max(spot, trade_date) FROM spot_prices GROUP BY ticker"
        metadata |= {f"{ticker}/spot": spot for ticker, spot in db.execute(latest).fetchall()}
        sources = "SELECT source, count(*) FROM spot_prices GROUP BY source"
        metadata |= {f"days/{source}": days for source, days in db.execute(sources).fetchall()}
    return dg.MaterializeResult(
        metadata={"new_closes": update.rows, **metadata},
        check_results=[check_result("closes_fetched", update.errors)],
    )


@dg.asset(
    group_name="daily",
    kinds={"python", "duckdb"},
    deps=[spy_chain],
    check_specs=check_specs(
        "tbill_rate",
        rate_is_current="Every day has the rate that was published by its evening. Failing that, "
        f"one up to {MAX_AGE_DAYS} days old serves, and past that the day's fit waits.",
    ),
)
def tbill_rate(
    context: dg.AssetExecutionContext, database: DatabaseResource, fred: FredResource
) -> dg.MaterializeResult:
    """The three-month T-bill rate from VOL_RATES, continuously compounded.

    A day takes the last value published by its evening, so a live mark and a backfill agree.
    """
    settings = Settings.from_env()
    if settings.source == DEMO:
        return dg.MaterializeResult(
            metadata={"source": "the demo market's own", "rate_percent": 100 * DEMO_RATE},
            check_results=[check_result("rate_is_current", [])],
        )
    if isinstance(settings.rates, Path):
        try:
            update = inputs.store_rates(database.file, read_rates(settings.rates), context.log)
        except RatesError as error:
            raise failure([f"VOL_RATES: {error}"]) from None
    else:
        update = inputs.update_rates(database.file, fred.fetch, context.log)
    with database.read() as db:
        metadata = table_metadata(db, "rates")
        for row in query(db, "FROM rates ORDER BY rate_date DESC LIMIT 1").itertuples():
            metadata |= {"rate_percent": 100 * row.rate, "rate_date": str(row.rate_date)}
        short, stuck = inputs.short_of_rates(db), inputs.all_wait_for_rates(db)
    problems = [
        f"{day} takes the stale rate of {rate.rate_date}"
        if rate
        else f"{day} is stored, and its fit waits for a rate from the {MAX_AGE_DAYS} days before"
        for day, rate in short
    ]
    if stuck:
        raise failure(problems + (update.errors or [f"{settings.rates} holds no such rate"]))
    return dg.MaterializeResult(
        metadata={"source": str(settings.rates), "new_rates": update.rows, **metadata},
        check_results=[check_result("rate_is_current", problems + update.errors)],
    )
