from pathlib import Path

from vol_assets.settings import Settings


def test_blank_variables_mean_the_defaults(monkeypatch):
    for name in ("SOURCE", "RATES", "TICKERS", "DATA_DIR", "WEBHOOK_URL"):
        monkeypatch.setenv(f"VOL_{name}", " ")
    settings = Settings.from_env()
    assert (settings.source, settings.rates, settings.tickers) == ("yahoo", "fred", ("SPY",))
    assert (settings.file_ticker, settings.webhook_url) == (None, None)
    assert settings.data_dir == Path.cwd() / "data"


def test_values_as_people_type_them(monkeypatch):
    monkeypatch.setenv("VOL_SOURCE", "Demo ")
    monkeypatch.setenv("VOL_RATES", "~/DTB3.csv")
    monkeypatch.setenv("VOL_TICKERS", "spy, qqq;SPY,")
    monkeypatch.setenv("VOL_WEBHOOK_URL", "https://chat.invalid/s3cret")
    settings = Settings.from_env()
    assert (settings.source, settings.rates) == ("demo", Path.home() / "DTB3.csv")
    assert (settings.tickers, settings.file_ticker) == (("SPY", "QQQ"), None)
    assert "s3cret" not in repr(settings) + settings.model_dump_json()
