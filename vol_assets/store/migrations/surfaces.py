"""Completing a surface that an earlier release stored, which lacks the fair surface's intervals."""

import json

from vol_assets.market.chain import Chain
from vol_assets.market.surface import CleaningConfig, Surface, build_surface
from vol_assets.store.surfaces import SurfaceRows


def is_incomplete(rows: SurfaceRows) -> bool:
    return not len(rows.details["surface_intervals"])


def clean_again(rows: SurfaceRows, chain: Chain) -> Surface:
    cleaning = CleaningConfig.model_validate_json(rows.row["cleaning"])
    curve = json.loads(rows.row["curve"] or "{}")  # release 0.1.0 kept the bill rate alone
    rates = {float(tenor): rate for tenor, rate in curve.items()}
    return build_surface(chain, rates or rows.row["rate"], cleaning)
