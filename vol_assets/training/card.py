"""The model card, written beside the weights at export."""

from vol_assets.pricing.params import PHI
from vol_assets.surrogate.domain import Z_HIGH, Z_LOW, DisplacedDomain
from vol_assets.surrogate.features import FEATURES, N_COEFFICIENTS
from vol_assets.training.checkpoint import Checkpoint
from vol_assets.training.measure import ROUNDING, Errors, Report, Worst

CARD_FILE = "MODEL_CARD.md"
_SYMBOLS = ("κ", "θ", "ξ", "ρ", "v0", "T", "φ")


def _place(worst: Worst) -> str:
    draw = ", ".join(f"{name} {x:.3g}" for name, x in zip(_SYMBOLS, worst.draw, strict=False))
    return f"{draw}, k {worst.log_moneyness:.3g}"


def _error_row(name: str, errors: Errors) -> str:
    mean, p99, worst = errors
    return f"| {name} | {mean:.3f} | {p99:.2f} | {worst.value:.1f} | {_place(worst)} |"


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
    spec, sample = checkpoint.spec, checkpoint.sample
    size = sum(p.numel() for p in checkpoint.network.parameters())
    ranges = " | ".join(f"{low:.3g} to {high:.3g}" for low, high in sample.domain.bounds.T)
    arbitrage = "\n".join(_arbitrage_row(*found) for found in report.arbitrage.items())
    domain = sample.domain
    on_domain, on_arbitrage = _on_phi(domain) if isinstance(domain, DisplacedDomain) else ("", "")
    return f"""# Model card: {checkpoint.fingerprint}

The asset `weights_json` writes this page when it promotes a checkpoint.

A SiLU network of {spec.depth} × {spec.width} units and {size:,} weights. It maps \
{FEATURES[sample.model]} features of one
expiry to {N_COEFFICIENTS} Chebyshev coefficients of its {sample.model.title()} smile. \
It was trained on {sample.draws:,} smiles
from the exact pricer (seed {sample.seed}) for {len(checkpoint.history)} epochs \
(seed {spec.seed}, penalty weight {spec.penalty_weight:g}).
It has seen no market data.

## Domain

| {" | ".join(_SYMBOLS[:PHI])}, years |
|---|---|---|---|---|---|
| {ranges} |

There is no Feller filter. The log-moneyness k runs from {Z_LOW:g}·√w to {Z_HIGH:g}·√w, where w is \
the expected total
variance. Outside these ranges the exact pricer answers instead.
{on_domain}
## Error

Against the exact pricer, in bp of implied vol, on {report.draws:,} fresh draws for each row. \
Draws are
log-uniform, and uniform in ρ. The first two rows take 25 strikes at Black deltas from 1% to 99%,
each moved to the end of the strike range if past it. The last takes 65 strikes across that range,
where many prices are far too small to trade.

| draws | mean | p99 | max | where the max lies |
|---|---|---|---|---|
{_error_row("over the domain", report.domain)}
{_error_row("crowded to its faces and corners", report.edges)}
{_error_row("over the domain, whole strike range", report.wings)}

## Arbitrage

The worst violation, as a price over the forward, along every edge of the domain and on
{report.surfaces:,} surfaces crowded towards them. Each has 46 maturities, and 201 strikes from
end to end of every smile's range. A random search then climbs from the worst of them, and its peaks
are measured on a grid eight times finer each way. Call spreads and calendars are measured against
running extrema, and butterflies as the height above the convex hull, so a finer grid can't shrink
them. "None" is under {ROUNDING:g}.
{on_arbitrage}
| kind | worst | where it lies |
|---|---|---|
{arbitrage}
"""
