"""Databases for the dashboard to show."""

import json
import re

from tests.daily.synthetic import LOG, rates_text
from vol_assets.daily.fits import fit_surfaces
from vol_assets.daily.load import load_archive
from vol_assets.daily.rates import store_rates
from vol_assets.daily.surfaces import build_surfaces
from vol_assets.daily.timeseries import refresh_marks
from vol_assets.market.surface import CleaningConfig
from vol_assets.report.dashboard import Limits, write_dashboard
from vol_assets.sources.rates import parse_rates
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database
from vol_assets.surrogate.model import Surrogate


def marked(folder, chains, rates=None):
    """A database in which the daily steps have marked these chains."""
    database, archive = Database.in_folder(folder), Archive.in_folder(folder)
    if rates is None:
        rates = parse_rates(rates_text(max(chain.trade_date for chain in chains)), "rates")
    store_rates(database, rates, LOG)
    for chain in chains:
        archive.add_chain(chain)
    with database.write() as db:
        load_archive(db, archive, LOG)
        build_surfaces(db, CleaningConfig(), LOG)
        fit_surfaces(db, Surrogate.load(), LOG)
        refresh_marks(db)
    return database


def multiply(database, tickers, days):
    """Replace a database's one mark with copies for T0, T1, …, on it and the days before it."""
    with database.write() as db:
        db.execute(
            f"""
            CREATE TEMP TABLE copies AS
            SELECT 'T' || t AS name, d::INT AS age, 1 + ({days} - d) * {tickers} + t AS id
            FROM range({days}) days(d), range({tickers}) tickers(t) ORDER BY id
            """
        )
        day = "name AS ticker, trade_date - age AS trade_date, "
        for table, changed in ("param_timeseries", day), ("surfaces", day), ("surface_quotes", ""):
            db.execute(
                f"INSERT INTO {table} SELECT {table}.* REPLACE ({changed}id AS surface_id) "
                f"FROM copies, {table} ORDER BY id"
            )
            db.execute(f"DELETE FROM {table} WHERE surface_id = 1")


def write(database, **limits):
    return write_dashboard(database, Surrogate.load().weights, Limits(**limits))


def content_of(path):
    """The data in a page, cut out as a browser would: up to the first closing script tag."""
    pattern = r'<script type="application/json" id="content">(.*?)</script'
    return json.loads(re.search(pattern, path.read_text(encoding="utf-8"), re.I | re.S)[1])
