"""The API for accounts and tokens."""

from casekin.api.access import Grant, NewInvitation, People, Secret
from casekin.archive.access import accounts
from casekin.errors import InputError
from casekin.roles import Role
from casekin_gateway.api.routing import route
from casekin_gateway.auth.access import actor, audited
from casekin_gateway.context import backends


@route("GET /me", Role.READER)
def me() -> Grant:
    """Who you are."""
    return Grant(name=actor().name, role=actor().role)


@route("GET /people", Role.ADMIN)
def list_people() -> People:
    """The accounts and tokens."""
    return People(
        users=accounts.list_users(backends.archive),
        tokens=accounts.list_tokens(backends.archive),
        invitations=accounts.list_invitations(backends.archive),
    )


@route("POST /invitations", Role.ADMIN, "changed")
def invite(json: NewInvitation) -> Secret:
    """A one-time link with which a person sets, or resets, their password."""
    link = accounts.invite(backends.archive, json.name, json.role, reset=json.reset)
    audited(f"user {accounts.canonical_name(json.name)}", detail=link.grants)
    return Secret(secret=link.address)


@route("DELETE /invitations/<name>", Role.ADMIN, "changed")
def withdraw_invitation(name: str) -> None:
    """Make a link stop working. An account that exists stays as it is."""
    accounts.withdraw_invitation(backends.archive, name)
    audited(f"user {name}")


@route("PUT /users", Role.ADMIN, "changed")
def set_role(json: Grant) -> None:
    """Change someone else's role."""
    accounts.set_role(backends.archive, _another(json.name), json.role)
    audited(detail=json.role)


@route("DELETE /users/<name>", Role.ADMIN, "changed")
def remove_user(name: str) -> None:
    """Delete someone else's account."""
    accounts.remove_user(backends.archive, _another(name))


@route("POST /tokens", Role.ADMIN, "changed")
def create_token(json: Grant) -> Secret:
    """A token for a program."""
    audited(f"token {json.name}", detail=json.role)
    return Secret(secret=accounts.create_token(backends.archive, json.name, json.role))


@route("DELETE /tokens/<name>", Role.ADMIN, "changed")
def revoke_token(name: str) -> None:
    """Make a token stop working."""
    accounts.revoke_token(backends.archive, name)
    audited(f"token {name}")


def _another(name: str) -> str:
    if accounts.canonical_name(name) == actor().name:
        raise InputError("Ask another admin to change your own account.")
    audited(f"user {name}")
    return name
