"""All the code that reads what earlier releases stored. `tests/released` holds examples."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from vol_assets.market.rates import THREE_MONTHS

VIEWS = ("repeats",)  # that an earlier release had, and this one lacks


def script_from(version: int) -> str:
    """The SQL that takes the tables of one version of `vol.duckdb` to the next."""
    return Path(__file__).with_name(f"from_{version}.sql").read_text("utf-8")


def upgrade_journal(journal: str, rows: pa.Table) -> pa.Table:
    """Release 0.1.0 archived the bill rate alone."""
    if journal == "rates" and "tenor" not in rows.column_names:
        return rows.append_column("tenor", pa.repeat(THREE_MONTHS, len(rows)))
    return rows


def upgrade_fair_row(row: dict[str, Any]) -> dict[str, Any]:
    """Release 0.2.0 wrote the first format of the fair surface's file, with fewer columns."""
    return {"format": 1, "unfitted": []} | row
