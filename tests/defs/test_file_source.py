import csv
import os
from datetime import date

import dagster as dg
import pandas as pd
import pytest

from tests.defs.harness import error_text, failed_checks, metadata, table_digests
from tests.ingest.synthetic import (
    expiries_of,
    make_chain,
    rates_text,
    relabelled,
    true_params,
    true_spot,
    unpaired,
    write_chain,
    zeroed,
)
from vol_assets.ingest import folder
from vol_assets.market.demo import DEMO_RATE, simulate_market
from vol_assets.sources import vendors
from vol_assets.sources.vendors import demo

MON, TUE, WED = (date(2025, 3, n) for n in (10, 11, 12))


def test_files_become_marks_and_a_rerun_adds_nothing(job, monkeypatch):
    job.add(MON, TUE)
    write_chain(job.source / "a repeat.csv", make_chain(MON))
    result = job.succeed()
    assert failed_checks(result) == {}
    for day, v0, rho, spot in job.sql("SELECT trade_date, v0, rho, spot FROM param_timeseries"):
        assert (v0, rho) == pytest.approx((true_params(day).v0, -0.65), rel=0.02)
        assert spot == pytest.approx(true_spot(day), rel=2e-3)
    fits = job.sql("SELECT trade_date, requested_engine FROM calibrations ORDER BY ALL")
    assert fits == [(day, engine) for day in (MON, TUE) for engine in ("exact", "surrogate")]
    assert job.sql("SELECT DISTINCT source FROM spot_prices") == [("implied",)]
    counts = metadata(result, "market_surface")
    dropped = sum(count for name, count in counts.items() if name.startswith("dropped/"))
    for table, count in ("implied_vols", 0), ("option_quotes", dropped):
        latest = f"SELECT count(*) FROM {table} WHERE trade_date = '{TUE}'"
        assert job.column(latest) == [counts["quotes_kept"] + count]
    assert pd.read_parquet(job.data / "param_timeseries.parquet")["trade_date"].tolist() == [
        MON,
        TUE,
    ]

    before, raw = table_digests(job.data), set(job.data.rglob("*.parquet"))
    monkeypatch.setattr(folder, "file_chains", lambda *_: pytest.fail("a file was read again"))
    again = job.succeed()
    assert metadata(again, "spy_chain")["XSP/quotes"] == len(make_chain(TUE).quotes)
    assert (table_digests(job.data), set(job.data.rglob("*.parquet"))) == (before, raw)


def test_recorded_history(job, shared):
    job.set(source=shared / "market/history", rates=shared / "market/fred/DTB3.csv")
    result = job.succeed()
    ((check, problem),) = failed_checks(result).items()
    assert (check, problem.split(".")[0]) == ("no_missing_days", "SPY on 2026-07-23 has no mark")
    assert (
        "2026-07-23.csv.gz repeats SPY on 2026-07-22" in metadata(result, "spy_chain")["notes"][0]
    )
    assert job.sql("SELECT count(DISTINCT trade_date), count(*) FROM calibrations") == [(11, 22)]
    assert job.marked_days()[-1] == date(2026, 8, 6)
    with (shared / "market/expected.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["file"].startswith("history/")]
    assert rows
    for row in rows:
        day = f"trade_date = '{row['trade_date']}'"
        for rmse, count in job.sql(f"SELECT rmse_bp, n_quotes FROM calibrations WHERE {day}"):
            assert rmse <= 1.1 * float(row["rmse_bp"]) + 5
            assert count >= 0.7 * int(row["n_quotes"])
        for end in ("near", "far"):
            ((forward, vol),) = job.sql(
                "SELECT forward, implied_vol FROM implied_vols "
                f"WHERE {day} AND expiry = '{row[f'{end}_expiry']}' "
                "ORDER BY abs(log_moneyness) LIMIT 1"
            )
            assert forward == pytest.approx(float(row[f"{end}_forward"]), rel=0.003)
            assert vol == pytest.approx(float(row[f"{end}_atm_vol"]), abs=0.003)


def test_bad_files_are_reported_and_the_rest_go_through(job):
    job.add(MON)
    (job.source / "notes.csv").write_text("milk,eggs\n1,2\n")
    write_chain(job.source / "asleep.csv", zeroed(make_chain(TUE)))
    write_chain(job.source / "odd.csv", unpaired(make_chain(WED)))
    for _ in range(2):
        checks = failed_checks(job.succeed())
        assert "notes.csv" in checks["source_read"]
        assert "asleep.csv" in checks["chain_quality"]
        assert "odd.csv" in checks["no_failed_days"]
        assert job.marked_days() == [MON]


@pytest.mark.parametrize(("spoil", "cause"), [(zeroed, "zero"), (unpaired, "no forward")])
def test_a_run_with_nothing_usable_fails_every_time(job, spoil, cause):
    job.set(source=write_chain(job.source / "only.csv", spoil(make_chain(MON))))
    for _ in range(2):
        error = error_text(job.run())
        assert "only.csv" in error
        assert cause in error
    assert job.marked_days() == []


def test_a_run_whose_chains_are_all_refused_rewrites_the_dashboard_with_the_causes(job):
    write_chain(job.source / "asleep.csv", zeroed(make_chain(MON)))
    (job.source / "notes.csv").write_text("milk,eggs\n1,2\n")
    assert set(failed_checks(job.run())) == {"source_read", "chain_quality"}
    page = (job.data / "dashboard.html").read_text()
    assert "asleep.csv" in page
    assert "notes.csv" in page


def test_odd_file_names_stop_nothing_and_are_escaped(job):
    instance = dg.DagsterInstance.ephemeral()  # which must be able to store the events
    write_chain(job.source / os.fsdecode(b"caf\xe9.csv"), make_chain(MON))
    (job.source / "red\x1b[31m\nalert.csv").write_text("milk,eggs\n1,2\n")
    for _ in range(2):
        assert (
            "red\\x1b[31m\\nalert.csv"
            in failed_checks(job.succeed(instance=instance))["source_read"]
        )
    assert job.column("SELECT source FROM param_timeseries") == ["caf\\xe9.csv"]


def test_corrections_reach_the_marks_and_survive_a_rebuild(job):
    path, marks = (
        job.source / "xsp.csv",
        "SELECT trade_date, snapshot_id, rate FROM param_timeseries",
    )
    write_chain(path, make_chain(TUE, seed=1))
    job.succeed()
    cut = expiries_of(make_chain(TUE, seed=1), 0, 1, 2)
    write_chain(path, cut)
    job.rates.write_text(f"DATE,DGS3MO\n{MON},4.5\n")
    assert "replaces" in metadata(job.succeed(), "spy_chain")["notes"][0]
    expected = [(TUE, cut.snapshot_id, pytest.approx(0.0445, abs=1e-5))]
    assert job.sql(marks) == expected
    write_chain(path, unpaired(cut))
    job.run()
    assert job.sql(marks) == expected
    assert error_text(job.rebuild()) == ""
    assert job.sql(marks) == expected


def test_a_repeat_can_be_restored_where_the_earlier_label_is_the_wrong_one(job):
    true = make_chain(TUE)
    write_chain(job.source / "a.csv", misdated := relabelled(true, MON))
    write_chain(job.source / "b.csv", true)
    assert "restore this one" in failed_checks(job.succeed())["chain_quality"]
    assert job.marked_days() == [MON]
    job.succeed(market_surface={"withdraw": [misdated.snapshot_id], "restore": [true.snapshot_id]})
    assert job.marked_days() == [TUE]


def test_a_number_serves_as_the_rate_unless_it_looks_like_a_percentage(job):
    job.add(MON)
    job.set(rates=4.4)
    assert "VOL_RATES: 4.4 would be 440% a year" in error_text(job.run())
    job.set(rates=0.041)
    job.succeed()
    assert job.sql("SELECT rate, rate_is_stale FROM param_timeseries") == [(0.041, False)]


@pytest.mark.parametrize(
    ("source", "config"), [("demo", {"reread": True}), (None, {"tickers": ["SPY"]})]
)
def test_configuration_that_would_do_nothing_is_refused(job, source, config):
    job.add(MON)
    job.set(source=source or job.source)
    assert f"{next(iter(config))} is for a" in error_text(job.run(["spy_chain"], spy_chain=config))
    assert not job.data.exists()


def test_a_new_vendor_is_one_file(job, tmp_path, monkeypatch):
    (tmp_path / "acme.py").write_text(
        "from datetime import date\n"
        "from tests.ingest.synthetic import make_chain\n"
        "from vol_assets.sources.protocol import Source\n"
        "class Acme(Source):\n"
        "    def chains(self, ticker):\n"
        "        return [make_chain(date(2025, 3, 10), ticker, source='acme')]\n"
        "def connect():\n"
        "    return Acme()\n"
    )
    job.set(source="acme", tickers="XND")
    assert "none of demo, yahoo" in error_text(job.run(["spy_chain"]))
    monkeypatch.setattr(vendors, "__path__", [*vendors.__path__, str(tmp_path)])
    job.succeed()
    assert job.sql("SELECT ticker, source FROM param_timeseries") == [("XND", "acme")]


def test_a_missing_or_empty_source_is_named(job):
    assert "chains" in error_text(job.run())
    job.set(source=job.source / "typo.csv")
    assert "typo.csv" in error_text(job.run())


def test_a_file_without_a_ticker_takes_only_one_that_the_user_names(job):
    write_chain(job.source / "bare.csv", make_chain(MON), named=False)
    assert "VOL_TICKERS" in error_text(job.run(["spy_chain"]))
    job.set(tickers="XSP,SPY")
    assert "VOL_TICKERS" in error_text(job.run(["spy_chain"]))
    job.set(tickers="xsp")
    job.succeed(["spy_chain"])
    job.set(tickers="XND")
    write_chain(job.source / "next.csv", make_chain(TUE), named=False)
    job.succeed(["spy_chain"])
    assert job.sql("SELECT ticker, trade_date FROM snapshots ORDER BY 2") == [
        ("XSP", MON),
        ("XND", TUE),
    ]


def test_a_file_that_was_still_being_copied_is_read_again(job):
    path = write_chain(job.source / "day.csv", make_chain(MON))
    whole, stamp = path.read_text(), path.stat().st_mtime_ns
    path.write_text(whole[: whole.index("\n", len(whole) // 2)])
    os.utime(path, ns=(stamp, stamp))
    job.succeed()
    path.write_text(whole)
    os.utime(path, ns=(stamp, stamp))
    job.succeed()
    assert job.column("SELECT snapshot_id FROM param_timeseries") == [make_chain(MON).snapshot_id]
    assert job.column("SELECT count(DISTINCT expiry) FROM implied_vols") == [5]


def test_a_bad_rates_path_fails_the_run_but_not_the_capture(job):
    job.add(MON)
    job.set(rates=job.source / "typo")
    assert "VOL_RATES" in error_text(job.run())
    (job.source / f"{MON}.csv").unlink()
    job.set(rates=job.rates)
    job.succeed(["tbill_rate", "market_surface", "daily_calibration", "param_timeseries"])
    assert job.marked_days() == [MON]


def test_the_demo_and_real_chains_never_share_a_rate(job, monkeypatch):
    demo_day = simulate_market()[0]
    monkeypatch.setattr(demo, "demo_chains", lambda: [demo_day.chain()])
    write_chain(job.source / "real.csv", make_chain(demo_day.trade_date))
    job.rates.write_text(rates_text(date(2023, 1, 31), start=date(2023, 1, 3)))
    job.succeed()
    job.set(source="demo")
    job.succeed()
    flags = "SELECT ticker, curve IS NULL, rate_is_stale FROM surfaces ORDER BY ALL"
    assert job.sql(flags) == [("DEMO", False, False), ("XSP", True, True)]
    job.rates.write_text("DATE,DGS3MO\n2023-12-29,5.40\n")
    job.set(source=job.source)
    job.succeed()
    rates = job.column("SELECT rate FROM param_timeseries ORDER BY ticker")
    assert rates == [DEMO_RATE, pytest.approx(0.0533, abs=1e-4)]


def test_the_ui_gets_pictures_schemas_and_numbers(job):
    job.add(MON)
    shown = metadata(job.succeed(), "param_timeseries")
    assert all("data:image/svg+xml;base64," in shown[name] for name in ("latest_fit", "history"))
    assert shown["XSP/sqrt_v0"] == pytest.approx(true_params(MON).v0 ** 0.5, rel=0.01)
    assert "rmse_bp" in [column.name for column in shown["dagster/column_schema"].columns]
