"""The asset `exotic_values`, through new days, edited sheets, corrections and a rebuild."""

import json

import pandas as pd
import pytest

from tests.book.market import FRIDAY, MONDAY, THURSDAY, WEDNESDAY
from tests.defs.harness import ASSETS, error_text, failed_checks, metadata
from tests.ingest.inbox import runner_in
from tests.ingest.synthetic import make_chain, true_spot, write_chain
from vol_assets import fit_slv, load_fair_surface, load_fit
from vol_assets.ingest.load import store_changes

EVERYTHING = [*ASSETS, "fair_surface", "exotic_values"]
DAYS = [WEDNESDAY, THURSDAY, FRIDAY, MONDAY]
# The closes from Wednesday to Monday are 512, 516, 520 and 504.
PUT = {"kind": "vanilla", "ticker": "XSP", "expiry": "2025-06-20", "strike": 500, "is_call": False}
BEGUN = PUT | {"start": str(WEDNESDAY)}
KNOCKED_IN = BEGUN | {"kind": "barrier", "barrier": 510, "style": "up_in"}


def hold(job, text="", **sheets):
    for name, terms in sheets.items():
        text += f"\n[{name}]\n"
        for term, value in terms.items():
            text += f"{term} = {json.dumps(value).replace(':', ' =')}\n"
    (path := job.source.parent / "products.toml").write_text(text, "utf-8-sig")
    job.set(products=path)
    return path


def run(job, assets=("exotic_values",)):
    """The number of valuations, and the checks' warnings."""
    result = job.succeed(assets)
    return metadata(result, "exotic_values")["valuations"], failed_checks(result)


def rows(job, name, columns):
    return job.sql(f"SELECT {columns} FROM exotic_values WHERE name = '{name}' ORDER BY trade_date")


def table(job):
    return job.sql("FROM exotic_values ORDER BY ALL")


def store_close(job, day, close, split_ratio=1.0):
    row = {"ticker": "XSP", "trade_date": day, "close": close, "split_ratio": split_ratio}
    with runner_in(job.data) as runner:
        store_changes(runner, "closes", pd.DataFrame([row]))


def test_without_the_file_it_touches_nothing(job):
    shown = metadata(job.succeed(["exotic_values"]), "exotic_values")
    assert "set VOL_PRODUCTS" in shown["products"] and not job.data.exists()


def test_the_rows_are_what_a_notebook_gets_and_a_second_run_does_nothing(job):
    job.start_with(*DAYS, assets=EVERYTHING)
    out = PUT | {"kind": "barrier", "barrier": 450, "style": "down_out", "start": str(FRIDAY)}
    hold(job, "mixing = 0.5", out=out | {"quantity": -200, "ticker": "^xsp"})
    assert run(job) == (2, {})
    fairs = [load_fair_surface("XSP", day) for day in (FRIDAY, MONDAY)]
    slv = fit_slv(fairs[1], load_fit("XSP", MONDAY), mixing=0.5)
    own, spot = slv.value(out, {day: true_spot(day) for day in DAYS}).iloc[0], fairs[1].spot
    before, after = rows(job, "out", "value, pnl, price_low, price_high, delta, gamma, vega, theta")
    assert before[1] is None and after[1] == pytest.approx(after[0] - before[0])
    assert after[2:4] == pytest.approx((own.price_low, own.price_high))
    each = own.price, own.delta * spot, own.gamma * spot**2 / 100, own.vega, own.theta
    assert (after[0], *after[4:]) == pytest.approx([-200 * figure for figure in each])
    assert run(job) == (0, {})


def test_a_hit_that_only_a_chains_spot_shows_is_remembered(job):
    job.start_with(*DAYS, assets=EVERYTHING)
    fixings = {str(day): 505 for day in DAYS}
    hold(job, put=BEGUN, knocked=KNOCKED_IN | {"barrier": 518, "fixings": fixings})
    run(job)
    assert rows(job, "knocked", "price")[-1] == rows(job, "put", "price")[-1]
    assert rows(job, "knocked", "note")[-1] == (f"knocked in on {FRIDAY}",)


def test_a_product_runs_from_its_first_day_to_its_end_and_keeps_its_rows_once_removed(job):
    job.start_with(WEDNESDAY, THURSDAY, assets=EVERYTHING)
    sheets = {
        "put": PUT,
        "later": PUT | {"start": str(MONDAY)},
        "weekly": PUT | {"kind": "forward_start", "start": str(WEDNESDAY), "strike": 1.1},
        "out": KNOCKED_IN | {"style": "up_out"},
        "swap": {"kind": "vol_swap", "ticker": "XSP", "expiry": str(FRIDAY)},
    }
    sheets["weekly"] |= {"expiry": str(FRIDAY), "quantity": 10}
    hold(job, gone=BEGUN, **sheets)
    run(job)
    path = hold(job, **sheets)
    write_chain(job.source / "monday.csv", make_chain(MONDAY))
    assert "'weekly' lacks the close of 2025-03-14" in str(run(job, EVERYTHING)[1])
    assert rows(job, "weekly", "value, pnl")[-1] == (None, None)

    store_close(job, FRIDAY, 520.0)
    assert run(job)[1] == {}
    days = dict(job.sql("SELECT name, list(trade_date) FROM exotic_values GROUP BY 1"))
    assert {name: sorted(own) for name, own in days.items()} == {
        "gone": [WEDNESDAY, THURSDAY],
        "weekly": [WEDNESDAY, THURSDAY, MONDAY],
        "out": [WEDNESDAY],
        **{name: [THURSDAY, MONDAY] for name in ("put", "later", "swap")},
    }
    *_, thursday, monday = rows(job, "weekly", "value, cash_flow, pnl")
    (close,) = job.column(f"SELECT spot FROM spot_prices WHERE trade_date = '{WEDNESDAY}'")
    paid = 10 * (1.1 * close - 520)
    assert monday == pytest.approx((0, paid, paid - thursday[0]))
    # It has no start, so its one return is from the day on which it was first read.
    assert rows(job, "swap", "cash_flow")[-1] == pytest.approx((252**0.5 * 4 / 518,), rel=0.01)
    stored = table(job)
    path.unlink()
    assert error_text(job.rebuild()) == ""
    assert table(job) == stored


def test_only_the_days_that_a_change_bears_on_are_valued_again(job):
    job.start_with(*DAYS, assets=EVERYTHING)
    hold(job, put=BEGUN)
    assert run(job) == (4, {})
    hold(job, put=BEGUN | {"quantity": 3}, knocked=KNOCKED_IN)
    assert run(job) == (4, {})
    assert rows(job, "put", "value") == rows(job, "knocked", "3 * value")
    store_close(job, FRIDAY, 521.0)
    assert run(job) == (2, {})
    hold(job, put=BEGUN, knocked=KNOCKED_IN | {"fixings": {str(MONDAY): 505}})
    assert run(job) == (1, {})
    hold(job, put=BEGUN | {"strike": 505}, knocked=KNOCKED_IN | {"fixings": {str(MONDAY): 505}})
    assert run(job) == (4, {})
    write_chain(job.source / f"{THURSDAY}.csv", make_chain(THURSDAY, seed=1))
    assert run(job, EVERYTHING) == (1 + 3, {})  # the chain's implied close has changed too

    store_close(job, MONDAY, 252.0, split_ratio=2.0)
    count, warned = run(job)
    assert count == 2 and "'put' has terms from before the split of 2025-03-17" in str(warned)
    assert [value is None for (value,) in rows(job, "put", "value")] == [False] * 3 + [True]


def test_a_chain_from_before_the_close_gives_no_fixing(job):
    job.start_with(WEDNESDAY, THURSDAY, assets=EVERYTHING)
    write_chain(job.source / "noon.csv", make_chain(FRIDAY), quote_time=f"{FRIDAY} 12:00:00-04:00")
    job.add(MONDAY)
    job.succeed(EVERYTHING)
    hold(job, fixed=PUT | {"kind": "forward_start", "start": str(FRIDAY), "strike": 1})
    assert "'fixed' lacks the close of 2025-03-14" in str(run(job)[1])


def test_every_layout_gives_the_same_product(job):
    job.start_with(WEDNESDAY, THURSDAY, assets=EVERYTHING)
    hold(job, put=BEGUN)
    assert run(job) == (2, {})
    terms = "kind = 'Vanilla'\nticker = 'xsp'\nstrike = 500.0\nis_call = false\n"
    terms += "start = 2025-03-12\nexpiry = 2025-06-20"
    for head in "[[products]]\nName = 'put'", "[product.put]", "name = 'put'":
        path = hold(job, f"{head}\n{terms}")
        assert run(job) == (0, {})
    path.write_text(path.read_text("utf-8-sig"), "utf-16")
    assert run(job) == (0, {}) and len(job.sql("FROM raw_files WHERE name ^@ 'products'")) == 1


def test_a_fault_is_named_and_costs_no_history_and_no_other_product(job):
    job.start_with(WEDNESDAY, THURSDAY, assets=EVERYTHING)
    path = hold(job, put=BEGUN, other=BEGUN)
    run(job)
    stored, sound = table(job), path.read_text("utf-8-sig")
    for text, fault in {
        sound.replace("[put]", "[put"): "is not TOML: Expected ']'",
        sound.replace("[put]", "[[product]]"): "has no name in sheet 1",
        sound + "name = 'put'": "has 2 sheets named 'put'",
        "mixing = 50" + sound: "from 0 to 1",
        "mixng = 0.5" + sound: "has 'mixng' above its sheets",
        sound + " " * 10**7: "larger than 10 MB",
    }.items():
        hold(job, text)
        assert fault in run(job)[1]["products_read"] and table(job) == stored
    path.unlink()
    assert "No such file" in run(job, ["exotic_values", "dashboard"])[1]["products_read"]

    lacking = {term: value for term, value in PUT.items() if term != "ticker"}
    bad = {"put": BEGUN | {"strike": "high"}, "new": lacking, "far": PUT | {"ticker": "IBM"}}
    hold(job, other=BEGUN, **bad)
    assert [*run(job)[1]] == ["every_product_is_valued"]
    problems = job.sql("SELECT trade_date, problem FROM exotic_values WHERE price IS NULL")
    assert {(day, problem[:21]) for day, problem in problems} == {
        (THURSDAY, "has a wrong term shee"),
        (THURSDAY, "has no ticker: add on"),
        (THURSDAY, "has no fair surface o"),
    }
    assert len({*stored} & {*table(job)}) == 3
    hold(job, sound)
    assert run(job) == (1, {}) and {*stored} <= {*table(job)}
