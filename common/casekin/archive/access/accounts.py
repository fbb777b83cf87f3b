"""Who may use the gateway: people with passwords, and programs with tokens."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from sqlalchemy import Connection, Table, bindparam, delete, exists, insert, select, update
from werkzeug.security import check_password_hash, generate_password_hash

from casekin.api.access import Invitation
from casekin.archive.access import audit
from casekin.archive.db.database import AnyRow, Archive, inserting
from casekin.archive.db.tables import case_lists, collections, invitations, jobs, tokens, users
from casekin.errors import InputError, NotFoundError
from casekin.roles import OPERATOR, Actor, Role

INVITATION_SECONDS = 24 * 3600
PASSWORD_LENGTHS = range(10, 257)
_USER = select(users).where(users.c.name == bindparam("name"))
_TOKEN = select(tokens.c.name, tokens.c.role).where(tokens.c.digest == bindparam("digest"))


@dataclass(frozen=True)
class Link:
    secret: str
    address: str
    grants: str  # For the audit log.


def invite(archive: Archive, name: str | None, role: Role, *, reset: bool = False) -> Link:
    """Make a one-time link that sets a user's password. Older links lapse.

    Whoever holds the link gets the account, so one that exists must be asked for by `reset`. It
    keeps its own role.
    """
    secret, name = secrets.token_urlsafe(24), None if name is None else _checked_name(name)
    row = {"digest": _digest(secret), "user_name": name}
    with archive.writing() as db:
        user = db.execute(_USER, {"name": name}).first()
        if user and user.sso_subject:
            raise InputError(f'"{name}" signs in at the identity provider, and has no password.')
        if reset and not user:
            raise NotFoundError(f'There is no user "{name}".')
        if user and not reset:
            raise InputError(
                f'"{name}" has an account already, as {user.role}. Choose another name or, to let '
                "this person set a new password, reset it (--reset)."
            )
        role = Role(user.role) if user else role
        older = delete(invitations).where(invitations.c.user_name.is_not_distinct_from(name))
        expiries = db.scalars(older.returning(invitations.c.expires_at)).all()
        if name and not user and max(expiries, default=0) < time.time():
            _disown(db, name)  # This may be a namesake of someone who never came.
        until = time.time() + INVITATION_SECONDS
        db.execute(insert(invitations), row | {"role": role, "expires_at": until})
    address = f"{archive.settings.browser_url}/welcome/{secret}"
    return Link(secret, address, role + ", a new password" * reset)


def list_invitations(archive: Archive) -> list[Invitation]:
    """The links that still work, other than that of a first run."""
    columns = invitations.c["user_name", "role", "expires_at"]
    is_open = invitations.c.user_name.is_not(None), invitations.c.expires_at > time.time()
    named = select(*columns, users.c.id).outerjoin(users, users.c.name == invitations.c.user_name)
    with archive.reading() as db:
        return [
            Invitation(
                r.user_name, Role(r.role), datetime.fromtimestamp(r.expires_at, UTC), bool(r.id)
            )
            for r in db.execute(named.where(*is_open).order_by("user_name"))
        ]


def withdraw_invitation(archive: Archive, name: str) -> None:
    with archive.writing() as db:
        name = _checked_name(name)
        if not db.execute(delete(invitations).filter_by(user_name=name)).rowcount:
            raise NotFoundError(f'There is no invitation for "{name}".')
        if not db.scalar(select(users.c.id).filter_by(name=name)):
            _disown(db, name)


def invited_name(archive: Archive, secret: str) -> str | None:
    with archive.reading() as db:
        name: str | None = _invitation(db, secret).user_name
    return name


def accept(archive: Archive, secret: str, chosen_name: str, password: str) -> AnyRow:
    if len(password) not in PASSWORD_LENGTHS:
        raise InputError(
            f"A password needs {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters."
        )
    fresh = {"password_hash": generate_password_hash(password), "stamp": secrets.token_hex(8)}
    with archive.writing() as db:
        invitation = _invitation(db, secret)
        account = {
            "name": invitation.user_name or _checked_name(chosen_name),
            "role": invitation.role,
        }
        if (user := db.execute(_USER, {"name": account["name"]}).first()) and user.role != account[
            "role"
        ]:
            raise NotFoundError("This link was made for another role. Ask for a new one.")
        db.execute(delete(invitations).where(invitations.c.digest == _digest(secret)))
        upsert = inserting(db, users).on_conflict_do_update(index_elements=["name"], set_=fresh)
        return db.execute(upsert.returning(users), fresh | account).one()


def sso_user(archive: Archive, subject: str, name: str, role: Role) -> AnyRow:
    """Find or make the account of someone whom the identity provider vouches for.

    It is found by the provider's subject, so a name can never take over a local account.
    """
    with archive.writing() as db:
        if user := db.execute(select(users).where(users.c.sso_subject == subject)).first():
            changed = update(users).where(users.c.id == user.id).values(role=role)
            return db.execute(changed.returning(users)).one()
        name = re.sub(r"[^\w.@+-]", "-", name.lower())[:50]
        is_invited = db.scalar(select(exists().where(invitations.c.user_name == name)))
        if not name or is_invited or db.execute(_USER, {"name": name}).first():
            name = f"{name}-{_digest(subject)[:8]}"
        row = {"name": name, "role": role, "sso_subject": subject, "stamp": secrets.token_hex(8)}
        return db.execute(insert(users).returning(users), row).one()


def canonical_name(name: str) -> str:
    return name.replace("\0", "").strip().lower()


def find_user(archive: Archive, name: str) -> AnyRow | None:
    with archive.reading() as db:
        return db.execute(_USER, {"name": canonical_name(name)}).first()


def authenticate(archive: Archive, name: str, password: str) -> AnyRow | None:
    """An unknown name takes as long as a wrong password."""
    user = find_user(archive, name)
    is_right = check_password_hash((user and user.password_hash) or _decoy(), password)
    if user and not is_right:  # An unknown name may be a password, typed in the wrong field.
        audit.record(archive, user.name, "refused", "", "a wrong password")
    return user if is_right else None


def end_sessions(archive: Archive, name: str) -> None:
    with archive.writing() as db:
        db.execute(update(users).where(users.c.name == name).values(stamp=secrets.token_hex(8)))


def list_users(archive: Archive) -> list[Actor]:
    return _listed(archive, users)


def set_role(archive: Archive, name: str, role: Role) -> None:
    changed = update(users).where(users.c.name == _checked_name(name)).values(role=role)
    with archive.writing() as db:
        if not db.execute(changed).rowcount:
            raise NotFoundError(f'There is no user "{name}".')
        # A link that was made for one role must not open another.
        db.execute(delete(invitations).filter_by(user_name=_checked_name(name)))


def remove_user(archive: Archive, name: str) -> None:
    name = _checked_name(name)
    with archive.writing() as db:
        invited = db.execute(delete(invitations).where(invitations.c.user_name == name)).rowcount
        if not db.execute(delete(users).where(users.c.name == name)).rowcount + invited:
            raise NotFoundError(f'There is no user "{name}".')
        _disown(db, name)


def create_token(archive: Archive, name: str, role: Role) -> str:
    secret = "ck_" + secrets.token_urlsafe(32)
    row = {"name": _checked_name(name), "role": role, "digest": _digest(secret)}
    with archive.writing() as db:
        if not db.scalar(
            inserting(db, tokens).on_conflict_do_nothing().returning(tokens.c.id), row
        ):
            raise InputError(f'A token named "{name}" exists. Revoke it, or choose another name.')
    return secret


def token_actor(archive: Archive, secret: str) -> Actor | None:
    with archive.reading() as db:
        row = db.execute(_TOKEN, {"digest": _digest(secret)}).first()
    return Actor(f"token:{row.name}", Role(row.role)) if row else None


def list_tokens(archive: Archive) -> list[Actor]:
    return _listed(archive, tokens)


def revoke_token(archive: Archive, name: str) -> None:
    name = _checked_name(name)
    with archive.writing() as db:
        if not db.execute(delete(tokens).where(tokens.c.name == name)).rowcount:
            raise NotFoundError(f'There is no token "{name}".')
        _disown(db, f"token:{name}")


def _disown(db: Connection, name: str) -> None:
    """What they own passes to the admins, and their shares end. A namesake inherits neither."""
    for owned in (case_lists, jobs):
        db.execute(update(owned).filter_by(owner=name).values(owner=OPERATOR.name))
    for row in db.execute(select(*collections.c["id", "owner", "shared_with"])).all():
        owner = OPERATOR.name if row.owner == name else row.owner
        left = {
            "owner": owner,
            "shared_with": [other for other in row.shared_with if other != name],
        }
        db.execute(update(collections).where(collections.c.id == row.id).values(left))


def _listed(archive: Archive, table: Table) -> list[Actor]:
    with archive.reading() as db:
        rows = db.execute(select(table).order_by(table.c.name))
        return [Actor(row.name, Role(row.role)) for row in rows]


def _invitation(db: Connection, secret: str) -> AnyRow:
    """The nameless link of a first run lapses once anybody has an account."""
    valid = invitations.c.digest == _digest(secret), invitations.c.expires_at > time.time()
    row = db.execute(select(invitations).where(*valid).with_for_update()).first()
    if row is None or (row.user_name is None and db.scalar(select(users.c.id).limit(1))):
        raise NotFoundError("This link has been used or has expired. Ask for a new one.")
    return row


def _checked_name(name: str) -> str:
    name = canonical_name(name)
    if not re.fullmatch(r"[\w.@+-]{1,64}", name):
        raise InputError("A name is 1 to 64 letters, digits or . @ + - _ signs, without spaces.")
    return name


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


@cache
def _decoy() -> str:
    return generate_password_hash(secrets.token_hex())
