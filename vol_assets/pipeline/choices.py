"""Cleaning and fit settings, laid over one another: a run's own over the standing ones."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from vol_assets.calibration.settings import FitSettings
from vol_assets.market.surface import CleaningConfig
from vol_assets.market.symbols import bare_ticker

_OBJECT = TypeAdapter(dict[str, Any])
_BY_TICKER = TypeAdapter(dict[str, dict[str, Any]])


def cleaning_config(standing: str, own: Mapping[str, Any]) -> CleaningConfig:
    """`own` settings over the JSON of VOL_CLEANING, or of a stored day."""
    with _naming("VOL_CLEANING"):
        below = CleaningConfig.model_validate_json(standing)
    with _naming("The cleaning configuration"):
        return CleaningConfig(**{**below.model_dump(), **own})


@dataclass(frozen=True)
class FitChoice:
    """Fit settings for every ticker, and others for single ones."""

    default: FitSettings
    by_ticker: Mapping[str, FitSettings]

    @classmethod
    def of(cls, standing: str, own: Mapping[str, Any]) -> Self:
        """`own` settings over the JSON of VOL_FIT, or of a stored day."""
        with _naming("VOL_FIT"):
            below = cls(FitSettings(), {})._under(_OBJECT.validate_json(standing))
        with _naming("The fit configuration"):
            return below._under(own)

    def __call__(self, ticker: str) -> FitSettings:
        return self.by_ticker.get(ticker, self.default)

    def _under(self, layer: Mapping[str, Any]) -> Self:
        general = dict(layer)
        given = _BY_TICKER.validate_python(general.pop("by_ticker", {}))
        single = {bare_ticker(ticker): settings for ticker, settings in given.items()}
        return type(self)(
            FitSettings(**self.default.model_dump() | general),
            {
                ticker: FitSettings(**self(ticker).model_dump() | general | single.get(ticker, {}))
                for ticker in {*self.by_ticker, *single}
            },
        )


@contextmanager
def _naming(origin: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = (": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
        raise ValueError(f"{origin} can't be used: {'; '.join(faults)}") from None
