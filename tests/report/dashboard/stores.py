"""Databases for the dashboard to show."""

import base64
import json
import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from tests.ingest.inbox import runner_in
from tests.ingest.synthetic import rates_text
from vol_assets.book.reader import read_book
from vol_assets.ingest.load import load_archive
from vol_assets.ingest.rates import RateUpdate, take_table
from vol_assets.pipeline.book import value_days
from vol_assets.pipeline.book_versions import record_book
from vol_assets.pipeline.choices import Choice, DaySettings
from vol_assets.pipeline.fair import FAIR
from vol_assets.pipeline.fits import fit_days, load_networks
from vol_assets.pipeline.marks import refresh_marks
from vol_assets.pipeline.metrics import METRICS
from vol_assets.pipeline.surfaces import clean_days
from vol_assets.report.dashboard import Limits, write_dashboard
from vol_assets.sources.rates import parse_rates
from vol_assets.store.database import Database
from vol_assets.surrogate.model import Surrogate


def marked(folder, chains, rates=None, book=None, fit="{}"):
    """A database in which the daily steps have marked these chains, and valued a book's text."""
    if rates is None:
        rates = parse_rates(rates_text(max(chain.trade_date for chain in chains)), "rates")
    take_table(RateUpdate(lambda: runner_in(folder)), rates, "FRED")
    with runner_in(folder) as runner:
        for chain in chains:
            runner.archive.add_chain(chain)
        load_archive(runner)
        clean_days(runner, choice := Choice(DaySettings(fit=fit)))
        fit_days(runner, load_networks(folder)[0], choice)
        refresh_marks(runner)
        runner.run(FAIR), runner.run(METRICS)
        if book:
            (path := folder / "book.csv").write_text(book)
            record_book(runner, read_book(path), datetime.now(UTC), None)
            value_days(runner)
    return Database.in_folder(folder)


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
