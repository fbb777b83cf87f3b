"""Commands for learned profiles."""

from typing import Annotated, Any
from urllib.parse import urlencode

from typer import Option

from casekin_cli.output import AsJson, group, print_json, print_table, remark, report

app, profiles = group(), group("Manage what feedback has learned.")
app.add_typer(profiles, name="profiles")
Scope = Annotated[str | None, Option(help="For its profiles, not those of the studies.")]


@profiles.command("list")
def list_profiles(collection: Scope = None, as_json: AsJson = False) -> None:
    """List the profiles."""
    found = _call("GET", "", collection)
    rows = [
        {
            "name": p["name"],
            "live": p["live_version"],
            "versions": len(p["versions"]),
            "judgements": sum(p["judgements"].values()),
            "last_attempt": p["last_attempt"],
        }
        for p in found
    ]
    hint = "" if collection else " For those of outlines, add --collection."
    return print_json(found) if as_json else print_table(rows, f"None.{hint}")


@profiles.command()
def show(
    profile: str, version: int | None = None, collection: Scope = None, as_json: AsJson = False
) -> None:
    """Show what a profile has learned."""
    learned = _call("GET", "/weights", collection, profile=profile, version=version)
    if as_json:
        return print_json(learned)
    heat = learned["heat"] or {"whole": [], "part": []}
    points = [
        {"point": i, "whole": w, "part": p}
        for i, (w, p) in enumerate(zip(heat["whole"], heat["part"], strict=True))
    ]
    if points:
        remark("How much each point counts, in whole outlines and in parts. The default is 1.")
    return print_table(learned["features"] or points)


@profiles.command()
def teach(
    profile: str,
    label: Annotated[list[str], Option(help="A field, or a condition on one.")],
    collection: Scope = None,
    as_json: AsJson = False,
) -> None:
    """Teach a profile from imported labels."""
    from casekin_cli.local import open_archive
    from casekin_cli.waiting import result_of

    task = _call("POST", "/labels", collection, profile=profile, labels=label)
    result = result_of(open_archive(), task["id"])
    report(as_json, result, result["outcome"])


@profiles.command()
def rollback(profile: str, version: int, collection: Scope = None) -> None:
    """Make a kept version the live one. Version 0 is the built-in default."""
    _call("PUT", "/live", collection, profile=profile, version=version)


@profiles.command()
def withdraw(profile: str, reviewer: str, collection: Scope = None) -> None:
    """Withdraw a reviewer's judgements, and the versions that learned from them."""
    _call("POST", "/withdrawals", collection, profile=profile, reviewer=reviewer)


def _call(method: str, path: str, collection: str | None, **values: Any) -> Any:
    from casekin_cli.gateway import call_gateway
    from casekin_cli.local import current_settings

    given = {
        name: value
        for name, value in (values | {"collection": collection}).items()
        if value is not None
    }
    query, body = (f"?{urlencode(given)}", None) if method == "GET" else ("", given)
    return call_gateway(current_settings(), method, f"/profiles{path}{query}", body)
