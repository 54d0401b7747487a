from functools import partial

import numpy as np
import pandas as pd
import pytest

from vol_assets import HestonParams, heston_implied_vol, heston_price
from vol_assets.report.studies.benchmark import write_benchmark_report
from vol_assets.studies.benchmark import study
from vol_assets.studies.benchmark.fft_fit import onto_lattice
from vol_assets.studies.benchmark.study import BenchmarkSpec, calibration_benchmark

SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)


def quotes():
    k, maturity = (a.ravel() for a in np.meshgrid(np.linspace(-0.2, 0.1, 31), [0.2, 0.4, 0.6, 1.0]))
    return k, maturity, heston_implied_vol(SPY, k, maturity)


def test_the_lattice_takes_only_nodes_among_the_quotes():
    k, maturity, _ = quotes()
    k, maturity, vol = onto_lattice(k, maturity, (0.2 - 0.3 * k) * np.sqrt(1 + 0.1 / maturity))
    assert (set(maturity), len(k)) == ({0.25, 0.5, 1.0}, 15)
    assert vol == pytest.approx((0.2 - 0.3 * k) * np.sqrt(1 + 0.1 / maturity), rel=1e-12)


def test_the_baseline_prices_the_same_options():
    pytest.importorskip("QuantLib")
    from benchmarks.quantlib_prices import quantlib_prices

    k, maturity, _ = quotes()
    ours = heston_price(SPY, 1, np.exp(k), maturity, k >= 0)
    assert quantlib_prices(SPY, k, maturity)[0] == pytest.approx(ours, abs=1e-8)


def test_every_method_recovers_the_known_parameters(tmp_path, monkeypatch):
    pytest.importorskip("QuantLib")
    monkeypatch.setattr(study, "median_seconds", partial(study.median_seconds, budget=1e-6))
    monkeypatch.setattr(study.subprocess, "check_call", lambda command, env: exec(command[-1], {}))
    stored = pd.DataFrame(
        dict(zip(("log_moneyness", "maturity", "implied_vol"), quotes(), strict=True))
    )
    result = calibration_benchmark(BenchmarkSpec(kappa=1.7, sizes=[50]), quotes=stored)
    known, fitted = result.cases["known"], result.cases["stored"]
    assert len(known) == len(fitted) == 5
    assert known["kappa"].tolist() == pytest.approx([1.7] * 5, rel=2e-3)
    assert known["recovery_error"].max() < 2e-3
    rmse = fitted.set_index("method")["rmse_bp"]
    assert rmse.drop("FFT").max() < 0.1 < rmse["FFT"]
    assert result.headline["stored/exact/rmse_bp"] == rmse["exact"]
    page = write_benchmark_report(result, tmp_path / "report.html", "<b>SPY").read_text("utf-8")
    assert "The stored surface: &lt;b&gt;SPY" in page
