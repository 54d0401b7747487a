"""The `VOL_*` environment variables, read in one place."""

import os
import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict, SecretStr

YAHOO = "yahoo"
DEMO = "demo"
FRED = "fred"
DEFAULT_CRON = "0 17-21 * * 1-5"


class Settings(BaseModel):
    """Where data comes from and where it goes. `.env.example` describes each variable."""

    model_config = ConfigDict(frozen=True)

    source: Path | str = YAHOO  # YAHOO, DEMO, or a file or folder
    rates: Path | str = FRED  # FRED, or a file
    named_tickers: tuple[str, ...] = ()  # empty unless the user set VOL_TICKERS
    data_dir: Path = Path("data")
    models_dir: Path = Path("models")
    cleaning: str = "{}"  # JSON, read only as a surface is built, so that a typo costs no chain
    cron: str = DEFAULT_CRON
    webhook_url: SecretStr | None = None

    @classmethod
    def from_env(cls) -> "Settings":
        """Read the environment as it is now. A blank variable counts as unset."""
        names = re.split(r"\s*[,;]\s*", _variable("VOL_TICKERS").upper())
        webhook_url = _variable("VOL_WEBHOOK_URL")
        return cls(
            source=_keyword_or_path(_variable("VOL_SOURCE", YAHOO), YAHOO, DEMO),
            rates=_keyword_or_path(_variable("VOL_RATES", FRED), FRED),
            named_tickers=tuple(dict.fromkeys(name for name in names if name)),
            data_dir=_path(_variable("VOL_DATA_DIR", "data")),
            models_dir=_path(_variable("VOL_MODELS_DIR", "models")),
            cleaning=_variable("VOL_CLEANING", "{}"),
            cron=_variable("VOL_CRON", DEFAULT_CRON),
            webhook_url=SecretStr(webhook_url) if webhook_url else None,
        )

    @property
    def tickers(self) -> tuple[str, ...]:
        """The tickers to fetch from Yahoo. Files bring their own."""
        return self.named_tickers or ("SPY",)

    @property
    def file_ticker(self) -> str | None:
        """The ticker of a file that names none: only ever one that the user gave, alone."""
        return self.named_tickers[0] if len(self.named_tickers) == 1 else None


def _variable(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _keyword_or_path(text: str, *keywords: str) -> Path | str:
    return text.lower() if text.lower() in keywords else _path(text)
