"""The live client for FRED's three-month T-bill rate."""

import time
from collections.abc import Callable
from datetime import date

import pandas as pd
import requests
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from vol_assets.sources.rates import RatesError, parse_rates

URL = "https://fred.stlouisfed.org/graph/fredgraph.csv"
_HEADERS = {"User-Agent": "vol_assets"}  # FRED is reported to hang on a browser's


def fetch_rates(
    start: date,
    *,
    timeout_seconds: float = 20.0,
    attempts: int = 3,
    backoff_seconds: float = 2.0,
    sleep: Callable[[float], None] = time.sleep,
) -> pd.Series:
    """DTB3 from `start` on, as continuous rates by date. Raises `RatesError` with the cause."""
    retrying = Retrying(
        retry=retry_if_exception_type(RatesError),
        stop=stop_after_attempt(attempts),
        wait=wait_exponential(multiplier=backoff_seconds),
        sleep=sleep,
        reraise=True,
    )
    return retrying(_download, start, timeout_seconds)


def _download(start: date, timeout_seconds: float) -> pd.Series:
    try:
        query = {"id": "DTB3", "cosd": start.isoformat()}
        reply = requests.get(URL, query, headers=_HEADERS, timeout=timeout_seconds)
    except requests.RequestException as error:
        raise RatesError(
            f"FRED cannot be reached ({type(error).__name__}). With no network, set VOL_RATES to "
            "a DTB3 download, or try VOL_SOURCE=demo."
        ) from None
    if not reply.ok:
        raise RatesError(f"FRED answered with HTTP {reply.status_code}")
    return parse_rates(reply.text, "FRED's reply")
