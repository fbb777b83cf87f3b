"""Who may use the gateway: people with passwords, and programs with tokens."""

import hashlib
import re
import secrets
import time
from functools import cache

from sqlalchemy import Connection, bindparam, delete, insert, select
from werkzeug.security import check_password_hash, generate_password_hash

from casekin.archive.database import AnyRow, Archive, inserting
from casekin.archive.tables import invitations, tokens, users
from casekin.errors import InputError, NotFoundError

INVITATION_SECONDS = 24 * 3600
PASSWORD_LENGTHS = range(10, 257)
_USER = select(users).where(users.c.name == bindparam("name"))
_TOKEN = select(tokens.c.name).where(tokens.c.digest == bindparam("digest"))


def invite(archive: Archive, name: str | None) -> str:
    """Return the secret of a one-time link that sets a user's password. Older links lapse."""
    secret, name = secrets.token_urlsafe(24), name and _checked_name(name)
    row = {
        "digest": _digest(secret),
        "user_name": name,
        "expires_at": time.time() + INVITATION_SECONDS,
    }
    with archive.writing() as db:
        db.execute(delete(invitations).where(invitations.c.user_name.is_not_distinct_from(name)))
        db.execute(insert(invitations), row)
    return secret


def invited_name(archive: Archive, secret: str) -> str | None:
    with archive.reading() as db:
        return _invited_name(db, secret)


def accept(archive: Archive, secret: str, chosen_name: str, password: str) -> AnyRow:
    if len(password) not in PASSWORD_LENGTHS:
        raise InputError(
            f"A password needs {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters."
        )
    hashed = {"password_hash": generate_password_hash(password)}
    with archive.writing() as db:
        name = _invited_name(db, secret) or _checked_name(chosen_name)
        db.execute(delete(invitations).where(invitations.c.digest == _digest(secret)))
        upsert = inserting(db, users).on_conflict_do_update(index_elements=["name"], set_=hashed)
        return db.execute(upsert.returning(users), hashed | {"name": name}).one()


def find_user(archive: Archive, name: str) -> AnyRow | None:
    with archive.reading() as db:
        return db.execute(_USER, {"name": name.strip().lower()}).first()


def authenticate(archive: Archive, name: str, password: str) -> AnyRow | None:
    """An unknown name takes as long as a wrong password."""
    user = find_user(archive, name)
    return user if check_password_hash(user.password_hash if user else _decoy(), password) else None


def user_names(archive: Archive) -> list[str]:
    with archive.reading() as db:
        return list(db.scalars(select(users.c.name).order_by(users.c.name)))


def remove_user(archive: Archive, name: str) -> None:
    name = name.strip().lower()
    with archive.writing() as db:
        invited = db.execute(delete(invitations).where(invitations.c.user_name == name)).rowcount
        if not db.execute(delete(users).where(users.c.name == name)).rowcount + invited:
            raise NotFoundError(f'There is no user "{name}".')


def create_token(archive: Archive, name: str) -> str:
    secret = "ck_" + secrets.token_urlsafe(32)
    row = {"name": _checked_name(name), "digest": _digest(secret)}
    with archive.writing() as db:
        if not db.execute(inserting(db, tokens).on_conflict_do_nothing(), row).rowcount:
            raise InputError(f'A token named "{name}" exists. Revoke it, or choose another name.')
    return secret


def token_name(archive: Archive, secret: str) -> str | None:
    with archive.reading() as db:
        name: str | None = db.scalar(_TOKEN, {"digest": _digest(secret)})
    return name


def token_names(archive: Archive) -> list[str]:
    with archive.reading() as db:
        return list(db.scalars(select(tokens.c.name).order_by(tokens.c.name)))


def revoke_token(archive: Archive, name: str) -> None:
    with archive.writing() as db:
        if not db.execute(delete(tokens).where(tokens.c.name == name.strip().lower())).rowcount:
            raise NotFoundError(f'There is no token "{name}".')


def _invited_name(db: Connection, secret: str) -> str | None:
    """The nameless link of a first run lapses once anybody has an account."""
    valid = invitations.c.digest == _digest(secret), invitations.c.expires_at > time.time()
    row = db.execute(select(invitations).where(*valid).with_for_update()).first()
    if row is None or (row.user_name is None and db.scalar(select(users.c.id).limit(1))):
        raise NotFoundError("This link has been used or has expired. Ask for a new one.")
    name: str | None = row.user_name
    return name


def _checked_name(name: str) -> str:
    name = name.strip().lower()
    if not re.fullmatch(r"[\w.@+-]{1,64}", name):
        raise InputError("A name is 1 to 64 letters, digits or . @ + - _ signs, without spaces.")
    return name


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


@cache
def _decoy() -> str:
    return generate_password_hash(secrets.token_hex())
