"""Commands for accounts, API tokens and the audit log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from casekin.roles import Role
from casekin_cli.output import AsJson, group, print_json, print_table, report

if TYPE_CHECKING:
    from casekin.archive.database import Archive

app = group()
users, tokens = group("Manage who can sign in."), group("Manage API tokens.")
app.add_typer(users, name="users")
app.add_typer(tokens, name="tokens")


@users.command()
def invite(
    name: str,
    role: Annotated[Role, Option(help="Of a new account.")] = Role.READER,
    reset: Annotated[bool, Option("--reset", help="They have an account already.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a one-time link with which a person sets, or resets, their password."""
    from casekin.archive import accounts
    from casekin_cli.local import audited, open_archive

    archive = open_archive(create=True)
    link = accounts.invite(archive, name, role, reset=reset)
    audited(archive, "changed", f"user {accounts.canonical_name(name)}", f"invite: {link.grants}")
    report(as_json, {"link": link.address}, link.address)


@users.command()
def invitations(as_json: AsJson = False) -> None:
    """List the links that still work."""
    from casekin.archive import accounts
    from casekin_cli.local import open_archive

    found = accounts.list_invitations(open_archive())
    (print_json if as_json else print_table)([*map(asdict, found)])


@users.command()
def withdraw(name: str) -> None:
    """Make a person's link stop working."""
    from casekin.archive import accounts

    with _changing("user", name, "withdraw_invitation") as archive:
        accounts.withdraw_invitation(archive, name)


@users.command("role")
def set_role(name: str, role: Role) -> None:
    """Change a person's role."""
    from casekin.archive import accounts

    with _changing("user", name, f"set_role: {role}") as archive:
        accounts.set_role(archive, name, role)


@users.command()
def remove(name: str) -> None:
    """Delete an account, and end its sessions."""
    from casekin.archive import accounts

    with _changing("user", name, "remove_user") as archive:
        accounts.remove_user(archive, name)


@users.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List the accounts."""
    from casekin.archive import accounts
    from casekin_cli.local import open_archive

    (print_json if as_json else print_table)([*map(asdict, accounts.list_users(open_archive()))])


@tokens.command()
def create(name: str, role: Role = Role.READER, as_json: AsJson = False) -> None:
    """Print a new token. It cannot be shown again."""
    from casekin.archive import accounts

    with _changing("token", name, f"create_token: {role}") as archive:
        token = accounts.create_token(archive, name, role)
    report(as_json, {"name": name, "role": role, "token": token}, token)


@tokens.command()
def revoke(name: str) -> None:
    """Make a token stop working."""
    from casekin.archive import accounts

    with _changing("token", name, "revoke_token") as archive:
        accounts.revoke_token(archive, name)


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens' names."""
    from casekin.archive import accounts
    from casekin_cli.local import open_archive

    (print_json if as_json else print_table)([*map(asdict, accounts.list_tokens(open_archive()))])


@app.command()
def audit(
    actor: str | None = None,
    action: str | None = None,
    subject: Annotated[str | None, Option(help='Such as "study 12".')] = None,
    since: Annotated[str | None, Option(metavar="YYYY-MM-DD")] = None,
    until: Annotated[str | None, Option(metavar="YYYY-MM-DD")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the audit log as CSV, newest first. Times are UTC."""
    from casekin.archive import audit as log
    from casekin_cli.local import audited, open_archive

    archive = open_archive()
    given = {"actor": actor, "action": action, "subject": subject, "since": since, "until": until}
    wanted = log.Selection.model_validate(given)
    audited(archive, "exported", "audit")
    if as_json:
        print_json(list(log.events(archive, wanted)))
    else:
        sys.stdout.writelines(log.as_csv(log.events(archive, wanted)))


@contextmanager
def _changing(kind: str, name: str, detail: str) -> Iterator["Archive"]:
    """Only a change that was made is audited."""
    from casekin.archive.accounts import canonical_name
    from casekin_cli.local import audited, open_archive

    archive = open_archive(create=True)
    yield archive
    audited(archive, "changed", f"{kind} {canonical_name(name)}", detail)
