"""What the job adds for single stocks: dividends, earnings, the prior, and a day with no rate."""

import dataclasses
from datetime import date, timedelta

import pytest

from tests.defs.harness import ASSETS, error_text, failed_checks, table_digests
from tests.ingest.servers import new_york
from tests.ingest.synthetic import make_chain, rates_text, write_chain
from tests.market.american_market import TODAY, Market
from vol_assets import heston_implied_vol, load_fit

MON = date(2025, 3, 10)
PAYER = Market(days=(21, 49, 105, 203), dividends=((31, 0.6), (122, 0.6)), strike_step=0.4)
PAID = [TODAY + timedelta(31 - 91 * n) for n in range(1, 6)]
DIVIDENDS = "SELECT trade_date, ex_date, amount, source FROM dividends ORDER BY ALL"


def state_dividends(job, rows):
    path = job.source.parent / "dividends.csv"
    path.write_text("ticker,ex_date,amount\n" + "".join(f"ACME,{d},{a}\n" for d, a in rows))
    job.set(dividends=path)
    return path


def test_dividends_are_archived_and_a_declaration_changes_no_earlier_day(job):
    job.rates.write_text(rates_text(date(2024, 3, 8), date(2024, 2, 1)))
    write_chain(job.source / "friday.csv", PAYER.chain, spot=PAYER.spot)
    state_dividends(job, [(day, 0.6) for day in PAID])
    job.succeed()
    friday, ex_date = job.sql(DIVIDENDS), TODAY + timedelta(31)
    assert friday[0] == (TODAY, ex_date, pytest.approx(0.6, abs=0.02), "projected")

    monday = TODAY + timedelta(3)
    quotes = PAYER.chain.quotes
    quotes = quotes.assign(bid=quotes["bid"] * 0.999, ask=quotes["ask"] * 1.001)
    later = dataclasses.replace(PAYER.chain, trade_date=monday, quotes=quotes)
    write_chain(job.source / "monday.csv", later, spot=PAYER.spot)
    path = state_dividends(job, [(day, 0.6) for day in PAID] + [(ex_date, 0.61)])
    job.succeed()
    assert job.sql(DIVIDENDS)[: len(friday) + 1] == [*friday, (monday, ex_date, 0.61, "declared")]

    before = table_digests(job.data)
    path.unlink()
    assert "VOL_DIVIDENDS" in error_text(job.run())
    job.monkeypatch.delenv("VOL_DIVIDENDS")
    marks = "SELECT trade_date, kappa, theta, xi, rho, v0 FROM param_timeseries ORDER BY ALL"
    fitted, paid = job.sql(marks), job.sql(DIVIDENDS)
    assert job.rebuild().success
    assert (job.sql(marks), job.sql(DIVIDENDS)) == (fitted, paid)
    assert table_digests(job.data)["stated_dividends"] == before["stated_dividends"]


def test_a_corrected_ex_date_replaces_the_wrong_one_and_a_paid_dividend_stays(job):
    job.start_with(MON, date(2025, 3, 11), date(2025, 3, 12))
    misdated = make_chain(date(2025, 3, 12)).snapshot_id
    job.succeed(["market_surface"], market_surface={"withdraw": [misdated]})
    path = job.source.parent / "dividends.csv"
    job.set(dividends=path)
    for days in ["2024-12-20", "2025-03-13"], ["2025-03-21"]:
        path.write_text("ticker,ex_date,amount\n" + "".join(f"XSP,{day},1\n" for day in days))
        job.succeed(["spot_history"])
    known = job.sql("SELECT ex_date::TEXT, known_from::TEXT FROM known_dividends ORDER BY ALL")
    assert known == [("2024-12-20", "2025-03-12"), ("2025-03-21", "2025-03-12")]


def test_yahoos_dividends_and_earnings_reach_the_day(job, servers):
    servers.dividends = {date(2024, 12, 20): 0.5, date(2024, 9, 20): 0.5}
    servers.earnings = new_york(date(2025, 4, 24), 16, 30)
    job.succeed()
    assert job.sql("SELECT ex_date, amount FROM known_dividends ORDER BY ALL") == sorted(
        servers.dividends.items()
    )
    keys = job.column("SELECT key FROM work WHERE stage IN ('events', 'surface') ORDER BY stage")
    assert keys[0].endswith("2025-04-24 20:30:00") and len(keys[1].split()[-1]) == 32


def test_with_no_rate_on_file_tight_quotes_give_a_flagged_mark_until_one_comes(job):
    job.add(MON)
    job.rates.write_text(rates_text(date(2024, 11, 8)))
    assert "rate_is_current" in failed_checks(job.succeed())
    mark = "SELECT rate, rate_is_stale FROM param_timeseries"
    assert job.sql(mark) == [(pytest.approx(0.04, abs=0.002), True)]
    job.rates.write_text(rates_text(MON))
    assert failed_checks(job.succeed()) == {}
    assert job.sql(mark) == [(pytest.approx(0.04, abs=3e-4), False)]

    lines = rates_text(MON).splitlines()
    job.rates.write_text("\n".join([*lines[:20], lines[-1]]))  # the weeks before it are deleted
    job.succeed()
    assert job.sql(mark)[0][1] is False
    job.succeed(ASSETS[3:], market_surface={"recalibrate_from": str(MON)})
    assert job.sql(mark) == [(pytest.approx(0.04, abs=0.002), True)]


def test_each_fit_records_its_prior_and_loads_as_its_own_model(job):
    job.set(fit='{"by_ticker": {"XND": {"prior": false}}}')
    job.add(MON)
    write_chain(job.source / "xnd.csv", make_chain(MON, "XND"))
    job.succeed(ASSETS)
    for table in "param_timeseries", "heston_pp_timeseries":
        priors = job.sql(f"SELECT ticker, prior FROM {table} ORDER BY ALL")
        assert priors == [("XND", False), ("XSP", True)]
    quotes = "SELECT log_moneyness, maturity, implied_vol FROM implied_vols WHERE ticker = 'XSP'"
    k, maturity, vol = zip(*job.sql(quotes), strict=True)
    for model in "heston", "heston++":
        fit = load_fit("xsp", MON, model=model)
        errors = heston_implied_vol(fit, k, maturity) - vol
        assert (fit.model, fit.prior) == (model, True)
        assert 1e4 * (errors**2).mean() ** 0.5 == pytest.approx(fit.rmse_bp, abs=1e-3)
    with pytest.raises(LookupError, match="Its days run from 2025-03-10"):
        load_fit("XSP", "2025-03-11")
