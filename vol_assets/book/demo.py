"""A small book on the synthetic demo market."""

from pathlib import Path

from vol_assets.atomic import atomic_path

# Shares with a collar, and a short straddle that a longer one hedges.
_POSITIONS = """\
symbol,quantity
DEMO,1000
DEMO240621P00450000,10
DEMO240621C00510000,-10
DEMO240419C00470000,-5
DEMO240419P00470000,-5
DEMO241220C00470000,3
DEMO241220P00470000,3
"""


def write_demo_book(path: Path) -> Path:
    with atomic_path(path) as scratch:
        scratch.write_text(_POSITIONS, "utf-8")
    return path
