import math
import subprocess
import sys
from datetime import date
from html import escape

import dagster as dg
import pytest

from tests.defs.harness import error_text, metadata
from vol_assets import HedgingSpec, HestonParams, hedging_study
from vol_assets.definitions import defs
from vol_assets.defs import studies_config, surrogate
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.defs.studies_config import SubjectConfig

DAYS = date(2025, 3, 10), date(2025, 3, 11), date(2025, 3, 12)
PARAMS = {"kappa": 2.0, "theta": 0.04, "xi": 0.5, "rho": -0.7, "v0": 0.03}
QUICK = {
    "hedging_study": {"n_paths": 40, "n_days": 5},
    "hedge_backtest": {},
    "local_vol": {"n_paths": 1000, "n_steps": 5},
    "regime_study": {"n_days": 10, "n_markets": 2},
    "architecture_study": {"draws": 200, "steps": 2, "batch_size": 4},
}


def run(name, **config):
    return defs.resolve_implicit_global_asset_job_def().execute_in_process(
        {
            "ops": {name: {"config": QUICK[name] | config}},
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        },
        asset_selection=[dg.AssetKey(name)],
        raise_on_error=False,
    )


def figures(job, name, **config):
    result = run(name, **config)
    assert result.success, error_text(result)
    found = metadata(result, name)
    report = job.data / "studies" / f"{name}.html"
    assert found.pop("report") == str(report)
    assert "Plotly.newPlot" in report.read_text(encoding="utf-8")
    assert f"<p>{escape(found.pop('summary')[:30])}" in report.read_text(encoding="utf-8")
    assert all(math.isfinite(value) for key, value in found.items() if key != "subject")
    return found


def test_a_study_depends_on_what_it_reads_and_describes_its_configuration():
    graph = defs.resolve_asset_graph()
    reads = {
        "hedging_study": {"param_timeseries"},
        "local_vol": {"param_timeseries", "fair_surface"},
        "hedge_backtest": {"param_timeseries"},
        "regime_study": set(),
        "architecture_study": set(),
        "calibration_benchmark": {"param_timeseries"},
    }
    for name, parents in reads.items():
        node = graph.get(dg.AssetKey(name))
        assert node.group_name == "studies"
        assert {key.to_user_string() for key in node.parent_keys} == parents
        fields = node.assets_def.op.config_schema.as_field().config_type.fields
        assert all(field.description for field in fields.values())


def test_the_studies_of_stored_marks(job):
    assert "--select group:daily" in error_text(run("hedging_study"))
    job.start_with(*DAYS)
    (ticker, rmse_bp), *_ = job.sql(
        "SELECT ticker, rmse_bp FROM param_timeseries ORDER BY trade_date"
    )
    assert figures(job, "hedging_study")["subject"] == f"{ticker} on {DAYS[-1]}"
    job.succeed(["fair_surface"])
    found = figures(job, "local_vol", ticker=f" {ticker.lower()}", trade_date=str(DAYS[0]))
    assert found["heston_rmse_bp"] == pytest.approx(rmse_bp, 1e-3)
    assert found["local_vol_gap"] < 0.005 and found["misplaced_probability"] < 0.01  # from Heston

    shown = metadata(run("hedge_backtest", warm_up=1), "hedge_backtest")
    assert shown["nights"] == 2 and "ending 2025-03-11 to 2025-03-12" in shown["summary"]
    assert "too few" in shown["summary"] and "heston/low" not in shown
    assert {"heston/ratio", "heston++/ratio", "estimated/ratio"} < shown.keys()
    assert "Plotly.newPlot" in (job.data / "studies/hedge_backtest.html").read_text("utf-8")

    def subject(**config):
        return SubjectConfig(**config).subject(DatabaseResource(settings=SettingsResource())).label

    for config, cause in [
        ({"ticker": "QQQ"}, f"QQQ has no mark. These tickers have: {ticker}"),
        ({"trade_date": "2025-03-08"}, "nearest is on 2025-03-10"),
        ({"trade_date": "3/10/25"}, "is not a date, such as 2024-06-21"),
        ({"ticker": ticker, "params": PARAMS}, "not both"),
        ({"params": PARAMS | {"rho": -70.0}}, "rho must be from"),
    ]:
        with pytest.raises((dg.Failure, ValueError), match=cause):
            subject(**config)


@pytest.mark.parametrize(
    ("stored", "configured", "default"),
    [
        (["DEMO"], "", "DEMO"),
        (["DEMO", "XSP", "OLD"], "QQQ,old", "OLD"),
        (["DEMO", "XSP", "OLD"], "DEMO,OLD", "OLD"),
        (["DEMO", "XSP", "OLD"], "QQQ", "XSP"),
    ],
)
def test_the_default_is_the_first_configured_ticker_and_a_real_one_before_demo(
    monkeypatch, stored, configured, default
):
    monkeypatch.setenv("VOL_TICKERS", configured)
    monkeypatch.setattr(studies_config, "marked_tickers", lambda db: stored)
    assert studies_config.marked_ticker(None, None, SettingsResource()) == default


def test_given_parameters_need_no_database_and_match_the_plain_function(job):
    plain = hedging_study(HestonParams(**PARAMS), HedgingSpec(**QUICK["hedging_study"]))
    found = figures(job, "hedging_study", params=PARAMS)
    assert found.pop("subject") == "given parameters"
    assert found == pytest.approx(plain.headline, 1e-3)
    assert not (job.data / "vol.duckdb").exists()


def test_the_figures_are_rounded_and_those_that_are_undefined_are_left_out(job):
    found = metadata(run("local_vol", params=PARAMS | {"xi": 0.0, "v0": 0.09}), "local_vol")
    assert "local vol is 29.95%" in found["summary"]  # √(0.04 + 0.05·e^(−2/365))
    assert found["one_day_local_vol"] == 0.2995
    assert not {"one_day_skew_ratio", "sabr_rmse_bp", "local_vol_gap"} & set(found)


def test_the_regime_study(job):
    found = figures(job, "regime_study", break_day=7)
    assert (found["largest_move_day"], found["delay_days"], found["false_alarms"]) == (7, 0, 0)


def test_the_architecture_study_writes_only_its_report(job, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("vol_assets.studies.architectures.training._TIMING_ROUNDS", 1)
    job.set(models_dir=tmp_path / "models")
    before = set(tmp_path.rglob("*"))
    assert figures(job, "architecture_study")["lattice_mlp/weights"] == 17_328
    written = [path.name for path in set(tmp_path.rglob("*")) - before if path.is_file()]
    assert written == ["architecture_study.html"]


def test_without_torch_the_architecture_study_names_the_extra(job, monkeypatch):
    monkeypatch.setattr(surrogate, "find_spec", lambda name: None)
    assert 'extra "train"' in error_text(run("architecture_study"))


def test_the_python_api_loads_no_heavy_library():
    heavy = "{'torch', 'dagster', 'plotly', 'scipy.stats'}"
    script = f"import sys, vol_assets; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
