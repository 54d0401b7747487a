"""What one chain shows by itself, as it is loaded. Any worker can do this."""

import math
from datetime import UTC, date, datetime

import numpy as np

from vol_assets.errors import Refusal
from vol_assets.ingest.repeats import price_sample
from vol_assets.market.chain import Chain
from vol_assets.market.cleaning import check_usable, describe
from vol_assets.market.inspection import Inspection, inspect_chain
from vol_assets.market.tables import Columns
from vol_assets.store.archive import ArchivedChain
from vol_assets.store.snapshots import SnapshotRows

MIN_COVERAGE = 0.6  # the share of its listed expiries that a chain needs to give a mark


def refusal(chain: Chain) -> str | None:
    """Why a chain can give no mark, where that shows before it is cleaned."""
    try:
        check_usable(chain)
    except Refusal as error:
        return str(error)
    return _too_little_arrived(chain)


def _too_little_arrived(chain: Chain) -> str | None:
    if chain.coverage < MIN_COVERAGE:
        return (
            f"{describe(chain)}: only {chain.coverage:.0%} of its expiries arrived, "
            f"and a mark takes {MIN_COVERAGE:.0%}"
        )
    return None


def inspect_archived(archived: ArchivedChain) -> SnapshotRows:
    chain = archived.chain
    try:
        found = inspect_chain(chain)
    except Refusal as error:
        found = Inspection(refusal=str(error))
    quotes = chain.columns
    live = (quotes["bid"] > 0) & (quotes["ask"] > 0)
    stated = "ticker", "trade_date", "source", "is_close", "coverage"
    row = {name: getattr(chain, name) for name in stated} | {
        "snapshot_id": archived.snapshot_id,
        "quote_time": chain.quote_time and _in_utc(chain.quote_time),
        "earnings_time": chain.earnings_time and _in_utc(chain.earnings_time),
        "captured_at": _in_utc(archived.captured_at),
        "n_quotes": len(live),
        "n_live": int(live.sum()),
        "stated_spot": _price(chain.spot),
        "implied_spot": _price(found.implied_spot),
        "refusal": found.refusal or _too_little_arrived(chain),
        "thin_because": found.refusal or found.thin,
        "spot_is_contradicted": bool(found.spot_is_contradicted),
        "reach_days": _reach_days(chain.trade_date, quotes, live),
        "price_sample": price_sample(chain),
    }
    return SnapshotRows.of(row, archived.table)


def _reach_days(day: date, quotes: Columns, live: np.ndarray) -> int:
    """The days to the last expiry up to which there are both live calls and live puts."""
    today, is_call = np.datetime64(day), quotes["is_call"]
    expiries = np.asarray(quotes["expiry"], "datetime64[D]")
    dated = live & ~np.isnat(expiries)
    last = min(expiries[dated & side].max(initial=today) for side in (is_call, ~is_call))
    return int((last - today).astype(int))


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)


def _price(value: float | None) -> float | None:
    return value if value is not None and 0 < value < math.inf else None
