from pathlib import Path

import pytest

from vol_assets import load_fair_surface
from vol_assets.settings import Settings


def test_blank_variables_mean_the_defaults(monkeypatch):
    for name in ("SOURCE", "RATES", "TICKERS", "DATA_DIR", "WEBHOOK_URL"):
        monkeypatch.setenv(f"VOL_{name}", " ")
    settings = Settings()
    assert (settings.source, settings.rates, settings.tickers) == ("yahoo", "fred", ("SPY",))
    assert (settings.file_ticker, settings.webhook_url) == (None, None)
    assert settings.data_dir == Path.cwd() / "data"


def test_values_as_people_type_them(monkeypatch):
    monkeypatch.setenv("VOL_SOURCE", "Demo ")
    monkeypatch.setenv("VOL_RATES", "~/DTB3.csv")
    monkeypatch.setenv("VOL_TICKERS", "spy, qqq;SPY,")
    monkeypatch.setenv("VOL_WEBHOOK_URL", "https://chat.invalid/s3cret")
    settings = Settings()
    assert (settings.source, settings.rates) == ("demo", Path.home() / "DTB3.csv")
    assert (settings.tickers, settings.file_ticker) == (("SPY", "QQQ"), None)
    assert "s3cret" not in repr(settings) + settings.model_dump_json()


def test_a_rate_may_be_a_number_and_a_bare_word_may_be_a_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VOL_SOURCE", "Chains")
    for text in ("0.045", "4.5%"):
        monkeypatch.setenv("VOL_RATES", text)
        assert Settings().rates == 0.045
    assert Settings().source == "chains"
    (tmp_path / "Chains").mkdir()
    assert Settings().source == tmp_path / "Chains"


def test_python_finds_the_folder_that_the_env_file_names(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VOL_DATA_DIR", "exported")
    for line, folder in ("# VOL_DATA_DIR=x", "exported"), ('VOL_DATA_DIR="my marks"', "my marks"):
        (tmp_path / ".env").write_text(f"{line}\nVOL_SOURCE=demo\n")
        with pytest.raises(LookupError, match=f"{folder}/fair_surfaces holds no"):
            load_fair_surface("SPY")
