"""The controls of a fit as data, for `VOL_FIT` and run configuration."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from vol_assets.calibration.controls import search_region
from vol_assets.calibration.quotes import Weighting


class FitSettings(BaseModel):
    """The controls of `calibrate`, under the same names: `calibrate(surface, **s.options())`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    fixed: dict[str, float] = Field(
        default={}, description='Parameters held at a value, such as {"kappa": 3.3}.'
    )
    bounds: dict[str, list[float | None]] = Field(
        default={}, description='The lowest and highest value allowed, such as {"xi": [0.1, 3]}.'
    )
    feller: bool = Field(default=False, description="Keep 2·kappa·theta at or above xi².")
    weights: Weighting = Field(
        default="equal", description="How the quotes are weighted: equal, spread or vega."
    )
    prior: bool = Field(
        default=False,
        description="Steady the fit with a weak prior from the day's own quotes, and count errors "
        "against the spread.",
    )
    penalty: float = Field(
        default=0.0,
        ge=0,
        allow_inf_nan=False,
        description="The share of the squared error that a parameter must save to move by a "
        "factor of e from the day before. 0.1 steadies kappa on a single stock.",
    )

    @model_validator(mode="after")
    def _allows_a_fit(self) -> Self:
        search_region("heston", self.fixed, self.bounds, self.feller)
        return self

    def options(self) -> dict[str, Any]:
        """Keyword arguments for `calibrate`."""
        return self.model_dump()
