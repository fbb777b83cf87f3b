"""The API for accounts and tokens."""

from flask import Blueprint
from pydantic import BaseModel, Field

from casekin.archive import accounts
from casekin.contracts import Contract, Text
from casekin.errors import InputError
from casekin.roles import Actor, Role
from casekin_gateway.access import actor, allow, audited
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers

api = Blueprint("people", __name__, url_prefix="/api/v1")


class People(BaseModel):
    users: list[Actor]
    tokens: list[Actor]
    invitations: list[accounts.Invitation]


class Grant(Contract):
    name: Text
    role: Role = Role.READER


class NewInvitation(Grant):
    reset: bool = Field(False, description="Let someone who has an account set a new password.")


class Secret(BaseModel):
    """It is shown only once."""

    secret: str


@api.get("/me")
@allow(Role.READER)
@answers(Grant)
def me() -> Grant:
    """Who you are."""
    return Grant(name=actor().name, role=actor().role)


@api.get("/people")
@allow(Role.ADMIN)
@answers(People)
def list_people() -> People:
    """The accounts and tokens."""
    return People(
        users=accounts.list_users(backends.archive),
        tokens=accounts.list_tokens(backends.archive),
        invitations=accounts.list_invitations(backends.archive),
    )


@api.post("/invitations")
@allow(Role.ADMIN, "changed")
@answers(Secret)
def invite(json: NewInvitation) -> Secret:
    """A one-time link with which a person sets, or resets, their password."""
    link = accounts.invite(backends.archive, json.name, json.role, reset=json.reset)
    audited(f"user {accounts.canonical_name(json.name)}", detail=link.grants)
    return Secret(secret=link.address)


@api.delete("/invitations/<name>")
@allow(Role.ADMIN, "changed")
@answers(None, 204)
def withdraw_invitation(name: str) -> tuple[str, int]:
    """Make a link stop working. An account that exists stays as it is."""
    accounts.withdraw_invitation(backends.archive, name)
    audited(f"user {name}")
    return "", 204


@api.put("/users")
@allow(Role.ADMIN, "changed")
@answers(None, 204)
def set_role(json: Grant) -> tuple[str, int]:
    """Change someone else's role."""
    accounts.set_role(backends.archive, _another(json.name), json.role)
    audited(detail=json.role)
    return "", 204


@api.delete("/users/<name>")
@allow(Role.ADMIN, "changed")
@answers(None, 204)
def remove_user(name: str) -> tuple[str, int]:
    """Delete someone else's account."""
    accounts.remove_user(backends.archive, _another(name))
    return "", 204


@api.post("/tokens")
@allow(Role.ADMIN, "changed")
@answers(Secret)
def create_token(json: Grant) -> Secret:
    """A token for a program."""
    audited(f"token {json.name}", detail=json.role)
    return Secret(secret=accounts.create_token(backends.archive, json.name, json.role))


@api.delete("/tokens/<name>")
@allow(Role.ADMIN, "changed")
@answers(None, 204)
def revoke_token(name: str) -> tuple[str, int]:
    """Make a token stop working."""
    accounts.revoke_token(backends.archive, name)
    audited(f"token {name}")
    return "", 204


def _another(name: str) -> str:
    if accounts.canonical_name(name) == actor().name:
        raise InputError("Ask another admin to change your own account.")
    audited(f"user {name}")
    return name
