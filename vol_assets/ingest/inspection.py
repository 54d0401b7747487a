"""What one chain shows by itself, as it is loaded. Any worker can do this."""

import math
from dataclasses import replace

import numpy as np

from vol_assets.ingest.repeats import price_sample
from vol_assets.market.chain import Chain
from vol_assets.market.cleaning import describe
from vol_assets.market.inspection import Inspection, inspect_chain
from vol_assets.runner import BAD_DATA, reason
from vol_assets.store.archive import ArchivedChain
from vol_assets.store.snapshots import Facts, NewSnapshot, SnapshotRecord

MIN_COVERAGE = 0.6  # the share of its listed expiries that a chain needs to give a mark

_STATED = ("ticker", "trade_date", "source", "quote_time", "is_close", "coverage")


def refusal(chain: Chain) -> str | None:
    """Why a chain can give no mark, where that shows before it is cleaned."""
    return _inspect(chain).refusal


def inspect_archived(archived: ArchivedChain) -> NewSnapshot:
    chain, found = archived.chain, _inspect(archived.chain)
    record = SnapshotRecord(
        snapshot_id=archived.snapshot_id,
        captured_at=archived.captured_at,
        n_quotes=len(chain.quotes),
        n_live=_is_live(chain).sum(),
        stated_spot=_price(chain.spot),
        implied_spot=_price(found.implied_spot),
        **{name: getattr(chain, name) for name in _STATED},
    )
    facts = _facts(archived.snapshot_id, chain, found)
    return NewSnapshot(record, facts, archived.table, found.refusal)


def inspect_stored(stored: tuple[str, Chain]) -> Facts:
    """For a snapshot that an earlier release took in. What would now be refused counts as thin."""
    snapshot_id, chain = stored
    found = _inspect(chain)
    facts = _facts(snapshot_id, chain, found)
    return facts.model_copy(update={"thin_because": found.refusal or found.thin})


def _inspect(chain: Chain) -> Inspection:
    try:
        found = inspect_chain(chain)
    except BAD_DATA as error:
        return Inspection(refusal=reason(error, chain.source))
    if found.refusal is None and chain.coverage < MIN_COVERAGE:
        why = (
            f"{describe(chain)}: only {chain.coverage:.0%} of its expiries arrived, "
            f"and a mark takes {MIN_COVERAGE:.0%}"
        )
        return replace(found, refusal=why)
    return found


def _facts(snapshot_id: str, chain: Chain, found: Inspection) -> Facts:
    live, is_call = _is_live(chain), chain.quotes["is_call"].to_numpy()
    today = np.datetime64(chain.trade_date)
    expiries = chain.quotes["expiry"].to_numpy("datetime64[D]")
    live &= ~np.isnat(expiries)
    last = min(expiries[live & side].max(initial=today) for side in (is_call, ~is_call))
    return Facts(
        snapshot_id=snapshot_id,
        thin_because=found.thin,
        spot_is_contradicted=found.spot_is_contradicted,
        reach_days=int((last - today).astype(int)),
        price_sample=price_sample(chain),
    )


def _is_live(chain: Chain) -> np.ndarray:
    return (chain.quotes["bid"].to_numpy() > 0) & (chain.quotes["ask"].to_numpy() > 0)


def _price(value: float | None) -> float | None:
    return value if value is not None and 0 < value < math.inf else None
