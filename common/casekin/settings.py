"""Every setting, read from `CASEKIN_*` environment variables."""

import ipaddress
import os
import platform
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    SecretStr,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from casekin.api.analysis import AnalysisSettings
from casekin.status import Queue

AE_TITLE = r"[ -\[\]-~]{1,16}"
URL_SCHEMES: dict[str | None, tuple[str, ...]] = {
    "database_url": ("postgresql://", "postgres://", "postgresql+psycopg://"),
    "broker_url": ("redis://", "rediss://"),
}
File = Annotated[FilePath, AfterValidator(Path.absolute)]  # Commands run in other folders too.
Port = Annotated[int, Field(ge=1, le=65535)]
NodeAddress = Annotated[str, Field(pattern=rf"^{AE_TITLE}@[^@\s]+:\d{{1,5}}$")]
CommaSeparated = BeforeValidator(
    lambda value: [*map(str.strip, value.split(","))] if isinstance(value, str) else value
)


class Settings(BaseSettings, AnalysisSettings):
    model_config = SettingsConfigDict(
        env_prefix="CASEKIN_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    url: str | None = Field(None, pattern=r"^https?://[^/]")
    token: SecretStr | None = None

    data_dir: Path = Path("~/.casekin")
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    log_format: Literal["text", "json"] = "text"

    http_host: str = "127.0.0.1"
    http_port: Port = 8400
    public_url: str | None = Field(None, pattern=r"^https?://[^/]+/?$")
    tls_certificate: File | None = None
    tls_key: File | None = None
    behind_proxy: bool = False
    idle_minutes: float = Field(30, gt=0)
    requests_per_minute: int = Field(3000, ge=1)
    upload_megabytes: int = Field(4096, ge=1)
    viewer_url: str | None = Field(None, pattern=r"^[a-z][a-z0-9+.-]*://")
    oidc_issuer: str | None = None
    oidc_client_id: str = "casekin"
    oidc_client_secret: SecretStr | None = None
    oidc_roles_claim: str | None = None
    oidc_scope: str | None = None

    dicom_host: str = "127.0.0.1"
    dicom_port: Port = 11112
    ae_title: str = Field("CASEKIN", pattern=f"^{AE_TITLE}$")
    allowed_senders: Annotated[list[str], NoDecode, CommaSeparated] = []
    dicom_tls_certificate: File | None = None
    dicom_tls_key: File | None = None
    dicom_tls_authority: File | None = None
    dicom_idle_seconds: float = Field(60, gt=0)
    pacs: NodeAddress | None = None
    export_node: NodeAddress | None = None
    backfill_pause_seconds: float = Field(5, ge=0)

    index_host: str = "127.0.0.1"
    index_port: Port = 8401

    workers: int = Field(min(4, os.cpu_count() or 1), ge=1)
    queues: Annotated[list[Queue], NoDecode, CommaSeparated, Field(min_length=1)] = list(Queue)
    quiet_seconds: float = Field(60, gt=0)
    lease_seconds: float = Field(20, ge=2)
    keep_originals_days: float | None = Field(None, ge=0)

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("database_url", "broker_url")
    @classmethod
    def _known_scheme(cls, url: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        schemes = URL_SCHEMES[info.field_name]
        if url and not url.get_secret_value().startswith(schemes):
            raise ValueError(f"it must start with {schemes[0]}, or be left unset")
        return url

    @field_validator("allowed_senders")
    @classmethod
    def _titles_and_networks(cls, senders: list[str]) -> list[str]:
        for title, _, network in (sender.rpartition("@") for sender in senders):
            if not re.fullmatch(AE_TITLE, title):
                raise ValueError("give each as an AE title and a network, such as PET1@10.1.2.0/24")
            ipaddress.ip_network(network, strict=False)
        return senders

    @property
    def heartbeat_file(self) -> Path:
        return self.data_dir / "workers" / "+".join([platform.node(), *self.queues])

    @property
    def gateway_url(self) -> str:
        """For commands on this machine."""
        scheme = "https" if self.tls_certificate else "http"
        return f"{scheme}://{address(reachable(self.http_host), self.http_port)}"

    @property
    def browser_url(self) -> str:
        return (self.public_url or self.gateway_url).rstrip("/")

    @property
    def index_url(self) -> str:
        return f"http://{address(reachable(self.index_host), self.index_port)}"


def reachable(host: str) -> str:
    """Where to connect to a service on this machine that listens on `host`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
