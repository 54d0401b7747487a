"""The asset `book_value`, through new days, changed positions, corrections and a rebuild."""

import os
import shutil
from datetime import date

import pandas as pd
import pytest

from tests.book.market import FRIDAY, JUNE, MONDAY, THURSDAY, WEDNESDAY, symbol
from tests.defs.harness import ASSETS, error_text, failed_checks, metadata
from tests.ingest.inbox import runner_in
from tests.ingest.servers import new_york
from tests.ingest.synthetic import make_chain, true_spot, write_chain
from vol_assets import load_fair_surface
from vol_assets.book.pnl import explain_pnl
from vol_assets.book.reader import read_book
from vol_assets.book.scenarios import shock_book
from vol_assets.book.values import value_book
from vol_assets.ingest.load import store_changes
from vol_assets.pipeline.book import value_days

EVERYTHING = [*ASSETS, "fair_surface", "book_value"]
CALL, WEEKLY = symbol("XSP", JUNE, True, 520), symbol("XSP", FRIDAY, True, 495)
HELD = "SELECT trade_date, symbol, quantity FROM book_values ORDER BY ALL"
TABLES = [
    "books",
    "book_values",
    "book_pnl",
    "book_scenarios",
    "book_shocks",
    "book_risk",
    "book_totals",
]


def hold(job, positions, saved=None):
    path = job.source.parent / "book.csv"
    pd.DataFrame(positions.items(), columns=["symbol", "quantity"]).to_csv(path, index=False)
    moment = (saved or new_york(date(2026, 1, 5), 12)).timestamp()
    os.utime(path, (moment, moment))
    job.set(book=path)
    return path


def value(job, **config):
    return job.succeed(["book_value"], book_value=config)


def everything(job):
    return [job.sql(f"FROM {table} ORDER BY ALL") for table in TABLES]


def test_without_a_book_it_says_how_to_add_one_and_touches_nothing(job):
    assert "set VOL_BOOK" in metadata(value(job), "book_value")["book"]
    assert not job.data.exists()
    assert "would do nothing" in error_text(
        job.run(["book_value"], book_value={"positions_from": "2025-03-12"})
    )


def test_the_tables_are_what_a_notebook_gets_and_a_second_run_does_nothing(job):
    job.start_with(WEDNESDAY, THURSDAY, assets=EVERYTHING)
    book = read_book(hold(job, {CALL: -3, "XSP": 100, "AAPL": 5}))
    result = value(job)
    before, after = (load_fair_surface("XSP", day) for day in (WEDNESDAY, THURSDAY))
    with pytest.warns(UserWarning, match="AAPL"):
        values, pnl = value_book(book, after), explain_pnl(book, before, after)
        grid = shock_book(book, after, sticky="delta")
    figures = "value, delta, gamma, vega, theta"
    first, last = job.sql(
        f"SELECT {figures}, pnl, missing_symbols, pnl_missing FROM book_totals ORDER BY trade_date"
    )
    assert last[:6] == pytest.approx([*values[figures.split(", ")].sum(), pnl["pnl"].sum()])
    assert last[5] == pytest.approx(last[0] - first[0])
    assert (first[5:], last[6:]) == ((None, "AAPL", 0), ("AAPL", 1))
    cells = f"FROM book_scenarios WHERE trade_date = '{THURSDAY}' AND sticky = 'delta'"
    assert job.column(f"SELECT pnl {cells} ORDER BY spot_shock, vol_shock") == pytest.approx(
        grid.to_numpy().ravel()
    )
    assert "'AAPL' has no fair surface" in failed_checks(result)["every_position_is_valued"]

    stored, shown = everything(job), metadata(value(job), "book_value")
    assert (shown["days_valued"], shown["total/missing"]) == (0, 1)
    assert shown["total/value"] == pytest.approx(last[0], abs=0.01) and everything(job) == stored


def test_earlier_days_keep_their_positions_through_a_rebuild_too(job):
    job.start_with(WEDNESDAY, THURSDAY, assets=EVERYTHING)
    hold(job, {"XSP": 100})
    value(job)
    job.add(FRIDAY)
    hold(job, {"XSP": 30, CALL: 1})
    job.succeed(EVERYTHING)
    hold(job, {"XSP": 40})  # with no new day, a change is to the latest
    assert metadata(value(job), "book_value")["days_valued"] == 1
    assert job.sql(HELD) == [(WEDNESDAY, "XSP", 100), (THURSDAY, "XSP", 100), (FRIDAY, "XSP", 40)]
    moves = [
        100 * (true_spot(b) - true_spot(a)) for a, b in [(WEDNESDAY, THURSDAY), (THURSDAY, FRIDAY)]
    ]
    assert job.column("SELECT pnl FROM book_pnl ORDER BY trade_date") == pytest.approx(moves, abs=5)

    path = hold(job, {}, saved=new_york(MONDAY, 11))  # sold in a session that has no mark yet
    assert metadata(value(job), "book_value")["positions_from"] == str(MONDAY)
    job.add(MONDAY)
    job.succeed(EVERYTHING)
    assert job.sql(HELD)[2:] == [(FRIDAY, "XSP", 40)]
    assert job.sql(f"SELECT quantity FROM book_pnl WHERE trade_date = '{MONDAY}'") == [(40,)]

    stored = everything(job)
    path.unlink()
    assert (rebuilt := job.rebuild()).success, error_text(rebuilt)
    assert everything(job) == stored

    hold(job, {"XSP": 7})
    value(job, positions_from=str(THURSDAY))
    assert [row[2] for row in job.sql(HELD)] == [100, 7, 7, 7]


def test_the_book_follows_missing_days_late_closes_corrections_and_splits(job):
    job.add(WEDNESDAY, THURSDAY, MONDAY)
    for day in WEDNESDAY, MONDAY:
        write_chain(job.source / f"XND {day}.csv", make_chain(day, "XND"))
    hold(job, {WEEKLY: 1, "XND": 10})
    job.succeed(EVERYTHING)
    pnl = "SELECT symbol, previous_date, pnl, problem FROM book_pnl "
    pnl += "WHERE trade_date = '{}' ORDER BY line"
    _, unmarked = job.sql(pnl.format(THURSDAY))
    expired, spanning = job.sql(pnl.format(MONDAY))
    assert "no fair surface of XND" in unmarked[3] and expired[3] is None
    move = true_spot(MONDAY) - true_spot(WEDNESDAY)
    assert spanning[1:3] == (WEDNESDAY, pytest.approx(10 * move, abs=0.5))

    closes = {"ticker": ["XSP", "XND"], "trade_date": [FRIDAY, MONDAY], "close": [505.0, 250.0]}
    with runner_in(job.data) as runner:
        rows = pd.DataFrame(closes).assign(split_ratio=[1.0, 2.0])
        store_changes(runner, "closes", rows)
        assert [task["subject"] for task in value_days(runner).done] == [
            str(WEDNESDAY),
            str(THURSDAY),
            str(MONDAY),
        ]
    (cost,) = job.column(
        f"SELECT value FROM book_values WHERE trade_date = '{THURSDAY}' AND line = 1"
    )
    assert job.sql(pnl.format(MONDAY))[0][2] == pytest.approx(1000 - cost)
    assert (WEDNESDAY, "XND", 5) in job.sql(HELD)

    (wrong,) = job.column(
        f"SELECT snapshot_id FROM param_timeseries WHERE trade_date = '{THURSDAY}'"
    )
    job.succeed(EVERYTHING, market_surface={"withdraw": [wrong], "withdraw_reason": "a test"})
    assert job.column("SELECT trade_date FROM book_totals ORDER BY ALL") == [WEDNESDAY, MONDAY]
    assert job.sql(pnl.format(MONDAY))[0][1] == WEDNESDAY


def test_a_book_that_cannot_be_read_fails_the_step_and_keeps_the_rest(job):
    job.add(WEDNESDAY)
    hold(job, {"XSP": "lots"})
    assert "VOL_BOOK" in (error := error_text(job.run(EVERYTHING))) and "line 2" in error
    assert job.marked_days() == [WEDNESDAY] and (job.data / "dashboard.html").exists()
    assert not job.sql("FROM books")


@pytest.mark.parametrize("day", ["2025-03-17", "2999-01-01"])
def test_positions_from_a_day_yet_to_come_are_refused_with_the_rest_of_a_correction(job, day):
    job.start_with(WEDNESDAY, THURSDAY, assets=EVERYTHING)
    hold(job, {"XSP": 100})
    value(job)
    hold(job, {"XSP": 40})
    stored, withdraw = everything(job), {"withdraw": [make_chain(WEDNESDAY).snapshot_id]}
    for assets, more in (["book_value"], {}), (EVERYTHING, {"market_surface": withdraw}):
        refused = job.run(assets, book_value={"positions_from": day}, **more)
        assert f"positions_from is {day}" in error_text(refused)
        assert everything(job) == stored and not job.sql("FROM withdrawals")
    value(job)
    assert job.sql(HELD)[-1] == (THURSDAY, "XSP", 40)


LEAN = ["spy_chain", "spot_history", "tbill_rate", "market_surface", "fair_surface", "book_value"]
GAP = "SELECT max(abs(value + cash - total_pnl)), sum(missing + pnl_missing) FROM book_totals"


def trade(job, *rows):
    path = job.source.parent / "trades.csv"
    path.write_text("\n".join(["date,symbol,quantity,price,fees", *rows]))
    job.set(trades=path)
    return path


def test_a_corrected_trade_revalues_the_days_after_it_and_a_rebuild_gives_the_same(job):
    job.add(WEDNESDAY, THURSDAY, FRIDAY)
    trade(job, "2025-03-10,XSP,100,490,1", f"{THURSDAY},{WEEKLY},-2,9,1")
    job.succeed(LEAN)
    path = trade(job, "2025-03-10,XSP,100,490,1", f"{THURSDAY},{WEEKLY},-2,19,1")
    assert metadata(value(job), "book_value")["days_valued"] == 2
    assert metadata(value(job), "book_value")["days_valued"] == 0
    spot = true_spot(FRIDAY)
    assert job.sql(GAP) == [(pytest.approx(0, abs=0.005), 0)]
    assert job.column("SELECT total_pnl FROM book_totals ORDER BY trade_date")[-1] == pytest.approx(
        100 * (spot - 490) + 200 * (19 - (spot - 495)) - 2, abs=10
    )
    stored = everything(job)
    hold(job, {"XSP": 1})
    assert "set only one" in error_text(job.run(["book_value"]))
    path.unlink()
    assert job.rebuild().success and everything(job) == stored


def test_a_roll_and_an_assignment_on_recorded_days_add_up_to_the_cent(job, shared):
    job.set(source=shared / "market/history", rates="4%")
    near, far = "SPY260724C00750000", "SPY260731C00735000"
    rolled = f"2026-07-24,{near},10,0.05,6.5", f"2026-07-24,{far},-10,8.20,6.5"
    trade(job, "2026-07-21,SPY,1000,745,1", f"2026-07-21,{near},-10,2.10,6.5", *rolled)
    job.succeed(LEAN)
    assert job.sql(GAP) == [(pytest.approx(0, abs=0.005), 0)]
    last = job.sql("SELECT positions, total_pnl FROM book_totals ORDER BY trade_date")[-1]
    assert last == (0, pytest.approx(1000 * (735 - 745) + 2100 - 50 + 8200 - 20.5, abs=0.005))


@pytest.mark.parametrize(
    ("folder", "positions", "held", "pnl"),
    [
        ("crash", {"XYZ": 1000}, {"XYZ": 1000}, -50_150),
        ("split_on_a_thin_day", {"XYZ": 1000}, {"XYZ": 4000}, 300),
        ("strikes_lowered", {"XYZ261218C00100000": -10}, {"XYZ261218C00085000": -10}, 1040),
    ],
)
def test_corporate_actions_in_recorded_chains(job, shared, folder, positions, held, pnl):
    """The P&L is that of the files' own spots and mids."""
    job.set(rates="4%")
    hold(job, positions)
    files = sorted((shared / "market/hard" / folder).iterdir())
    for days in files[:2], files[2:]:
        for path in days:
            shutil.copy(path, job.source)
        job.succeed(LEAN)
    on_the_day = "WHERE trade_date = '2026-08-06'"
    assert dict(job.sql(f"SELECT symbol, quantity FROM book_values {on_the_day}")) == held
    assert job.column(f"SELECT pnl FROM book_totals {on_the_day}") == [pytest.approx(pnl, abs=30)]
