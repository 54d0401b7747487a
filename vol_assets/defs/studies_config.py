"""Run configuration of the studies, and the choice of the mark that a study starts from."""

from functools import partial
from typing import NamedTuple, Self

import dagster as dg
import pandas as pd
from duckdb import DuckDBPyConnection
from pydantic import Field, model_validator

from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.fair.surface import FairSurface
from vol_assets.market.calendar import as_date
from vol_assets.market.symbols import bare_ticker
from vol_assets.market.terms import DEMO_TICKER
from vol_assets.pricing.params import HestonParams, as_params
from vol_assets.store.fair import read_fair_surface
from vol_assets.store.marks import mark_name, marked_tickers, read_implied_vols, read_marks
from vol_assets.studies.architectures.spec import ArchitectureSpec
from vol_assets.studies.benchmark.study import BenchmarkSpec
from vol_assets.studies.hedge_backtest.stored import LAST_MARKS
from vol_assets.studies.hedge_backtest.study import BacktestSpec
from vol_assets.studies.hedging.study import HedgingSpec
from vol_assets.studies.local_vol.study import LocalVolSpec
from vol_assets.studies.regimes.study import RegimeSpec

_failure = partial(dg.Failure, allow_retries=False)


class ParamsConfig(dg.Config):
    kappa: float = Field(description="Speed of mean reversion, per year.")
    theta: float = Field(description="Long-run variance: 0.04 for a vol of 20%.")
    xi: float = Field(description="Vol of variance.")
    rho: float = Field(description="Correlation of the spot with its variance.")
    v0: float = Field(description="Today's variance: 0.04 for a vol of 20%.")


class Subject(NamedTuple):
    label: str
    params: HestonParams
    quotes: pd.DataFrame | None = None  # those that the mark was fitted to
    fair: FairSurface | None = None  # of the same day


class SubjectConfig(dg.Config):
    ticker: str | None = Field(
        default=None,
        description="Whose mark to study. If unset, the first of VOL_TICKERS that has one, or "
        "else the book's or the most liquid, a real one before DEMO.",
    )
    trade_date: str | None = Field(
        default=None, description="The mark's day, as YYYY-MM-DD. If unset, the ticker's latest."
    )
    params: ParamsConfig | None = Field(
        default=None, description="Heston parameters to study, in place of a stored mark."
    )

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self.params and (self.ticker or self.trade_date):
            raise ValueError("give either params, or a ticker and trade_date, not both")
        return self

    def subject(self, database: DatabaseResource) -> Subject:
        if self.params:
            return Subject("given parameters", HestonParams(**self.params.model_dump()))
        with database.read() as db:
            mark = self._mark(db, database.settings)
            quotes = read_implied_vols(db, mark.ticker, mark.trade_date)
            fair = read_fair_surface(db, mark.ticker, mark.trade_date)
        return Subject(f"{mark_name(mark)} on {mark.trade_date}", as_params(mark), quotes, fair)

    def _mark(self, db: DuckDBPyConnection, settings: SettingsResource) -> pd.Series:
        ticker = marked_ticker(db, self.ticker, settings)
        marks = read_marks(db, ticker)
        days = marks["trade_date"].tolist()
        day = as_date(self.trade_date) if self.trade_date else days[-1]
        if day not in days:
            nearest = min(days, key=lambda stored_day: abs(stored_day - day))
            raise _failure(f"{ticker} has no mark on {day}. Its nearest is on {nearest}.")
        return marks.iloc[days.index(day)]


def marked_ticker(db: DuckDBPyConnection, ticker: str | None, settings: SettingsResource) -> str:
    """The ticker that a study asks for, or else the default. Fails where it has no mark."""
    if not (stored := marked_tickers(db)):
        raise _failure(
            "No mark is stored yet. Run `dagster asset materialize -m vol_assets.definitions "
            "--select group:daily` first, with VOL_SOURCE=demo for a synthetic market."
        )
    configured = [name for name in map(bare_ticker, settings.values.tickers) if name in stored]
    default = min(configured + stored, key=lambda name: name == DEMO_TICKER)
    ticker = bare_ticker(ticker) if ticker else default
    if ticker not in stored:
        listed = ", ".join(stored[:20]) + f" and {len(stored) - 20:,} more" * (len(stored) > 20)
        raise _failure(f"{ticker} has no mark. These tickers have: {listed}.")
    return ticker


class HedgingConfig(SubjectConfig, HedgingSpec):
    """The model to simulate, and the call to hedge."""


class BacktestConfig(dg.Config, BacktestSpec):
    ticker: str | None = Field(
        default=None, description="Whose days to hedge. If unset, chosen as for hedging_study."
    )
    last: int = Field(default=LAST_MARKS, ge=2, description="How many of the latest marks to use.")


class LocalVolConfig(SubjectConfig, LocalVolSpec):
    """The model whose local vol is derived, and the size of the checks on it."""


class RegimeConfig(dg.Config, RegimeSpec):
    """The synthetic market."""


class ArchitectureConfig(dg.Config, ArchitectureSpec):
    """The data and the budget that every network gets."""


class BenchmarkConfig(dg.Config, BenchmarkSpec):
    """The known parameters to recover, and the sizes to time."""
