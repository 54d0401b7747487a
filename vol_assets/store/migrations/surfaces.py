"""Completing a surface that release 0.1.0 stored, which kept no carry and no wings."""

from vol_assets.market.chain import Chain
from vol_assets.market.surface import CleaningConfig, Surface, build_surface
from vol_assets.store.surfaces import SurfaceRows


def is_incomplete(rows: SurfaceRows) -> bool:
    return rows.row["carry"] is None


def clean_again(rows: SurfaceRows, chain: Chain) -> Surface:
    cleaning = CleaningConfig.model_validate_json(rows.row["cleaning"])
    return build_surface(chain, rows.row["rate"], cleaning)
