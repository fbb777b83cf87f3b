"""Commands for learned profiles."""

from typing import Annotated

from typer import Option

from casekin_cli.output import (
    AsJson,
    connect,
    group,
    print_rows,
    remark,
    report,
)

app, profiles = group(), group("Manage what feedback has learned.")
app.add_typer(profiles, name="profiles")
InCollection = Annotated[str | None, Option(help="For its profiles, not those of the studies.")]


@profiles.command("list")
def list_profiles(collection: InCollection = None, as_json: AsJson = False) -> None:
    """List the profiles."""
    found = connect().profiles.all(collection)
    rows = [
        {
            "name": p.name,
            "live": p.live_version,
            "versions": len(p.versions),
            "judgements": sum(p.judgements.values()),
            "last_attempt": p.last_attempt,
        }
        for p in found
    ]
    hint = "" if collection else " For those of outlines, add --collection."
    print_rows(as_json, found, rows, f"None.{hint}")


@profiles.command()
def show(
    profile: str,
    version: int | None = None,
    collection: InCollection = None,
    as_json: AsJson = False,
) -> None:
    """Show what a profile has learned."""
    learned = connect().profiles.weights(profile, version, collection)
    rows = [dict(feature) for feature in learned.features]
    if (heat := learned.heat) and not as_json:
        remark("How much each point counts, in whole outlines and in parts. The default is 1.")
        pairs = enumerate(zip(heat.whole, heat.part, strict=True))
        rows = [{"point": i, "whole": whole, "part": part} for i, (whole, part) in pairs]
    print_rows(as_json, learned, rows)


@profiles.command()
def teach(
    profile: str,
    label: Annotated[list[str], Option(help="A field, or a condition on one.")],
    collection: InCollection = None,
    as_json: AsJson = False,
) -> None:
    """Teach a profile from imported labels."""
    outcome = connect().profiles.teach(profile, label, collection)
    report(as_json, {"outcome": outcome}, outcome)


@profiles.command()
def rollback(profile: str, version: int, collection: InCollection = None) -> None:
    """Make a kept version the live one. Version 0 is the built-in default."""
    connect().profiles.roll_back(profile, version, collection)


@profiles.command()
def withdraw(profile: str, reviewer: str, collection: InCollection = None) -> None:
    """Withdraw a reviewer's judgements, and the versions that learned from them."""
    connect().profiles.withdraw(profile, reviewer, collection)
