import base64
import re
from datetime import date, timedelta
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from vol_assets.report.pictures import history_picture, training_picture
from vol_assets.report.svg import Chart, Series, draw_charts


def parsed(markdown):
    return ElementTree.fromstring(base64.b64decode(re.search(r"base64,(.*)\)", markdown)[1]))


def history(days):
    columns = ["sqrt_v0", "theta", "kappa", "xi", "rho", "rmse_bp"]
    return pd.DataFrame(np.random.default_rng(0).random((days, 6)), columns=columns).assign(
        trade_date=[date(2020, 1, 2) + timedelta(day) for day in range(days)],
        realised_vol=np.nan,
        regime=["stressed" if day % 1000 < 2 else None for day in range(days)],
    )


def test_a_point_lies_level_with_its_tick_and_a_gap_breaks_the_line():
    series = Series("a", "red", [1, 2, 3, 4], [10, 30, np.nan, 50])
    paths = list(
        ElementTree.fromstring(draw_charts("", [Chart("", [series])])).iterfind(".//{*}path")
    )
    ticks = [
        float(re.match(r"M0 (.*)H", p.get("d"))[1]) for p in paths if p.get("stroke") == "#ddd"
    ]
    line = next(path.get("d") for path in paths if path.get("stroke") == "red")
    assert [float(y) for y in re.findall(r",([\d.]+)", line)] == ticks[::2]
    assert line.count("M") == 2


@pytest.mark.parametrize("days", [1, 2, 5000])
def test_a_history_of_any_length_is_a_small_picture_whose_title_stays_text(days):
    picture = history_picture(history(days), "</text><b>&\x07")
    texts = list(parsed(picture).itertext())
    assert "</text><b>&" in texts and any(text.startswith("202") for text in texts)
    assert len(picture) < 20_000 and b"nan" not in ElementTree.tostring(parsed(picture))


def test_training_is_drawn_on_a_log_scale():
    texts = set(parsed(training_picture([(1, 1, 1, 0), (1e-4, 1e-4, 1e-4, 0)])).itertext())
    assert {"1", "0.1", "0.01", "0.001", "0.0001"} <= texts
