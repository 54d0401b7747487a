"""The checks on what comes in. A function's name is its check's, and so is its docstring."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from vol_assets.ingest.capture import RECENT, Capture
from vol_assets.ingest.inputs import STAND_IN, Update
from vol_assets.ingest.load import Load
from vol_assets.ingest.rates import RateUpdate
from vol_assets.market.rates import MAX_AGE_DAYS
from vol_assets.sources.files import printable
from vol_assets.store.flaws import Flaw, contradicted_spots, flaws, refused_ids


@dataclass(frozen=True)
class Intake:
    """What came of a run's capture and load."""

    capture: Capture
    load: Load
    flaws: list[Flaw]
    notes: list[str]
    is_usable: bool  # the source holds at least one chain that is not refused

    @classmethod
    def review(cls, db: DuckDBPyConnection, capture: Capture, load: Load) -> "Intake":
        # A refused chain is no longer a problem once the source has moved on from it.
        held = capture.snapshot_ids
        found = [f for f in flaws(db, RECENT) if f.kind != "refused" or f.snapshot_id in held]
        spots = [
            f"{ticker} on {day} ({printable(source)}) states a spot of {stated:g}, but its quotes "
            f"imply {implied:.6g}, which serves instead"
            for ticker, day, source, stated, implied in contradicted_spots(db, load.snapshot_ids)
            if implied
        ]
        return cls(capture, load, found, capture.notes + spots, bool(held - refused_ids(db)))

    @property
    def unread(self) -> list[str]:
        return [*map(printable, self.load.damaged), *self.capture.unread]

    @property
    def causes(self) -> list[str]:
        """Why nothing in the source is usable."""
        refused = [_told(flaw) for flaw in self.flaws if flaw.kind == "refused"]
        causes = self.capture.long_unread + self.unread + refused
        return causes or ["The source holds no option chain"]


def source_read(intake: Intake) -> list[str]:
    """Every file, or every ticker, could be read."""
    return intake.unread


def chain_quality(intake: Intake) -> list[str]:
    """No chain is refused, no day's best is partial, and none repeats an earlier day's prices."""
    new = intake.load.snapshot_ids
    return [_told(flaw) for flaw in intake.flaws if flaw.is_recent or flaw.snapshot_id in new]


def closes_fetched(update: Update) -> list[str]:
    """The vendor gave each ticker's closes."""
    return [f"{error}. The chain's own spot serves until they arrive" for error in update.errors]


def rate_is_current(update: RateUpdate) -> list[str]:
    """Every day has the rate that was published by its evening. Failing that, Yahoo's ^IRX or a
    rate up to ten days old serves, and past that the day's fit waits."""
    problems = []
    for day in update.short():
        rate, tickers = update.rates.on(day.trade_date), day.tickers
        more = f" and {len(tickers) - 3} more" if len(tickers) > 3 else ""
        subject = f"{', '.join(tickers[:3])}{more} on {day.trade_date}"
        is_recent = day.trade_date >= update.days[-1].trade_date - RECENT
        if rate is None and not day.is_done:
            problems.append(
                f"{subject} is stored, and its fit waits for a rate from the {MAX_AGE_DAYS} days "
                "before"
            )
        elif not is_recent and day.is_done:
            continue
        elif rate is None:
            problems.append(f"{subject} keeps a mark whose rate was deleted: add one to VOL_RATES")
        elif update.rates.published[rate.rate_date].source == STAND_IN:
            problems.append(
                f"{subject} takes Yahoo's {STAND_IN} of {rate.rate_date}, and is fitted again when "
                "FRED's rates arrive"
            )
        else:
            problems.append(
                f"{subject} takes the stale rate of {rate.rate_date}, and is fitted again when "
                "VOL_RATES gives the one that was due"
            )
    return problems + update.errors


def _told(flaw: Flaw) -> str:
    subject = f"{flaw.ticker} on {flaw.trade_date} ({flaw.source}, snapshot {flaw.snapshot_id})"
    sentences = {
        "refused": f"{flaw.detail} (snapshot {flaw.snapshot_id} is kept, and gives no mark)",
        "partial": f"{subject} is partial: {flaw.detail}. Its mark is flagged is_partial until "
        "the whole chain arrives, or you withdraw the snapshot",
        "repeat": f"{subject} repeats the prices of {flaw.detail}, so it is that day's chain and "
        "gives no mark. Supply the day's own quotes. If these are, withdraw the earlier "
        "snapshot and restore this one",
    }
    return printable(sentences[flaw.kind])
