"""The asset that values the term sheets of VOL_PRODUCTS."""

from typing import Any

import dagster as dg

from vol_assets.defs.metadata import Checks, daily_asset, rows_table, table_metadata
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.runner import Runner
from vol_assets.store.database import records

_NO_PRODUCTS = "There are no exotics. To add some, set VOL_PRODUCTS to a TOML file of term sheets."
_SHOWN = 50
_LATEST = """
    SELECT DISTINCT ON (name) name, trade_date,
           round(COLUMNS('^(price|value|delta|gamma|vega|theta|pnl)$'), 2), note, problem
    FROM exotic_values SEMI JOIN (FROM products WHERE last_day IS NULL) USING (name)
    ORDER BY trade_date DESC, name
"""


def products_read(faults: list[str], _: list[str]) -> list[str]:
    """The file of term sheets can be read, and each sheet has a name of its own."""
    return faults


def every_product_is_valued(_: list[str], problems: list[str]) -> list[str]:
    """Every product in the file has a value on its latest day."""
    return problems


_CHECKS = Checks("exotic_values", products_read, every_product_is_valued)


@daily_asset("fair_surface", "param_timeseries", kinds={"python", "duckdb"}, checks=_CHECKS)
def exotic_values(
    context: dg.AssetExecutionContext, settings: SettingsResource, database: DatabaseResource
) -> dg.MaterializeResult:
    """The term sheets of VOL_PRODUCTS, valued each day by Heston with a leverage function.

    It gives each price's range over the mixing, dollar Greeks and P&L. Without the file it does
    nothing.
    """
    if (path := settings.values.products) is None:
        checks = _CHECKS.results([], [])
        return dg.MaterializeResult(metadata={"products": _NO_PRODUCTS}, check_results=checks)
    from vol_assets.pipeline.products import record_products  # only a run with the file needs it

    with database.runner(context.log) as runner:
        faults = [f"VOL_PRODUCTS: {path} {fault}" for fault in record_products(runner, path)]
        return refresh_exotics(runner, faults, products=dg.MetadataValue.path(path))


def refresh_exotics(runner: Runner, faults: list[str], **metadata: Any) -> dg.MaterializeResult:
    from vol_assets.pipeline.exotics import value_products

    outcome = value_products(runner)
    latest = records(runner.db, _LATEST)
    metadata["valuations"] = sum(task["key"] != "gone" for task in outcome.done)
    metadata["latest"] = rows_table(latest[:_SHOWN])
    metadata |= table_metadata(runner.db, "exotic_values", like="exotic_prices")
    problems = [
        f"No value on {row['trade_date']}: {row['name']!r} {row['problem']}"
        for row in latest
        if row["problem"]
    ]
    checks = _CHECKS.results(faults, [*outcome.errors, *problems])
    return dg.MaterializeResult(metadata=metadata, check_results=checks)
