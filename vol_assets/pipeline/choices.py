"""Cleaning and fit settings in layers: a run's own over a day's, or over the standing ones."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from vol_assets.calibration.settings import FitSettings
from vol_assets.errors import Refusal
from vol_assets.market.surface import CleaningConfig
from vol_assets.market.symbols import bare_ticker

_OBJECT = TypeAdapter(dict[str, Any])
_BY_TICKER = TypeAdapter(dict[str, dict[str, Any]])


class DaySettings(NamedTuple):
    """As JSON."""

    cleaning: str = "{}"
    fit: str = "{}"


@dataclass(frozen=True)
class Choice:
    """The settings that a run gives to the days that it makes. Unsound ones are refused at once."""

    standing: DaySettings = DaySettings()  # noqa: RUF009 (a tuple)
    cleaning: Mapping[str, Any] = field(default_factory=dict)  # the run's own
    fit: Mapping[str, Any] = field(default_factory=dict)
    keeps_stored: bool = True  # a day's stored settings take the place of the standing ones

    def __post_init__(self) -> None:
        with _naming("VOL_CLEANING"):
            CleaningConfig.model_validate_json(self.standing.cleaning)
        with _naming("VOL_FIT"):
            standing = _OBJECT.validate_json(self.standing.fit)
            for ticker in ("", *_by_ticker(standing)):
                FitSettings(**_for_ticker(standing, ticker))
        with _naming("The fit configuration"):
            named = {"", *_by_ticker(standing), *_by_ticker(self.fit)}
        for ticker in named:
            self.for_day(ticker)

    def for_day(self, ticker: str, stored: DaySettings | None = None) -> DaySettings:
        below = stored if stored and self.keeps_stored else self.standing
        with _naming("The cleaning configuration"):
            cleaning = CleaningConfig(**_OBJECT.validate_json(below.cleaning) | dict(self.cleaning))
        with _naming("The fit configuration"):
            # A stored day that does not name the prior was fitted without it.
            fit: dict[str, Any] = {"prior": below is self.standing}
            fit |= _for_ticker(_OBJECT.validate_json(below.fit), ticker)
            fit_settings = FitSettings(**fit | _for_ticker(self.fit, ticker))
        return DaySettings(cleaning.model_dump_json(), fit_settings.model_dump_json())


def _by_ticker(layer: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    given = _BY_TICKER.validate_python(layer.get("by_ticker", {}))
    return {bare_ticker(ticker): settings for ticker, settings in given.items()}


def _for_ticker(layer: Mapping[str, Any], ticker: str) -> dict[str, Any]:
    general = {name: value for name, value in layer.items() if name != "by_ticker"}
    return general | _by_ticker(layer).get(ticker, {})


@contextmanager
def _naming(origin: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = (": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
        raise Refusal(f"{origin} can't be used: {'; '.join(faults)}") from None
