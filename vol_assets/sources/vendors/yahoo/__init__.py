"""Yahoo Finance."""

from vol_assets.sources.protocol import Source
from vol_assets.sources.vendors.yahoo.client import YahooClient


def connect() -> Source:
    return YahooClient()
