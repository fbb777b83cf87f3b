"""Secrets, all derived from one random key in the data folder."""

import hmac
import secrets
from contextlib import suppress
from typing import Literal

from casekin.durable import write_durably
from casekin.settings import Settings


def secret_for(
    settings: Settings, purpose: Literal["sessions", "index", "operator", "erasures"]
) -> str:
    path = settings.data_dir / "secret.key"
    if not path.exists():
        with suppress(FileExistsError):  # Another service was first.
            write_durably(path, secrets.token_bytes(32), replace=False)
    return hmac.new(path.read_bytes(), purpose.encode(), "sha256").hexdigest()
