"""The settings of the architecture study."""

from pydantic import Field

from vol_assets.studies.spec import StudySpec

NEGLIGIBLE_ARBITRAGE = 1e-8  # of the forward


class ArchitectureSpec(StudySpec):
    draws: int = Field(
        default=30_000,
        ge=200,
        le=1_000_000,
        description="Latin-hypercube draws, before the Feller filter.",
    )
    steps: int = Field(
        default=3000, ge=1, le=1_000_000, description="Optimiser steps for each network."
    )
    batch_size: int = Field(default=64, ge=1, le=4096, description="Surfaces in each step.")
    learning_rate: float = Field(
        default=1.5e-2, gt=0, le=0.1, description="Peak rate, which then falls to zero."
    )
    penalty_weight: float = Field(
        default=1.0,
        gt=0,
        le=1e6,
        description="Weight of the arbitrage penalties, in the runs with them.",
    )
