"""Commands for accounts and API tokens."""

from casekin_cli.output import AsJson, group, report

app = group()
users, tokens = group("Manage who can sign in."), group("Manage API tokens.")
app.add_typer(users, name="users")
app.add_typer(tokens, name="tokens")


@users.command()
def invite(name: str, as_json: AsJson = False) -> None:
    """Print a one-time link with which a person sets, or resets, their password."""
    from casekin.archive import accounts
    from casekin_cli.local import open_archive

    archive = open_archive(create=True)
    link = f"{archive.settings.gateway_url}/welcome/{accounts.invite(archive, name)}"
    report(as_json, {"link": link}, link)


@users.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List the accounts."""
    from casekin.archive import accounts
    from casekin_cli.local import open_archive

    names = accounts.user_names(open_archive())
    report(as_json, names, "\n".join(names) or "No users.")


@users.command()
def remove(name: str) -> None:
    """Delete an account, and end its sessions."""
    from casekin.archive import accounts
    from casekin_cli.local import open_archive

    accounts.remove_user(open_archive(), name)


@tokens.command()
def create(name: str, as_json: AsJson = False) -> None:
    """Print a new token. It cannot be shown again."""
    from casekin.archive import accounts
    from casekin_cli.local import open_archive

    token = accounts.create_token(open_archive(create=True), name)
    report(as_json, {"name": name, "token": token}, token)


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens' names."""
    from casekin.archive import accounts
    from casekin_cli.local import open_archive

    names = accounts.token_names(open_archive())
    report(as_json, names, "\n".join(names) or "No tokens.")


@tokens.command()
def revoke(name: str) -> None:
    """Make a token stop working."""
    from casekin.archive import accounts
    from casekin_cli.local import open_archive

    accounts.revoke_token(open_archive(), name)
