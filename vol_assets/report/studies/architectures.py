"""The report of the architecture study."""

from pathlib import Path

from vol_assets.report.page import Block, Heading, Plot, Table, line, write_page
from vol_assets.report.studies.parts import LOG_AXIS
from vol_assets.studies.architectures.spec import NEGLIGIBLE_ARBITRAGE
from vol_assets.studies.architectures.study import ArchitectureResult
from vol_assets.studies.lattice import LATTICE

_NAMES = {
    "lattice_mlp": "Lattice MLP",
    "grid_transformer": "Grid transformer",
    "smile_network": "Smile network",
}
_RUN = {"architecture": ("Architecture", "{}"), "penalties": ("Penalties", "{}")}
_ERRORS = {
    "mean_bp": ("Mean", "{:.2f}"),
    "p99_bp": ("99th percentile", "{:.1f}"),
    "max_bp": ("Largest", "{:.1f}"),
    "between_nodes_bp": ("Mean between nodes", "{:.2f}"),
    "rejected_bp": ("Mean where Feller fails", "{:.1f}"),
}
_COSTS = {
    "architecture": ("Architecture", "{}"),
    "weights": ("Weights", "{:,}"),
    "training_seconds": ("Training, s", "{:.0f}"),
    "single_us": ("Alone in torch, µs", "{:,.0f}"),
    "batched_us": ("Batched in torch, µs", "{:.1f}"),
    "compiled_us": ("Batched and compiled, µs", "{:.1f}"),
}


def findings(result: ArchitectureResult) -> list[str]:
    return [
        f"{_NAMES[name]}: a mean error of {row.mean_bp:.2f} bp on held-out surfaces, "
        f"{row.max_bp:.0f} bp at worst, and {row.batched_us:.1f} µs for a surface in a batch."
        for name, row in result.table.xs(False, level=1).sort_values("mean_bp").iterrows()
    ]


def write_architecture_report(result: ArchitectureResult, path: Path | str) -> Path:
    spec, sizes = result.spec, result.sizes
    table = result.table.rename(index=_NAMES | {False: "off", True: "on"}).reset_index()
    curves = [
        line(curve.index, curve, _NAMES[name], line_dash="dot" if penalties else "solid")
        for (name, penalties), curve in result.curves.iterrows()
    ]
    title = "Held-out mean error in training, dotted with the penalties"
    blocks: list[Block] = [
        *findings(result),
        f"Of {spec.draws:,} Latin-hypercube draws of the parameters, the Feller filter leaves "
        f"{sizes['training']:,} surfaces to train on and {sizes['held_out']:,} to hold out, on "
        f"a lattice of 8 strikes by 6 maturities. Every network gets the same {spec.steps:,} "
        f"batches of {spec.batch_size}, loss, SOAP optimiser and seed ({spec.seed}).",
        Heading("Error, in bp of implied vol"),
        Table(table, _RUN | _ERRORS),
        "Between nodes, the lattice networks are interpolated by cubic splines, and the smile "
        "network is read directly. No network is trained on labels where Feller's condition fails.",
        [Plot(title, curves, {"title": "step"}, {"title": "bp", **LOG_AXIS})],
        _node_errors(result),
        Heading("Size and time"),
        f"CPU time on one core, for one surface. The exact pricer takes {result.exact_us:.0f} µs.",
        Table(table[table["penalties"] == "off"], _COSTS),
        Heading("Arbitrage"),
        f"The share of surfaces with a violation over {NEGLIGIBLE_ARBITRAGE:g} of the forward on "
        "the lattice, and the worst of each kind, as a price over the forward. The penalties, "
        f"with a weight of {spec.penalty_weight:g}, act on each batch and on unlabelled draws "
        "from the whole box.",
    ]
    for part, label in ("held_out", "Held out"), ("rejected", "Where Feller fails"):
        columns = {
            f"{part}_arbitrage_share": (f"{label}: surfaces with any", "{:.2%}"),
            f"{part}_call_spread": ("Call spread", "{:.1g}"),
            f"{part}_butterfly": ("Butterfly", "{:.1g}"),
            f"{part}_calendar": ("Calendar", "{:.1g}"),
        }
        blocks.append(Table(table, _RUN | columns))
    return write_page(path, "Three network architectures", blocks)


def _node_errors(result: ArchitectureResult) -> list[Plot]:
    largest = max(errors.max() for errors in result.node_errors.values())
    nodes = {"x": LATTICE.strikes.round(2), "y": LATTICE.maturities, "hoverinfo": "x+y+z"}
    scale = {"zmin": 0, "zmax": largest, "colorscale": "Viridis", "showscale": False}
    cells = {"type": "heatmap", "texttemplate": "%{z:.2f}", **nodes, **scale}
    axes = [{"title": title, "type": "category"} for title in ("strike / forward", "years")]
    return [
        Plot(f"{_NAMES[name]}: mean error, bp", [cells | {"z": errors}], *axes)
        for name, errors in result.node_errors.items()
    ]
