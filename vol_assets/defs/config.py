"""Run configuration for cleaning and for correcting history."""

from datetime import date
from typing import Any, Literal, Self, get_origin

import dagster as dg
from pydantic import Field, ValidationError, create_model, model_validator
from pydantic.fields import FieldInfo

from vol_assets.market.surface import CleaningConfig
from vol_assets.settings import Settings


def _override(field: FieldInfo) -> tuple[Any, Any]:
    """A cleaning setting that may be left unset. Dagster has no optional Literal."""
    kind: Any = str if get_origin(field.annotation) is Literal else field.annotation
    unset = f"If unset, that of VOL_CLEANING, or {field.default}."
    return kind | None, Field(None, description=f"{field.description} {unset}")


_OVERRIDES: dict[str, Any] = {n: _override(f) for n, f in CleaningConfig.model_fields.items()}


class CleaningSettings(create_model("Overrides", __base__=dg.Config, **_OVERRIDES)):  # type: ignore[misc]
    """Which quotes a surface is built from, in this run."""

    def resolve(self) -> CleaningConfig:
        """These settings, over those of VOL_CLEANING, over the defaults."""
        origin = "VOL_CLEANING"
        try:
            standing = CleaningConfig.model_validate_json(Settings.from_env().cleaning)
            origin = "The cleaning configuration"
            return CleaningConfig(**standing.model_dump() | self.model_dump(exclude_none=True))
        except ValidationError as error:
            faults = (": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
            raise ValueError(f"{origin} can't be used: {'; '.join(faults)}") from None


class SurfaceConfig(dg.Config):
    cleaning: CleaningSettings = Field(
        CleaningSettings.model_validate({}),
        description="Cleaning for the surfaces built in this run. Stored days stay as they are.",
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
    def days(self) -> tuple[date, date] | None:
        """The range to recalibrate, both ends included."""
        if self.recalibrate_from is None:
            return None
        end = self.recalibrate_to
        return _day(self.recalibrate_from), date.max if end is None else _day(end)

    @model_validator(mode="after")
    def _range_is_sound(self) -> Self:
        if self.days is None and (self.recalibrate_to or self.recalibrate_tickers):
            raise ValueError("set recalibrate_from to say where the recalibration starts")
        if self.days and self.days[0] > self.days[1]:
            raise ValueError("recalibrate_from is after recalibrate_to")
        if both := set(self.withdraw) & set(self.restore):
            raise ValueError(f"{both.pop()} is in both withdraw and restore")
        return self


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(f"{text!r} is not a date of the form YYYY-MM-DD") from None
