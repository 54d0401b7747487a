"""Term sheets: what each product pays, given the closes that it watches. None knows its pricer.

Levels are in dollars, and rates and vols are decimals. A date stands for that day's close in New
York, or for the close before if the market is shut.
"""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from dateutil.relativedelta import relativedelta
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from vol_assets.arrays import Bools, Floats
from vol_assets.errors import Refusal
from vol_assets.market.calendar import as_date, trading_day_on_or_before, trading_days
from vol_assets.sources.files.dates import moment_readings

TRADING_DAYS = 252  # by which the market turns daily variance into a year's
_PERIODS = {
    "weekly": relativedelta(weeks=1),
    "monthly": relativedelta(months=1),
    "quarterly": relativedelta(months=3),
    "semiannual": relativedelta(months=6),
    "annual": relativedelta(years=1),
}
_STUB = timedelta(5)  # a last period that is no longer than this joins the one before
_LARGEST_VOL = 5.0


def _as_word(text: Any) -> Any:
    """Up-and-Out is up_out."""
    if not isinstance(text, str):
        return text
    return re.sub(r"[-\s]+(and[-\s]+)?", "_", text.strip().lower())


def _as_day(day: Any) -> date:
    """Text may be spelt as in any other file."""
    readings = moment_readings(day) if isinstance(day, str) else []
    if len(readings) > 1:
        raise ValueError(f"{day!r} may be month first or day first: write it as 2024-06-21")
    return as_date(np.datetime64(int(readings[0].clock), "s") if readings else day)


_any_case = BeforeValidator(_as_word)
Day = Annotated[date, BeforeValidator(_as_day)]
Close = Annotated[Day, AfterValidator(trading_day_on_or_before)]
Level = Annotated[float, Field(gt=0)]
Return = Annotated[float, Field(ge=-1, lt=1)]  # of one period, so that 2 cannot stand for 2%
Frequency = Annotated[
    Literal["daily", "weekly", "monthly", "quarterly", "semiannual", "annual"], _any_case
]


class Product(BaseModel):
    """The terms that all kinds share."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str | None = None
    ticker: str | None = None
    quantity: float = 1.0  # counts only in the daily job: a price is for one
    start: Day | None = None  # the day of valuation, if it is not given
    expiry: Close
    fixings: dict[Day, Level] = {}  # past closes

    @model_validator(mode="after")
    def _starts_first(self) -> Self:
        if self.start and self.first_close > self.expiry:
            raise ValueError(f"start, {self.start}, is after expiry, {self.expiry}")
        return self

    @property
    def first_close(self) -> date:
        return trading_day_on_or_before(self.start or self.expiry)

    def begun(self, today: date) -> Self:
        """With a start: `today` if it has none, or the first of its dates if that is earlier."""
        start = self.start or min(today, self.expiry, *(getattr(self, "dates", None) or ()))
        return self.model_copy(update={"start": start})

    def schedule(self) -> list[date]:
        """The closes that decide the payoff, in order, but for those that watch a barrier."""
        return [self.expiry]

    def payoff(self, closes: Floats) -> Floats:
        """What is paid at expiry, for closes shaped (path, date of the schedule)."""
        raise NotImplementedError


class _Option(Product):
    strike: Level
    is_call: bool

    def intrinsic(self, gain: Floats) -> Floats:
        return np.maximum(gain if self.is_call else -gain, 0.0)

    def payoff(self, closes: Floats) -> Floats:
        return self.intrinsic(closes[:, -1] - self.strike)


class _Periodic(Product):
    """Watches the closes in `dates`, or those after `start` at a `frequency`, and the expiry's."""

    frequency: Frequency = "monthly"
    dates: tuple[Close, ...] | None = None

    @model_validator(mode="after")
    def _dates_fit(self) -> Self:
        if self.dates is None:
            return self
        if "frequency" in self.model_fields_set:
            raise ValueError("give dates or a frequency, not both")
        if not self.dates or list(self.dates) != sorted(set(self.dates)):
            raise ValueError("dates must be different trading days, in order")
        if self.dates[-1] > self.expiry or (self.start and self.dates[0] < self.first_close):
            raise ValueError("dates must lie between start and expiry")
        return self

    def schedule(self) -> list[date]:
        if self.dates is not None:
            return list(self.dates)
        if self.frequency == "daily":
            return trading_days(self.first_close, self.expiry)[1:] or [self.expiry]
        days: list[date] = []
        start, period = self.start or self.expiry, _PERIODS[self.frequency]
        while (day := start + (len(days) + 1) * period) < self.expiry - _STUB:
            days.append(trading_day_on_or_before(day))
        return [*days, self.expiry]


class _OnReturns(_Periodic):
    notional: Level = 1.0

    def schedule(self) -> list[date]:
        return sorted({self.first_close, *super().schedule()})


class Knocked(Product):
    """Has a barrier, which is hit when the price is at or beyond it."""

    barrier: Level
    # The day of a hit that the closes don't show. True: before any day that is valued. False:
    # there was none on the days whose closes are unknown.
    hit: StrictBool | Day | None = None

    @property
    def watch(self) -> tuple[float, bool, str] | None:
        """The barrier, whether it is above, and its monitoring, if any day's price can hit it."""
        raise NotImplementedError

    def is_hit_by(self, price: float, is_close: bool) -> bool:
        """Whether this price hits the barrier before expiry."""
        if not self.watch or not (is_close or self.watch[2] == "continuous"):
            return False
        return price >= self.barrier if self.watch[1] else price <= self.barrier


class Vanilla(_Option):
    kind: Literal["vanilla"]
    american: bool = False


class Barrier(_Option, Knocked):
    kind: Literal["barrier"]
    style: Annotated[Literal["up_out", "up_in", "down_out", "down_in"], _any_case]
    monitoring: Annotated[Literal["continuous", "daily"], _any_case] = "continuous"

    @property
    def watch(self) -> tuple[float, bool, str]:
        return self.barrier, self.style.startswith("up"), self.monitoring

    @property
    def knocks_in(self) -> bool:
        return self.style.endswith("in")


class ForwardStart(_Option):
    """An option whose strike is `strike` times the close at `start`."""

    kind: Literal["forward_start"]
    start: Day
    strike: Annotated[float, Field(gt=0, lt=10)] = 1.0

    def schedule(self) -> list[date]:
        return sorted({self.first_close, self.expiry})

    def payoff(self, closes: Floats) -> Floats:
        return self.intrinsic(closes[:, -1] - self.strike * closes[:, 0])


class Asian(_Option, _Periodic):
    kind: Literal["asian"]
    frequency: Frequency = "daily"
    average: Annotated[Literal["arithmetic", "geometric"], _any_case] = "arithmetic"

    def payoff(self, closes: Floats) -> Floats:
        if self.average == "geometric":
            return self.intrinsic(np.exp(np.log(closes).mean(axis=1)) - self.strike)
        return self.intrinsic(closes.mean(axis=1) - self.strike)


class Cliquet(_OnReturns):
    """Pays the sum of the periods' returns. Each, and then the sum, is held within its limits."""

    kind: Literal["cliquet"]
    local_floor: Return | None = None
    local_cap: Return | None = None
    global_floor: float | None = 0.0
    global_cap: float | None = None

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        for floor, cap in (self.local_floor, self.local_cap), (self.global_floor, self.global_cap):
            if floor is not None and cap is not None and floor > cap:
                raise ValueError(f"the floor {floor} is above the cap {cap}")
        return self

    def payoff(self, closes: Floats) -> Floats:
        returns = np.clip(closes[:, 1:] / closes[:, :-1] - 1, self.local_floor, self.local_cap)
        return self.notional * np.clip(returns.sum(axis=1), self.global_floor, self.global_cap)


class Swap(_OnReturns):
    """Pays the realised variance or vol less the strike's. `strike` and `cap` are both vols."""

    kind: Literal["variance_swap", "vol_swap"]
    frequency: Frequency = "daily"
    strike: Annotated[float, Field(ge=0, lt=_LARGEST_VOL)] = 0.0
    cap: Annotated[float, Field(gt=0, lt=_LARGEST_VOL)] | None = None

    def payoff(self, closes: Floats) -> Floats:
        last = self.dates[-1] if self.dates else self.expiry
        years = max(len(trading_days(self.first_close, last)) - 1, 1) / TRADING_DAYS
        vol = np.sqrt((np.log(closes[:, 1:] / closes[:, :-1]) ** 2).sum(axis=1) / years)
        power = 2 if self.kind == "variance_swap" else 1
        return self.notional * (np.clip(vol, 0, self.cap) ** power - self.strike**power)


class Autocall(_Periodic, Knocked):
    """A note that repays its notional on the first date with a close at or above `call_level`.

    It pays `coupon` on each date with a close at or above `coupon_level`, and with `memory` those
    that it had missed. If it runs to expiry and `barrier` was hit, it repays only the last close
    over `strike`, where that is less than 1.
    """

    kind: Literal["autocall"]
    frequency: Frequency = "quarterly"
    notional: Level = 1.0
    call_level: Level | tuple[Level, ...]  # one for all dates, or one for each
    coupon: Annotated[float, Field(ge=0, lt=1)]  # for one period, as a share of the notional
    coupon_level: Level | None = None  # the call level, if it is not given
    memory: bool = True
    strike: Level
    monitoring: Annotated[Literal["expiry", "daily", "continuous"], _any_case] = "expiry"

    @model_validator(mode="after")
    def _a_level_for_each_date(self) -> Self:
        if self.start or self.dates:
            self.levels()
        return self

    @property
    def watch(self) -> tuple[float, bool, str] | None:
        return None if self.monitoring == "expiry" else (self.barrier, False, self.monitoring)

    def schedule(self) -> list[date]:
        return sorted({*super().schedule(), self.expiry})

    def levels(self) -> tuple[Floats, Floats]:
        """The call level and the coupon level of each date. A call always pays the coupon."""
        count, calls = len(self.schedule()), np.atleast_1d(self.call_level)
        if len(calls) not in (1, count):
            raise Refusal(f"has {len(calls)} call levels for {count} dates")
        calls = np.broadcast_to(calls, count)
        return calls, np.minimum(calls, self.coupon_level or np.inf)

    def flows(self, closes: Floats, hit: Bools | bool) -> tuple[Floats, Floats, Bools]:
        """For the first dates' closes: the cash on each, the coupons then owed, and who runs on."""
        calls, coupons = self.levels()
        cash, missed = np.zeros_like(closes), np.zeros(len(closes))
        alive = np.ones(len(closes), dtype=bool)
        for i, close in enumerate(closes.T):
            pays, called = close >= coupons[i], close >= calls[i]
            repaid = called * 1.0
            if i == len(calls) - 1:
                exposed = (hit | (close <= self.barrier)) & ~called
                repaid, called = np.where(exposed, np.minimum(close / self.strike, 1), 1), alive
            cash[:, i] = self.notional * alive * (repaid + pays * self.coupon * (1 + missed))
            missed, alive = np.where(pays, 0, missed + self.memory), alive & ~called
        return cash, missed, alive


_KINDS: TypeAdapter[Product] = TypeAdapter(
    Annotated[
        Vanilla | Barrier | ForwardStart | Asian | Cliquet | Swap | Autocall,
        Field(discriminator="kind"),
    ]
)


def read_sheet(sheet: Mapping[str, Any]) -> Product:
    """The product in a term sheet. A `Refusal` names each term that is wrong."""
    if not isinstance(sheet, Mapping):
        raise Refusal(f"is not a term sheet, which is a dict of terms: {sheet!r}")
    terms = {str(name).strip().lower(): value for name, value in sheet.items()}
    try:
        return _KINDS.validate_python(terms | {"kind": _as_word(str(terms.get("kind")))})
    except ValidationError as error:
        faults = {}
        for fault in error.errors():
            if fault["type"] == "union_tag_invalid":
                kinds = fault["ctx"]["expected_tags"]
                fault["msg"] = f"kind must be one of {kinds}, not {terms.get('kind')!r}"
            term = f"{fault['loc'][1]}: " if len(fault["loc"]) > 1 else ""
            faults[term] = term + fault["msg"].removeprefix("Value error, ")
        raise Refusal(f"has a wrong term sheet ({'; '.join(faults.values())})") from None


def read_closes(closes: Mapping[Any, float]) -> dict[date, float]:
    """Past closes by date. A blank one is unknown."""
    known = {_as_day(day): float(close) for day, close in closes.items() if pd.notna(close)}
    if wrong := [day for day, close in known.items() if not 0 < close < np.inf]:
        raise ValueError(f"the close of {wrong[0]} is {known[wrong[0]]}, which is not a price")
    return known
