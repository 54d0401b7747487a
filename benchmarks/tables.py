"""Printing results as the Markdown tables of docs/performance.md."""

import numpy as np
import pandas as pd


def show(title: str, table: pd.DataFrame) -> None:
    """The index is the first column. Numbers get three digits."""
    rows = [[table.index.name or "task", *table.columns]]
    rows += [[*map(_cell, row)] for row in table.itertuples()]
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    print(f"\n## {title}\n", head, "|---" * len(rows[0]) + "|", *body, sep="\n", flush=True)


def show_ratios(title: str, rows: dict[str, pd.Series]) -> None:
    """Each row has a figure for `now`, and may have one for `release`."""
    table = pd.DataFrame(rows).T.reindex(columns=["now", "release"])
    show(title, table.assign(ratio=table["now"] / table["release"]))


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
