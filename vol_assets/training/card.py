"""The model card, written beside the weights at export."""

from pathlib import Path

from vol_assets.surrogate.domain import Z_HIGH, Z_LOW, DisplacedDomain
from vol_assets.surrogate.features import FEATURES, N_COEFFICIENTS
from vol_assets.training.checkpoint import Checkpoint
from vol_assets.training.measure import ROUNDING, Errors, Report, Worst

CARD_FILE = "MODEL_CARD.md"
_TEMPLATE = Path(__file__).with_suffix(".md")
_SYMBOLS = ("κ", "θ", "ξ", "ρ", "v0", "T", "φ")


def _place(worst: Worst) -> str:
    draw = ", ".join(f"{name} {x:.3g}" for name, x in zip(_SYMBOLS, worst.draw, strict=False))
    return f"{draw}, k {worst.log_moneyness:.3g}"


def _error_cells(errors: Errors) -> str:
    mean, p99, worst = errors
    return f"{mean:.3f} | {p99:.2f} | {worst.value:.1f} | {_place(worst)}"


def _arbitrage_row(kind: str, worst: Worst) -> str:
    found = f"{worst.value:.1e} | {_place(worst)}" if worst.value > ROUNDING else "none |"
    return f"| {kind.replace('_', ' ')} | {found} |"


def _on_phi(domain: DisplacedDomain) -> tuple[str, str]:
    """The paragraphs that Heston++ adds, on its domain and on arbitrage."""
    on_domain = f"""
φ runs from 0 to the least of {domain.max_share:.0%} of w, {domain.max_rate:g}·T and \
{domain.max_variance:g}. Draws of v0 and of φ are log-uniform after a
small shift, so that both reach 0.
"""
    on_arbitrage = """
Calendars are measured along T with φ held flat, and along φ at a fixed T. Any φ(T) that never falls
is made of those two moves.
"""
    return on_domain, on_arbitrage


def model_card(checkpoint: Checkpoint, report: Report) -> str:
    sample, domain = checkpoint.sample, checkpoint.sample.domain
    on_domain, on_arbitrage = _on_phi(domain) if isinstance(domain, DisplacedDomain) else ("", "")
    return _TEMPLATE.read_text("utf-8").format(
        checkpoint=checkpoint,
        spec=checkpoint.spec,
        sample=sample,
        report=report,
        size=sum(p.numel() for p in checkpoint.network.parameters()),
        features=FEATURES[sample.model],
        coefficients=N_COEFFICIENTS,
        model=sample.model.title(),
        epochs=len(checkpoint.history),
        ranges=" | ".join(f"{low:.3g} to {high:.3g}" for low, high in domain.bounds.T),
        z_low=Z_LOW,
        z_high=Z_HIGH,
        rounding=ROUNDING,
        errors=[*map(_error_cells, (report.domain, report.edges, report.wings))],
        arbitrage="\n".join(_arbitrage_row(*found) for found in report.arbitrage.items()),
        on_domain=on_domain,
        on_arbitrage=on_arbitrage,
    )
