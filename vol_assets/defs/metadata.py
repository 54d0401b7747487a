"""How the daily assets show their tables, checks and failures in the Dagster UI."""

from collections.abc import Callable, Mapping, Sequence
from inspect import getdoc
from typing import Any

import dagster as dg
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.runner import Finding
from vol_assets.store.database import column_types, count_rows

_LISTED = 50
_ROWS = 100
_MEANINGS = {
    "ticker": "Bare, as SPX for ^SPX and SPXW; DEMO is synthetic",
    "source": "Where it came from",
    "calibration_id": "The fit, in calibrations",
    "surface_id": "The cleaned surface, in surfaces",
    "n_quotes": "Clean quotes in the fit",
    "bid_vol": "Black vol of the bid",
    "ask_vol": "Black vol of the ask",
    "sqrt_v0": "Today's vol in the model",
    "spot": "The close, or else the chain's stated or implied spot",
    "model_fingerprint": "The network that was in use",
    "trade_date": "The trading day that the quotes belong to",
    "snapshot_id": "A hash of the ticker, day and quotes",
    "root": "The option root, such as SPXW",
    "maturity": "Years of 365 days to settlement",
    "forward": "From put-call parity",
    "log_moneyness": "ln(strike / forward)",
    "implied_vol": "Black vol of the mid, with early exercise removed",
    "rate": "Three-month T-bill rate, continuous, as a fraction",
    "split_ratio": "New shares for each old one that day; NULL if unknown",
    "requested_engine": "The route asked for: surrogate or exact",
    "engine": "The engine that produced the parameters",
    "kappa": "Speed of mean reversion",
    "theta": "Long-run variance",
    "xi": "Volatility of variance",
    "rho": "Correlation of spot and variance",
    "v0": "Today's variance",
    **{f"{name}_se": "Standard error; infinite if unidentified" for name in PARAM_NAMES},
    "rmse_bp": "Error in implied vol by the exact pricer, in basis points",
    "realised_vol": "Close-to-close, over 21 trading days",
    "regime": "calm or stressed, from this day and earlier ones",
    "is_intraday": "The snapshot was taken before the close",
    "is_partial": "The snapshot lacks expiries or quotes",
    "rate_is_stale": "The rate due that evening was missing, and an older one served",
    "active_bounds": "Parameters that ended on a bound",
    "unidentified": "Parameters that the quotes do not pin down",
    "audit_gap_bp": "The network's largest error on these quotes",
    "inside_spread": "The share of the quotes that have the fit inside their bid and ask",
    "settings": "The fit settings, as JSON",
    "realised_from_implied": "realised_vol rests on spots that the quotes imply",
    "fallback_reason": "Why the exact engine finished the fit",
}


def table_metadata(
    db: DuckDBPyConnection, table: str, meanings: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """A table's name, columns and row count, under the keys that Dagster displays."""
    known = {**_MEANINGS, **(meanings or {})}
    columns = [
        dg.TableColumn(name, kind, known.get(name))
        for name, kind in column_types(db, table).items()
    ]
    return {
        "dagster/table_name": table,
        "dagster/column_schema": dg.TableSchema(columns),
        "dagster/row_count": count_rows(db, table),
    }


def rows_table(rows: pd.DataFrame) -> dg.TableMetadataValue:
    """A data frame as a table in the UI. Its cells are shown as text, never as Markdown."""
    cells = rows.astype(object).where(rows.notna(), "").astype(str).to_dict("records")
    schema = dg.TableSchema([dg.TableColumn(name) for name in rows.columns])
    return dg.MetadataValue.table([dg.TableRecord(record) for record in cells], schema)


def change_rows(changes: pd.DataFrame) -> pd.DataFrame:
    """What a user needs of `changed_marks`: the day, its file and snapshot, and the RMSE."""
    return pd.DataFrame(
        {
            "change": changes["change"],
            "ticker": changes["ticker"],
            "day": changes["trade_date"],
            "file": changes["source"].combine_first(changes["source_before"]),
            "snapshot_id": changes["snapshot_id"].combine_first(changes["snapshot_id_before"]),
            "rmse_bp": changes["rmse_bp"].round(1),
            "rmse_bp_before": changes["rmse_bp_before"].astype(float).round(1),
        }
    )


def changes_table(changes: pd.DataFrame) -> dg.TableMetadataValue:
    """The newest of the changes, with those to stored marks ahead of new ones."""
    rows = change_rows(changes)[::-1]
    return rows_table(rows.sort_values("change", key=lambda c: c == "new", kind="stable")[:_ROWS])


def summary(problems: Sequence[str]) -> str:
    """The last few problems, on one line."""
    more = f" | and {len(problems) - 3} more" if len(problems) > 3 else ""
    return " | ".join(problems[-3:]) + more


def _check_result(
    name: str, problems: Sequence[str], figures: Mapping[str, float] | None = None
) -> dg.AssetCheckResult:
    """A check that warns, and lists the problems, where there are any."""
    metadata: dict[str, Any] = {"problem_count": len(problems), **(figures or {})}
    if problems:
        metadata["problems"] = dg.MetadataValue.json(list(problems[-_LISTED:]))
    return dg.AssetCheckResult(
        check_name=name,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN,
        description=summary(problems) or None,
        metadata=metadata,
    )


class Checks:
    """An asset's checks. Each is one function: its name is the check's, its docstring says what
    must hold, and it returns the problems that it finds. A problem warns, and stops nothing."""

    def __init__(self, asset: str, *checks: Callable[..., Finding | list[str]]) -> None:
        self._checks = checks
        self.specs = [
            dg.AssetCheckSpec(check.__name__, asset=asset, description=getdoc(check))
            for check in checks
        ]

    def results(self, *evidence: Any) -> list[dg.AssetCheckResult]:
        """Call every check with the same arguments."""
        results = []
        for check in self._checks:
            found = check(*evidence)
            found = found if isinstance(found, Finding) else Finding(found)
            results.append(_check_result(check.__name__, found.problems, found.figures))
        return results


def failure(problems: Sequence[str]) -> dg.Failure:
    listed = {"problems": dg.MetadataValue.json(list(problems[-_LISTED:]))}
    return dg.Failure(summary(problems), listed, allow_retries=False)
