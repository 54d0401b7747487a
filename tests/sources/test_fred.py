from datetime import date
from urllib.parse import unquote

import pytest
import requests

from tests.ingest.servers import Servers, new_york
from tests.sources.files.samples import zipped
from vol_assets.sources.fred import fetch_rates
from vol_assets.sources.rates import RatesError

START = date(2025, 10, 8)


@pytest.fixture
def servers(monkeypatch):
    return Servers(monkeypatch, new_york(date(2025, 10, 15), 17))


def test_fred_is_asked_once_for_the_curve_as_the_library_would_ask(servers):
    servers.bodies["fred", None] = (
        "observation_date,DTB3,DGS2\n2025-10-07,4.1,\n2025-10-08,4.40,3.5\n2025-10-09,4.40,\n"
    )
    rates = fetch_rates(START)
    assert rates.index.tolist() == [START, date(2025, 10, 9)]
    assert rates.loc[START].to_dict() == pytest.approx({0.25: 0.04486, 2: 0.0347}, abs=1e-5)
    ((*_, request, options),) = servers.requests
    assert "/fredgraph.csv?id=DTB3,DGS1MO," in unquote(request.url)
    assert request.url.endswith("&cosd=2025-10-08")
    assert request.headers["User-Agent"] == requests.utils.default_user_agent()
    assert options["timeout"] == 20


def test_a_zip_with_a_table_for_each_frequency_is_one_curve(servers):
    servers.bodies["fred", None] = zipped(
        {
            "README.txt": "FRED Graph Observations",
            "daily.csv": "observation_date,DGS2\n2025-10-08,3.5\n",
            "daily,_close.csv": "observation_date,DTB3\n2025-10-08,4.40\n2025-10-09,4.40\n",
        }
    )
    rates = fetch_rates(START, sleep=servers.sleep)
    assert rates.index.tolist() == [START, date(2025, 10, 9)]
    assert rates.loc[START].to_dict() == pytest.approx({0.25: 0.04486, 2: 0.0347}, abs=1e-5)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no_network", "VOL_SOURCE=demo"),
        ("timeout", "ReadTimeout"),
        ("html", "503"),
        ("null_result", "FRED's reply"),
    ],
)
def test_fred_is_retried_and_its_failure_named(servers, fault, cause):
    servers.fault = lambda *_: fault
    with pytest.raises(RatesError, match=cause):
        fetch_rates(START, sleep=servers.sleep)
    assert servers.sleeps == [2, 4]
