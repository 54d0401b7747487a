"""The quotes of a fit: checked, weighted and grouped by expiry."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vol_assets.arrays import Floats, Ints, column_arrays, median
from vol_assets.compiled import kernel
from vol_assets.errors import Refusal
from vol_assets.pricing.black import black_vega
from vol_assets.pricing.inputs import (
    as_floats,
    finite,
    log_moneyness_array,
    non_negative,
    one_of,
    positive,
)
from vol_assets.pricing.params import N_PARAMS
from vol_assets.pricing.smiles import group_smiles

if TYPE_CHECKING:
    from vol_assets.market.surface import Surface

Weighting = Literal["equal", "spread", "vega"]

MIN_QUOTES, MAX_QUOTES = N_PARAMS, 1_000_000
NOISE_FLOOR = 1e-4  # in judging what quotes identify, none counts as better than 1 bp
_MAX_VOL, _MAX_MATURITY = 5.0, 50.0
_NARROWEST_SPREAD = 0.25  # of the median, so that no quote weighs more than 16 ordinary ones
_MAX_EXPIRIES, _POOLED_KNOTS, _QUOTES_PER_POOLED_KNOT = 100, 32, 8


class Quotes(NamedTuple):
    """Laid out as `Smiles`. The weights sum to 1."""

    maturities: Floats
    starts: Ints
    k: Floats
    vol: Floats
    weight: Floats
    floor: float = 0.0  # the squared error that `condense` left out

    @property
    def maturity(self) -> Floats:
        """Of each quote."""
        return self.maturities.repeat(self.sizes)

    @property
    def sizes(self) -> Ints:
        """The number of quotes of each smile."""
        return self.starts[1:] - self.starts[:-1]


class Market(NamedTuple):
    """The quotes, and in their order whichever of bid_vol, ask_vol and expiry are known."""

    quotes: Quotes
    columns: dict[str, NDArray[Any]]
    given_weight: Floats  # the caller's, by which the RMSE is reported; a prior changes the quotes'

    def same_as(self, other: "Market") -> bool:
        ours, theirs = (m.quotes._replace(weight=m.given_weight) for m in (self, other))
        return all(np.array_equal(getattr(ours, f), getattr(theirs, f)) for f in Quotes._fields)


def read_market(
    log_moneyness: "ArrayLike | Surface",
    maturity: ArrayLike | None = None,
    implied_vol: ArrayLike | None = None,
    weights: ArrayLike | Weighting | None = None,
    bid_vol: ArrayLike | None = None,
    ask_vol: ArrayLike | None = None,
) -> Market:
    """Refuse bad input by name. Quotes of zero weight are left out, whatever they hold."""
    given = _columns(log_moneyness, maturity, implied_vol, bid_vol, ask_vol)
    weighting = "equal" if weights is None else weights if isinstance(weights, str) else None
    if weighting is None:
        given["weights"] = non_negative("weights", weights)  # type: ignore[arg-type]
    shape = given["implied_vol"].shape
    for name, values in given.items():
        if values.shape != shape and not (name == "maturity" and values.ndim == 0):
            raise ValueError(
                f"mismatched lengths: {name} has the shape {values.shape}, implied_vol {shape}"
            )
    if weighting is None and not (used := given["weights"] > 0).all():
        # Checked before any is left out, so that a refusal gives the caller's position.
        finite("log_moneyness", np.where(used, given["log_moneyness"], 0.0))
        for name in ("maturity", "implied_vol"):
            positive(name, np.where(used, given[name], 1.0))
        given = {name: np.broadcast_to(values, shape)[used] for name, values in given.items()}
    vol = positive("implied_vol", given.pop("implied_vol"))
    if not MIN_QUOTES <= vol.size <= MAX_QUOTES:
        raise Refusal(
            f"too {'few' if vol.size < MIN_QUOTES else 'many'} quotes: a fit takes {MIN_QUOTES} "
            f"to {MAX_QUOTES:,} with a weight above 0, got {vol.size}"
        )
    k = given.pop("log_moneyness")  # a surface's is surely in logs, even of far calls alone
    smiles = group_smiles(k if "expiry" in given else log_moneyness_array(k), given.pop("maturity"))
    _check_units(smiles.maturities, vol)
    columns = {name: values.take(smiles.order) for name, values in given.items()}
    quotes = Quotes(*smiles[:3], vol.take(smiles.order), np.full(vol.size, 1 / vol.size))
    if weighting != "equal":
        weight = columns.pop("weights") if weighting is None else _weigh(weighting, quotes, columns)
        weight = np.maximum(weight / weight.max(), 1e-100)
        quotes = quotes._replace(weight=weight / weight.sum())
    return Market(quotes, columns, quotes.weight)


def _columns(
    first: Any, maturity: Any, implied_vol: Any, bid_vol: Any, ask_vol: Any
) -> dict[str, NDArray[Any]]:
    arrays = {"log_moneyness": first, "maturity": maturity, "implied_vol": implied_vol}
    spread = {"bid_vol": bid_vol, "ask_vol": ask_vol}
    table = None
    if hasattr(first, "columns_of"):  # a surface, whose module is slow to import
        table = first.columns_of("quotes")
    elif isinstance(first, dict):  # the columns of its quotes
        table = first
    elif "implied_vol" in getattr(frame := getattr(first, "quotes", first), "columns", ()):
        table = column_arrays(frame)
    if table is not None:
        if any(other is not None for other in (maturity, implied_vol, bid_vol, ask_vol)):
            raise ValueError("a surface brings its own quotes: give the other arguments by name")
        if missing := {*arrays, *spread, "expiry"} - set(table):
            raise ValueError(f"the quotes lack the column {min(missing)} of a surface's")
        return {name: np.asarray(table[name]) for name in (*arrays, *spread, "expiry")}
    if maturity is None or implied_vol is None:
        raise ValueError(
            "give a Surface, or the three arrays log_moneyness, maturity and implied_vol; "
            f"got a {type(first).__name__} without them"
        )
    if (bid_vol is None) != (ask_vol is None):
        raise ValueError("give both bid_vol and ask_vol, or neither")
    given = arrays if bid_vol is None else arrays | spread
    columns = {name: as_floats(name, values) for name, values in given.items()}
    if bid_vol is not None:
        bid, ask = columns["bid_vol"], columns["ask_vol"]
        if bid.shape == ask.shape and 2 * np.count_nonzero(bid > ask) > bid.size:
            raise ValueError("bid_vol is above ask_vol on most quotes: are they swapped?")
    return columns


def _check_units(maturities: Floats, vol: Floats) -> None:
    if 2 * np.count_nonzero(vol > _MAX_VOL) > vol.size:
        raise Refusal(
            f"implied_vol looks like percent (median {np.median(vol):.4g}): give 20% as 0.2"
        )
    if maturities[-1] > _MAX_MATURITY:
        raise Refusal(f"maturity reaches {maturities[-1]:.4g}: give it in years, not days")


def _weigh(weighting: str, quotes: Quotes, columns: dict[str, Floats]) -> Floats:
    if weighting == "vega":
        return black_vega(1.0, np.exp(quotes.k), quotes.maturity, quotes.vol) + 1e-300
    one_of("weights", weighting, get_args(Weighting))
    if "bid_vol" not in columns:
        raise ValueError('weights="spread" needs a Surface, or bid_vol and ask_vol')
    return np.maximum(spreads(columns), 1e-9) ** -2.0


def spreads(columns: dict[str, Floats]) -> Floats:
    """Each quote's spread in vol, as a measure of its precision. All 0 if none is known."""
    spread = columns["ask_vol"] - columns["bid_vol"]
    known = spread[np.isfinite(spread) & (spread > 1e-8)]
    if not len(known):
        return np.zeros(len(spread))
    # A locked or crossed quote gets the median spread, and a one-sided quote the widest.
    usual = median(known)
    spread = np.where(np.isfinite(spread), np.where(spread > 1e-8, spread, usual), known.max())
    return np.maximum(spread, _NARROWEST_SPREAD * usual)


@kernel
def atm_vols(quotes: Quotes) -> Floats:
    """Of each smile, the vol of the quote nearest to the forward."""
    vols, nearest = np.empty(len(quotes.maturities)), 0
    for j in range(len(vols)):
        for i in range(quotes.starts[j], quotes.starts[j + 1]):
            if i == quotes.starts[j] or abs(quotes.k[i]) < abs(quotes.k[nearest]):
                nearest = i
        vols[j] = quotes.vol[nearest]
    return vols


def knot_smiles(quotes: Quotes) -> Ints:
    """The smiles at which φ may bend: all of them, unless the maturities are scattered.

    There a step for each smile would only fit noise, so the knots lie evenly among the quotes.
    """
    n_smiles, n_quotes = len(quotes.maturities), len(quotes.k)
    if n_smiles <= min(_MAX_EXPIRIES, n_quotes // 2):
        return np.arange(n_smiles)
    knots = min(max(n_quotes // _QUOTES_PER_POOLED_KNOT, 1), _POOLED_KNOTS)
    return np.unique(np.searchsorted(quotes.starts[1:], np.linspace(0, n_quotes, knots + 1)[1:]))
