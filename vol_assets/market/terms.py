"""Contract terms that a chain does not state: exercise style and settlement time."""

from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from vol_assets.market.calendar import session_close, trading_day_on_or_before
from vol_assets.market.chain import Chain, ChainError

DEMO_TICKER = "DEMO"
DAYS_PER_YEAR = 365.0
SESSION_DAYS = 6.5 / 24  # from the opening bell to the close

# Cash-settled index options are European. OEX is the exception, and so is not listed.
_SETTLED_AT_OPEN = frozenset(
    {"SPX", "NDX", "RUT", "DJX", "MNX", "RUI", "SOX", "XAU", "HGX", "OSX", "SPEQX"}
    | {"MGTN", "CBTX", "MBTX"}
)
_PM_ROOTS = frozenset(
    {"SPXW", "SPXQ", "SPXPM", "NDXP", "RUTW", "RUTQ", "DJXW", "SPEQW", "MGTNW", "CBTXW", "MBTXW"}
)
_AM_ROOTS = frozenset({"SPXO"})  # weeklies that settle at the open
_OTHER_INDICES = frozenset(
    {"XSP", "XND", "NQX", "MRUT", "XEO", "NANOS", "MXEA", "MXEF", "MXUSA", "MXWLD", "MXACW"}
)
_EUROPEAN = _SETTLED_AT_OPEN | _PM_ROOTS | _AM_ROOTS | _OTHER_INDICES

# The first trading day with an overnight session before it.
_OVERNIGHT_SINCE = dict.fromkeys(["SPX", "XSP", "VIX"], date.min)
_OVERNIGHT_SINCE |= dict.fromkeys(["RUT", "MRUT"], date(2026, 2, 9))

EX_ON_EXPIRY = frozenset({"SPY", "MDY"})  # funds that go ex-dividend on each quarterly expiry

_VOLATILITY_INDICES = frozenset({"VIX", "VIXW", "VXN", "RVX", "SPIKE"})


def refuse_volatility_index(ticker: str) -> None:
    if ticker in _VOLATILITY_INDICES:
        raise ChainError(
            f"{ticker} options are options on a volatility index, not on a traded spot, "
            "so the Heston model does not describe them"
        )


def is_european(ticker: str) -> bool:
    return ticker in _EUROPEAN or ticker == DEMO_TICKER


def trades_overnight(ticker: str, day: date) -> bool:
    """Whether the ticker's options had begun to trade overnight by the morning of `day`."""
    return day >= _OVERNIGHT_SINCE.get(ticker, date.max)


def is_adjusted(root: str, ticker: str) -> bool:
    """A digit after the root (AMD1) marks a deliverable other than 100 shares."""
    return root != ticker and root[-1:].isdigit()


def monthly_expiry(year: int, month: int) -> date:
    """The third Friday, or the Thursday before where that is a holiday."""
    middle = date(year, month, 15)
    return trading_day_on_or_before(middle + timedelta((4 - middle.weekday()) % 7))


@lru_cache(maxsize=4096)
def days_to_settlement(ticker: str, trade_date: date, root: str, expiry: date) -> float:
    """Days from the close of the trade date to the moment that the payoff is fixed.

    Until 2015 monthly options expired on the Saturday after their last session. An index's own
    root also labels its weekly options in files without symbols, and only monthlies settle at
    the open.
    """
    last_day = trading_day_on_or_before(expiry)
    at_open = root in _AM_ROOTS or (
        ticker in _SETTLED_AT_OPEN
        and root not in _PM_ROOTS
        and last_day == monthly_expiry(last_day.year, last_day.month)
    )
    return (last_day - trade_date).days - SESSION_DAYS * at_open


def time_of_quotes(chain: Chain) -> datetime:
    """The moment, in UTC, from which a chain's maturities run: the bell for a closing snapshot."""
    if chain.is_close or chain.quote_time is None:
        return session_close(chain.trade_date).astimezone(UTC)
    return chain.quote_time.astimezone(UTC)


@lru_cache(maxsize=64)
def days_to_close(trade_date: date, moment: datetime) -> float:
    """Days from a moment to the trade date's close. Negative in the overnight session after it."""
    return (session_close(trade_date).astimezone(UTC) - moment) / timedelta(days=1)
