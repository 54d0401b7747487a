"""The file of VOL_PRODUCTS, and the table `products`, which archives each change to it."""

import json
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from vol_assets.exotics.terms import read_sheet
from vol_assets.ingest.load import load_archive, store_changes
from vol_assets.market.symbols import bare_ticker
from vol_assets.runner import Runner
from vol_assets.store.database import Record, records

_MOST_MB = 10
_LATEST_STORED = "SELECT ticker, max(trade_date) FROM ranked_snapshots GROUP BY ALL"
_LATEST_VALUED = "SELECT name, max(trade_date) FROM exotic_values GROUP BY ALL"


def record_products(runner: Runner, path: Path) -> list[str]:
    """Archive the sheets that have changed, and return the file's faults.

    Whatever can't be read stays as it was archived, so that no typo costs a product its history.
    """
    try:
        mixing, sheets = _read_file(path)
    except OSError as error:
        return [f"can't be read: {error.strerror}"]
    except ValueError as error:
        return [str(error)]
    counts = Counter(name for name, _ in sheets)
    faults = [f"has {n} sheets named {name!r}" for name, n in counts.items() if name and n > 1]
    faults += [f"has no name in sheet {n}" for n, (name, _) in enumerate(sheets, 1) if not name]

    load_archive(runner, "products")
    db = runner.db
    if not (stored := dict(db.execute(_LATEST_STORED).fetchall())):
        return faults
    latest, valued = max(stored.values()), dict(db.execute(_LATEST_VALUED).fetchall())
    rows = {row["name"]: row for row in records(db, "FROM products")}
    for name, terms in sheets:
        if name and counts[name] == 1:
            row = rows.setdefault(name, {"name": name})
            try:
                row |= _columns(terms) | {"mixing": mixing, "problem": None, "wrong_from": None}
                row["first_day"] = row.get("first_day") or stored.get(row["ticker"], latest)
            except ValueError as error:
                row |= {"problem": str(error), "wrong_from": row.get("wrong_from") or latest}
            row["last_day"] = None
    if "" not in counts:  # a sheet without a name may be any of them
        for name in rows.keys() - counts:
            rows[name]["last_day"] = rows[name]["last_day"] or valued.get(name, latest)
    store_changes(runner, "products", pd.DataFrame(rows.values(), dtype=object))
    return faults


def _read_file(path: Path) -> tuple[float, list[tuple[str, Record]]]:
    """The mixing, and each sheet's name and other terms."""
    with path.open("rb") as file:
        data = file.read(_MOST_MB * 10**6 + 1)
    if len(data) > _MOST_MB * 10**6:
        raise ValueError(f"is larger than {_MOST_MB} MB, the limit for a file of term sheets")
    try:
        tables = tomllib.loads(data.decode(json.detect_encoding(data)))  # by its byte-order mark
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not TOML: {error}") from None
    mixing = tables.pop("mixing", 1)
    if type(mixing) not in (int, float) or not 0 <= mixing <= 1:
        raise ValueError(f"has the mixing {mixing!r}, which must be a number from 0 to 1")
    if "kind" not in tables and (loose := [k for k, v in tables.items() if not _has_tables(v)]):
        raise ValueError(f"has {loose[0]!r} above its sheets, where only mixing belongs")
    return float(mixing), [*_sheets(tables)]


def _has_tables(value: Any) -> bool:
    return all(isinstance(each, dict) for each in (value if isinstance(value, list) else [value]))


def _sheets(value: Any, key: str = "") -> Iterator[tuple[str, Record]]:
    """A table that holds more than other tables is a sheet, and its key can serve as its name."""
    if isinstance(value, list):
        for table in value:
            yield from _sheets(table)
    elif all(map(_has_tables, value.values())):
        for inner, table in value.items():
            yield from _sheets(table, inner)
    else:
        terms = {term.strip().lower(): each for term, each in value.items()}
        yield str(terms.pop("name", key)).strip(), terms


def _columns(terms: Record) -> Record:
    """The sheet is stored as it was understood, so that a change of spelling changes nothing."""
    product = read_sheet(terms)
    if not product.ticker:
        raise ValueError('has no ticker: add one, such as ticker = "SPY"')
    try:
        ticker = bare_ticker(product.ticker)
    except ValueError as error:
        raise ValueError(f"has a wrong term sheet (ticker: {error})") from None
    sheet = product.model_dump_json(exclude={"ticker", "quantity"}, exclude_defaults=True)
    return {"ticker": ticker, "quantity": product.quantity, "sheet": sheet}
