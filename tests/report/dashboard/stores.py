"""Databases for the dashboard to show."""

import base64
import json
import re

import numpy as np
import pandas as pd

from tests.daily.synthetic import LOG, rates_text
from vol_assets.book.reader import read_book
from vol_assets.calibration.settings import FitSettings
from vol_assets.ingest.load import load_archive
from vol_assets.ingest.rates import store_rates
from vol_assets.market.surface import CleaningConfig
from vol_assets.pipeline.book import record_book, refresh_book, saved_at
from vol_assets.pipeline.fair import refresh_fair_surfaces, refresh_metrics
from vol_assets.pipeline.fits import fit_surfaces, load_networks
from vol_assets.pipeline.marks import refresh_marks
from vol_assets.pipeline.surfaces import build_surfaces
from vol_assets.report.dashboard import Limits, write_dashboard
from vol_assets.settings import Settings
from vol_assets.sources.rates import parse_rates
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database
from vol_assets.surrogate.model import Surrogate


def marked(folder, chains, rates=None, book=None):
    """A database in which the daily steps have marked these chains, and valued a book's text."""
    database, archive = Database.in_folder(folder), Archive.in_folder(folder)
    if rates is None:
        rates = parse_rates(rates_text(max(chain.trade_date for chain in chains)), "rates")
    store_rates(database, rates, LOG)
    for chain in chains:
        archive.add_chain(chain)
    with database.write() as db:
        load_archive(db, archive, LOG)
        build_surfaces(db, lambda _: (CleaningConfig(), "{}"), LOG)
        fit_surfaces(
            db, load_networks(Settings.from_env().models_dir)[0], lambda _: FitSettings(), LOG
        )
        refresh_marks(db)
        refresh_fair_surfaces(db, folder, LOG)
        refresh_metrics(db, folder)
        if book:
            (path := folder / "book.csv").write_text(book)
            record_book(db, folder, read_book(path), saved_at(path), LOG)
            refresh_book(db, folder, LOG)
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


def unpacked(packed):
    ((kind, text),) = packed.items()
    return np.frombuffer(base64.b64decode(text), f"<{kind}").astype(float)


def frame_of(table):
    words = {name: [w["texts"][i] for i in w["codes"]] for name, w in table["words"].items()}
    return pd.DataFrame(words | {name: unpacked(x) for name, x in table["numbers"].items()})


def marks_in(path):
    """Each ticker's marks in a page, with a column `detail` for the days that have quotes."""
    content = content_of(path)
    marks, held = frame_of(content["marks"]), {}
    for ticker in content["tickers"]:
        own = marks.iloc[slice(*ticker["rows"])].reset_index(drop=True)
        details = [content["days"].get(f"{day} {ticker['name']}") for day in own["trade_date"]]
        held[ticker["name"]] = own.assign(detail=details)
    return held
