"""Commands for accounts, API tokens and the audit log."""

import sys
from dataclasses import asdict
from typing import Annotated

from typer import Option

from casekin.roles import Role
from casekin_cli.output import AsJson, connect, group, print_json, print_rows, report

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
    link = connect(create=True).admin.invite(name, role, reset=reset)
    report(as_json, {"link": link}, link)


@users.command()
def invitations(as_json: AsJson = False) -> None:
    """List the links that still work."""
    found = connect().admin.people().invitations
    print_rows(as_json, found, [*map(asdict, found)])


@users.command()
def withdraw(name: str) -> None:
    """Make a person's link stop working."""
    connect().admin.withdraw_invitation(name)


@users.command("role")
def set_role(name: str, role: Role) -> None:
    """Change a person's role."""
    connect().admin.set_role(name, role)


@users.command()
def remove(name: str) -> None:
    """Delete an account, and end its sessions."""
    connect().admin.remove_user(name)


@users.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List the accounts."""
    found = connect().admin.people().users
    print_rows(as_json, found, [*map(asdict, found)])


@tokens.command()
def create(name: str, role: Role = Role.READER, as_json: AsJson = False) -> None:
    """Print a new token. It cannot be shown again."""
    token = connect(create=True).admin.create_token(name, role)
    report(as_json, {"name": name, "role": role, "token": token}, token)


@tokens.command()
def revoke(name: str) -> None:
    """Make a token stop working."""
    connect().admin.revoke_token(name)


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens' names."""
    found = connect().admin.people().tokens
    print_rows(as_json, found, [*map(asdict, found)])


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
    wanted = {"actor": actor, "action": action, "subject": subject, "since": since, "until": until}
    if as_json:
        print_json(list(connect().admin.events(**wanted)))
    else:
        sys.stdout.buffer.writelines(connect().admin.events_as_csv(**wanted))
