"""The carry that one chain implies, with the moment from which its times run."""

import json
from dataclasses import dataclass, fields
from datetime import date, datetime
from typing import Self

import numpy as np

from vol_assets.market import terms
from vol_assets.market.calendar import business_days
from vol_assets.pricing.carry import Carry


@dataclass(frozen=True, eq=False, kw_only=True)
class DatedCarry(Carry):
    """A ticker's `Carry`, whose times are years of 365 days from `quote_time`."""

    ticker: str
    trade_date: date
    quote_time: datetime  # UTC; the closing bell for a closing snapshot
    dividend_sources: tuple[str, ...] = ()  # of each dividend: declared, projected or implied

    def maturity(self, root: str, expiry: date) -> float:
        """Years to a listed contract's settlement, quoted or not. Zero or less once expired."""
        days = terms.days_to_settlement(self.ticker, self.trade_date, root, expiry)
        return (days + terms.days_to_close(self.trade_date, self.quote_time)) / terms.DAYS_PER_YEAR

    @property
    def ex_dates(self) -> list[date]:
        """The first trading day on which the share trades without each dividend."""
        left = terms.days_to_close(self.trade_date, self.quote_time)
        days = np.round(self.ex_times * terms.DAYS_PER_YEAR - left) + 1
        dates = np.datetime64(self.trade_date) + days.astype("timedelta64[D]")
        return list(np.busday_offset(dates, 0, "forward", busdaycal=business_days()).tolist())

    def to_json(self) -> str:
        """Text from which `from_json` gives back the same numbers, to the last bit."""
        numbers = {f.name: np.asarray(getattr(self, f.name)).tolist() for f in fields(Carry)}
        moments = {"trade_date": str(self.trade_date), "quote_time": self.quote_time.isoformat()}
        texts = {"ticker": self.ticker, "dividend_sources": self.dividend_sources}
        return json.dumps(numbers | moments | texts)

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        sources = stored.get("dividend_sources") or ["implied"] * len(stored["dividends"])
        stored["dividend_sources"] = tuple(sources)
        stored |= {name: np.array(v, float) for name, v in stored.items() if isinstance(v, list)}
        stored["trade_date"] = date.fromisoformat(stored["trade_date"])
        stored["quote_time"] = datetime.fromisoformat(stored["quote_time"])
        return cls(**stored)
