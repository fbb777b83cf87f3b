"""Every setting, read from `CASEKIN_*` environment variables."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

Port = Annotated[int, Field(ge=1, le=65535)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CASEKIN_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("~/.casekin")
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None

    http_host: str = "127.0.0.1"
    http_port: Port = 8400
    dicom_host: str = "127.0.0.1"
    dicom_port: Port = 11112
    ae_title: str = Field("CASEKIN", pattern=r"^[ -\[\]-~]{1,16}$")
    index_host: str = "127.0.0.1"
    index_port: Port = 8401

    workers: int = Field(min(4, os.cpu_count() or 1), ge=1)
    quiet_seconds: float = Field(60, gt=0)
    lease_seconds: float = Field(20, ge=2)
    lesion_fraction: float = Field(0.4, ge=0.1, le=0.95)

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @property
    def gateway_url(self) -> str:
        return _url(self.http_host, self.http_port)

    @property
    def index_url(self) -> str:
        return _url(self.index_host, self.index_port)


def reachable(host: str) -> str:
    """Where to connect to a service on this machine that listens on `host`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _url(host: str, port: int) -> str:
    return f"http://{address(reachable(host), port)}"
