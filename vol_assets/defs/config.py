"""Run configuration for cleaning, fitting, correcting history and the book."""

from datetime import date, timedelta
from typing import Any, Literal, Self, get_origin

import dagster as dg
from duckdb import DuckDBPyConnection
from pydantic import Field, create_model, model_validator
from pydantic.fields import FieldInfo

from vol_assets.market.surface import CleaningConfig
from vol_assets.market.symbols import bare_ticker
from vol_assets.pipeline.book_versions import is_beyond_history
from vol_assets.pipeline.corrections import Correction

_FIT = (
    "Fit settings in the form of VOL_FIT: fixed, bounds, feller, weights and penalty, and the same "
    "for single tickers under by_ticker."
)


def _override(field: FieldInfo) -> tuple[Any, Any]:
    """A cleaning setting that may be left unset. Dagster has no optional Literal."""
    kind: Any = str if get_origin(field.annotation) is Literal else field.annotation
    return kind | None, Field(None, description=f"{field.description} Default: {field.default}.")


_OVERRIDES: dict[str, Any] = {n: _override(f) for n, f in CleaningConfig.model_fields.items()}


class CleaningSettings(create_model("Overrides", __base__=dg.Config, **_OVERRIDES)):  # type: ignore[misc]
    """Which quotes a surface is built from, in this run."""

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(include=set(_OVERRIDES), exclude_none=True)


class FitConfig(dg.Config):
    fit: dict[str, Any] = Field(
        {}, description=f"{_FIT} They outrank VOL_FIT for the days that this run fits."
    )


class RebuildConfig(CleaningSettings):
    """Each day keeps its own settings, but for those given here."""

    fit: dict[str, Any] = Field({}, description=_FIT)
    standing_settings: bool = Field(
        False, description="Give every day VOL_CLEANING and VOL_FIT in place of its own settings."
    )


class SurfaceConfig(dg.Config):
    cleaning: CleaningSettings = Field(
        CleaningSettings.model_validate({}),
        description="Cleaning for the surfaces built in this run, over that of VOL_CLEANING. "
        "Stored days stay as they are.",
    )
    recalibrate_from: str | None = Field(
        None,
        description="First day, as YYYY-MM-DD, to clean and fit again with today's settings and "
        "model. The new fits are appended and become the marks.",
    )
    recalibrate_to: str | None = Field(
        None, description="Last such day, as YYYY-MM-DD. If unset, the latest stored."
    )
    recalibrate_tickers: list[str] = Field([], description="Tickers to do again. If empty, all.")
    withdraw: list[str] = Field(
        [],
        description="Ids of snapshots to take out of the marks. Nothing is deleted, and the day's "
        "next best snapshot takes over.",
    )
    withdraw_reason: str = Field("", description="Why, for the table withdrawals.")
    restore: list[str] = Field([], description="Ids of withdrawn snapshots to put back.")

    @property
    def correction(self) -> Correction:
        start, end = self.recalibrate_from, self.recalibrate_to
        return Correction(
            withdraw=frozenset(id_.strip() for id_ in self.withdraw),
            withdraw_reason=self.withdraw_reason,
            restore=frozenset(id_.strip() for id_ in self.restore),
            days=None if start is None else (_day(start), date.max if end is None else _day(end)),
            tickers=frozenset(map(bare_ticker, self.recalibrate_tickers)),
        )

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        asked = self.correction
        if asked.days is None and (self.recalibrate_to or asked.tickers):
            raise ValueError("set recalibrate_from to say where the recalibration starts")
        if asked.days and asked.days[0] > asked.days[1]:
            raise ValueError("recalibrate_from is after recalibrate_to")
        if asked.withdraw_reason and not asked.withdraw:
            raise ValueError("withdraw_reason would do nothing: list snapshot ids in withdraw")
        if both := asked.withdraw & asked.restore:
            raise ValueError(f"{min(both)} is in both withdraw and restore")
        return self


class BookConfig(dg.Config):
    positions_from: str | None = Field(
        None,
        description="A day, as YYYY-MM-DD, from which the file's positions replace those that "
        "were stored. Without it, earlier days keep theirs.",
    )

    @property
    def from_date(self) -> date | None:
        return _day(self.positions_from) if self.positions_from else None

    def faults(self, db: DuckDBPyConnection) -> list[str]:
        if self.from_date and is_beyond_history(db, self.from_date):
            return [f"positions_from is {self.from_date}, which is after the next day to be valued"]
        return []

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.from_date and self.from_date > date.today() + timedelta(4):  # past a long weekend
            raise ValueError(f"positions_from is {self.from_date}, which is in the future")
        return self


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(f"{text!r} is not a date of the form YYYY-MM-DD") from None
