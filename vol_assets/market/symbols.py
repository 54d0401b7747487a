"""Tickers, option roots and contract symbols, as vendors spell them."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from vol_assets.market.chain import ChainError

# Option roots spell a class share without its dash, which is part of the ticker.
_CLASS_SHARES = (
    "AKO-A AKO-B BF-A BF-B BRK-A BRK-B CRD-A CRD-B CWEN-A GEF-B GTN-A HEI-A JW-A "
    "LEN-B LGF-A LGF-B MOG-A MOG-B PBR-A RDS-A RDS-B STZ-B UHAL-B WSO-B"
)
# Roots that differ from the ticker of their underlying. GSPC is Yahoo's name for the S&P 500.
_UNDERLYING = {
    **dict.fromkeys(["SPXW", "SPXQ", "SPXPM", "SPXO", "GSPC"], "SPX"),
    **{"NDXP": "NDX", "RUTW": "RUT", "RUTQ": "RUT", "VIXW": "VIX", "DJXW": "DJX"},
    **{f"{index}W": index for index in ("MGTN", "CBTX", "MBTX", "MXUSA", "MXWLD", "MXACW")},
    "SPEQW": "SPEQX",
    **{ticker.replace("-", ""): ticker for ticker in _CLASS_SHARES.split()},
}
# Where an index's own root settles at the open, the root of the contracts that settle at the close.
CLOSE_SETTLED_ROOT = {"SPX": "SPXW", "NDX": "NDXP", "RUT": "RUTW", "SPEQX": "SPEQW"}
CLOSE_SETTLED_ROOT |= {index: f"{index}W" for index in ("MGTN", "CBTX", "MBTX")}

_TICKER = re.compile(
    r"(?:[A-Z]+:)?[\^_$.]?(?P<name>\d?(?:[A-Z]{1,6}\d?|[A-Z]{1,5}[-./ ][A-C]))"
    r"(?:\.X|\.US|(?: US)?(?: EQUITY| INDEX)?)",
    re.ASCII,
)
_ROOT = r"(?P<root>\d?(?:[A-Z]{1,6}|[A-Z]{1,5}[-./][A-C])\d?)"
# OCC's SPY200619C00300000, also with a prefix, padding, or a strike that is not eight digits.
_OCC = re.compile(
    rf"(?:O:|[-.^_$])?{_ROOT}[ _]*(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d)"
    r"(?P<side>[CP])(?P<strike>\d{1,9}(?:\.\d+)?)",
    re.ASCII,
)
# Cboe's 20 Jun 150.00 (SPY2022F150-E): A to L are the months of calls, and M to X those of puts.
_CBOE = re.compile(
    rf"(?:[^(]*\()?{_ROOT}(?P<year>\d\d)(?P<day>\d\d)(?P<month>[A-X])"
    r"(?P<strike>\d{1,6}(?:\.\d+)?)(?P<venue>-\w)?\)?",
    re.ASCII,
)
# TD Ameritrade's SPY_061920C300, with the month first, and Barchart's $SPX|20200622|3000.00WC.
_PLAIN_STRIKE = r"(?P<strike>\d{1,5}(?:\.\d+)?)"
_AMERITRADE = re.compile(
    rf"{_ROOT}_(?P<month>0\d|1[0-2])(?P<day>\d\d)(?P<year>\d\d)(?P<side>[CP]){_PLAIN_STRIKE}",
    re.ASCII,
)
_BARCHART = re.compile(
    rf"\$?{_ROOT}\|(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d)\|{_PLAIN_STRIKE}"
    r"(?P<weekly>W)?(?P<side>[CP])",
    re.ASCII,
)


class Contract(NamedTuple):
    root: str
    expiry: date
    is_call: bool
    strike: float
    scale_unknown: bool  # the strike may be in thousandths
    one_venue: bool  # one exchange's quote, not the best of all


def parse_root(text: str) -> str | None:
    """The option root that a ticker or root cell spells: SPX for ^SPX, BRKB for BRK.B."""
    match = _TICKER.fullmatch(text.strip().rstrip(".").upper())
    return re.sub(r"\W", "", match["name"]) if match else None


def underlying(root: str) -> str:
    """The ticker whose chain holds a root: SPX for SPXW, AMD for the adjusted AMD1."""
    name = root.strip("0123456789")
    return _UNDERLYING.get(name, name)


def bare_ticker(text: str) -> str:
    """A ticker as it is stored, safe as a file name: SPX for ^SPX, _SPX, $SPX.X or SPXW."""
    root = parse_root(text)
    if root is None:
        raise ChainError(f"{text!r} is not a ticker, such as SPY, ^SPX or BRK-B")
    return underlying(root)


@lru_cache(maxsize=4096)
def parse_symbol(text: str) -> Contract | None:
    """The contract that a symbol names, or None if the text is no symbol."""
    text = text.strip().upper()
    if len(text) < 7:
        return None
    if match := _AMERITRADE.fullmatch(text) or _BARCHART.fullmatch(text):
        month, is_call, strike = int(match["month"]), match["side"] == "C", float(match["strike"])
        scale_unknown, one_venue = False, False
    elif match := _OCC.fullmatch(text):
        month, is_call = int(match["month"]), match["side"] == "C"
        padded = len(match["strike"]) == 8 and "." not in match["strike"]
        strike = float(match["strike"]) / (1000 if padded else 1)
        scale_unknown, one_venue = not padded, False
    elif match := _CBOE.fullmatch(text):
        is_put, month = divmod(ord(match["month"]) - ord("A"), 12)
        month, is_call, strike = month + 1, not is_put, float(match["strike"])
        scale_unknown, one_venue = False, match["venue"] is not None
    else:
        return None
    try:
        expiry = date(full_year(int(match["year"])), month, int(match["day"]))
    except ValueError:
        return None
    root = re.sub(r"\W", "", match["root"])
    if match.groupdict().get("weekly"):
        root = CLOSE_SETTLED_ROOT.get(root, root)
    return Contract(root, expiry, is_call, strike, scale_unknown, one_venue)


def full_year(year: int) -> int:
    """Two digits mean a year from 1980 to 2079."""
    return year if year >= 100 else 1980 + (year - 80) % 100
