"""The live client for FRED's Treasury rates."""

import time
from collections.abc import Callable
from datetime import date

import pandas as pd
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from vol_assets.sources.rates import RatesError, parse_rates

URL = "https://fred.stlouisfed.org/graph/fredgraph.csv"
SERIES = ("DTB3", "DGS1MO", "DGS6MO", "DGS1", "DGS2", "DGS3", "DGS5")


def fetch_rates(
    start: date,
    *,
    timeout_seconds: float = 20.0,
    attempts: int = 3,
    backoff_seconds: float = 2.0,
    sleep: Callable[[float], None] = time.sleep,
) -> pd.Series | pd.DataFrame:
    """`SERIES` from `start` on, as `read_rates` gives them. Raises `RatesError` with the cause."""
    retrying = Retrying(
        retry=retry_if_exception_type(RatesError),
        stop=stop_after_attempt(attempts),
        wait=wait_exponential(multiplier=backoff_seconds),
        sleep=sleep,
        reraise=True,
    )
    rates = retrying(_download, start, timeout_seconds)
    return rates[rates.index >= start]


def _download(start: date, timeout_seconds: float) -> pd.Series | pd.DataFrame:
    import requests  # slow to import, and most runs have their rates already

    try:
        # FRED is reported to hang on any User-Agent but the HTTP library's own.
        query = {"id": ",".join(SERIES), "cosd": start.isoformat()}
        reply = requests.get(URL, query, timeout=timeout_seconds)
    except requests.RequestException as error:
        raise RatesError(
            f"FRED cannot be reached ({type(error).__name__}). With no network, set VOL_RATES to "
            "a download from FRED or to a number, or try VOL_SOURCE=demo."
        ) from None
    if not reply.ok:
        raise RatesError(f"FRED answered with HTTP {reply.status_code}")
    return parse_rates(reply.content, "FRED's reply")
