"""What the settings of every study have in common."""

from pydantic import BaseModel, ConfigDict, Field


class StudySpec(BaseModel):
    """A study's settings. The docstring under a field describes it in Dagster's Launchpad."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    seed: int = Field(default=0, ge=0)
    """Seed of all the study's random numbers."""
