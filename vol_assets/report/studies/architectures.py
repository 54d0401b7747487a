"""The report of the architecture study."""

from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

from vol_assets.report.page import BLUE, GREEN, ORANGE, Block, Heading, Table, write_page
from vol_assets.report.studies.parts import Panels, titled_table
from vol_assets.studies.architectures.spec import NEGLIGIBLE_ARBITRAGE
from vol_assets.studies.architectures.study import ArchitectureResult
from vol_assets.studies.lattice import LATTICE

_NAMES = {
    "lattice_mlp": "Lattice MLP",
    "grid_transformer": "Grid transformer",
    "smile_network": "Smile network",
}
_COLOURS = dict(zip(_NAMES, (BLUE, ORANGE, GREEN), strict=True))
_ERRORS = {
    "mean_bp": ("Mean", "{:.2f}"),
    "p99_bp": ("99th percentile", "{:.1f}"),
    "max_bp": ("Largest", "{:.1f}"),
    "between_nodes_bp": ("Mean between nodes", "{:.2f}"),
    "rejected_bp": ("Mean where Feller fails", "{:.1f}"),
}
_COSTS = {
    "weights": ("Weights", "{:,}"),
    "training_seconds": ("Training, s", "{:.0f}"),
    "single_us": ("Alone in torch, µs", "{:,.0f}"),
    "batched_us": ("Batched in torch, µs", "{:.1f}"),
    "compiled_us": ("Batched and compiled, µs", "{:.1f}"),
}


def write_architecture_report(result: ArchitectureResult, path: Path | str) -> Path:
    spec, sizes, table = result.spec, result.sizes, result.table
    plain = table.xs(False, level="penalties", drop_level=False)
    means = plain["mean_bp"].droplevel("penalties").sort_values()
    ranking = ", ".join(f"{_NAMES[name]} {error:.2f} bp" for name, error in means.items())
    blocks: list[Block] = [
        f"Mean error on held-out surfaces: {ranking}.",
        f"Of {spec.draws:,} Latin-hypercube draws of the parameters, the Feller filter leaves "
        f"{sizes['training']:,} surfaces to train on and {sizes['held_out']:,} to hold out, on "
        f"a lattice of 8 strikes by 6 maturities. Every network gets the same {spec.steps:,} "
        f"batches of {spec.batch_size}, loss, SOAP optimiser and seed ({spec.seed}).",
        Heading("Error, in bp of implied vol"),
        _table(table, _ERRORS),
        "Between nodes, the lattice networks are interpolated by cubic splines, and the smile "
        "network is read directly. No network is trained on labels where Feller's condition fails.",
        _curves(result.curves),
        _node_errors(result),
        Heading("Size and time"),
        f"CPU time on one core, for one surface. The exact pricer takes {result.exact_us:.0f} µs.",
        _table(plain, _COSTS, penalties=False),
        Heading("Arbitrage"),
        f"The share of surfaces with a violation over {NEGLIGIBLE_ARBITRAGE:g} of the forward on "
        "the lattice, and the worst of each kind, as a price over the forward. The penalties, "
        f"with a weight of {spec.penalty_weight:g}, act on each batch and on unlabelled draws "
        "from the whole box.",
        _table(table, _arbitrage_columns("held_out", "Held out")),
        _table(table, _arbitrage_columns("rejected", "Where Feller fails")),
    ]
    return write_page(path, "Three network architectures", blocks)


def _arbitrage_columns(part: str, label: str) -> dict[str, tuple[str, str]]:
    return {
        f"{part}_arbitrage_share": (f"{label}: surfaces with any", "{:.2%}"),
        f"{part}_call_spread": ("Call spread", "{:.1g}"),
        f"{part}_butterfly": ("Butterfly", "{:.1g}"),
        f"{part}_calendar": ("Calendar", "{:.1g}"),
    }


def _table(
    table: pd.DataFrame, columns: dict[str, tuple[str, str]], *, penalties: bool = True
) -> Table:
    frame = table.rename(index=_NAMES, level=0).rename(index={False: "off", True: "on"}, level=1)
    keys = ("architecture", "penalties") if penalties else ("architecture",)
    return titled_table(frame.reset_index(), {key: (key.title(), "{}") for key in keys} | columns)


def _curves(curves: pd.DataFrame) -> Block:
    panels = Panels(["Held-out mean error in training, dotted with the penalties"], 1)
    for (name, penalties), curve in curves.iterrows():
        dash = "dot" if penalties else "solid"
        panels.line(0, curve.index, curve, _NAMES[name], _COLOURS[name], line_dash=dash)
    panels.axes(0, {"title": "step"}, {"title": "bp", "type": "log", "dtick": 1})
    return panels.figure


def _node_errors(result: ArchitectureResult) -> Block:
    panels = Panels([f"{_NAMES[name]}: mean error, bp" for name in result.node_errors], 3)
    largest = max(errors.max() for errors in result.node_errors.values())
    for panel, errors in enumerate(result.node_errors.values()):
        cells = go.Heatmap(
            x=[f"{strike:.2f}" for strike in LATTICE.strikes],
            y=[f"{maturity:g}" for maturity in LATTICE.maturities],
            z=errors,
            texttemplate="%{z:.2f}",
            zmin=0,
            zmax=largest,
            colorscale="Viridis",
            showscale=False,
            hoverinfo="x+y+z",
        )
        panels.add(panel, cells)
        across = {"title": "strike / forward", "type": "category"}
        panels.axes(panel, across, {"title": "years", "type": "category"})
    return panels.figure
