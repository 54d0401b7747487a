"""What the settings of every study have in common."""

from pydantic import BaseModel, ConfigDict, Field


class StudySpec(BaseModel):
    """A study's settings. Dagster's Launchpad shows the descriptions."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    seed: int = Field(default=0, ge=0, description="Seed of all the study's random numbers.")
