"""The `VOL_*` environment variables, read in one place."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from dotenv import dotenv_values
from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

YAHOO = "yahoo"
DEMO = "demo"
FRED = "fred"
DEFAULT_CRON = "0 17-21 * * 1-5"


class Settings(BaseSettings):
    """Where data comes from and where it goes. `.env.example` describes each variable."""

    model_config = SettingsConfigDict(frozen=True, env_prefix="VOL_", populate_by_name=True)

    source: Path | str = YAHOO  # a source's name, or a file or folder
    rates: Path | str | float = FRED  # FRED, a file, or one rate for every day and maturity
    named_tickers: Annotated[tuple[str, ...], NoDecode] = Field(
        default=(), validation_alias="VOL_TICKERS"
    )
    data_dir: Path = Path("data")
    models_dir: Path = Path("models")
    book: Path | None = None
    trades: Path | None = None
    products: Path | None = None
    dividends: Path | None = None
    # These two are JSON, and are parsed only after the capture, so that a typo costs no chain.
    cleaning: str = "{}"
    fit: str = "{}"
    scheduler: str | None = None  # the address of a Dask scheduler
    cron: str = DEFAULT_CRON
    webhook_url: SecretStr | None = None

    @property
    def tickers(self) -> tuple[str, ...]:
        """The tickers to fetch from a vendor. Files bring their own."""
        return self.named_tickers or ("SPY",)

    @property
    def file_ticker(self) -> str | None:
        """The ticker of a file that names none: only ever one that the user gave, alone."""
        return self.named_tickers[0] if len(self.named_tickers) == 1 else None

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, values: dict[str, Any]) -> dict[str, Any]:
        stripped = {name: v.strip() if isinstance(v, str) else v for name, v in values.items()}
        return {name: value for name, value in stripped.items() if value != ""}

    @field_validator("named_tickers", mode="before")
    @classmethod
    def _split(cls, names: str | tuple[str, ...]) -> tuple[str, ...]:
        if isinstance(names, str):
            return tuple(dict.fromkeys(filter(None, re.split(r"\s*[,;]\s*", names.upper()))))
        return names

    @field_validator(
        "data_dir", "models_dir", "book", "trades", "products", "dividends", mode="plain"
    )
    @classmethod
    def _absolute(cls, path: Path | str | None) -> Path | None:
        return None if path is None else _path(path)

    @field_validator("source", mode="plain")
    @classmethod
    def _name_or_path(cls, text: str) -> Path | str:
        """A bare word names a source, unless it is a file or folder of the user's."""
        is_name = text.lower() in (YAHOO, DEMO) or (text.isidentifier() and not Path(text).exists())
        return text.lower() if is_name else _path(text)

    @field_validator("rates", mode="plain")
    @classmethod
    def _fred_number_or_path(cls, text: str) -> Path | str | float:
        with suppress(ValueError):
            return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        return FRED if text.lower() == FRED else _path(text)


def default_data_dir() -> Path:
    """The folder that a run started here would use: Dagster lets a line of `.env` override."""
    named = dotenv_values(".env").get("VOL_DATA_DIR")
    return _path(named) if named else Settings().data_dir


def _path(text: Path | str) -> Path:
    return Path(text).expanduser().absolute()
