"""Secrets, derived from random keys in the data folder."""

import hmac
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Literal

from casekin.durable import write_durably
from casekin.settings import Settings

# A backup needs this key to recognise its erasures, but must not hold the one that signs people in.
ERASURES_KEY, SECRET_KEY = "erasures.key", "secret.key"


def secret_for(
    settings: Settings, purpose: Literal["sessions", "index", "operator", "cache"]
) -> str:
    return hmac.new(_key(settings.data_dir / SECRET_KEY), purpose.encode(), "sha256").hexdigest()


def erasures_key(settings: Settings) -> bytes:
    return _key(settings.data_dir / ERASURES_KEY)


def _key(path: Path) -> bytes:
    if not path.exists():
        with suppress(FileExistsError):  # Another service was first.
            write_durably(path, secrets.token_bytes(32), replace=False)
    return path.read_bytes()


def export_issuer(settings: Settings) -> str:
    """Of this archive's pseudonyms, in an export. Backups hold its key."""
    return f"CASEKIN-{tag_of(erasures_key(settings), 'exports')}"


def substitute_accession(key: bytes, study: int, study_uid: str) -> str:
    """Its number alone could mean another study in another archive, or after a restore."""
    return f"CK-S{study}-{tag_of(key, study_uid)}"


def tag_of(key: bytes, text: str) -> str:
    return hmac.digest(key, text.encode(), "sha256")[:4].hex()
