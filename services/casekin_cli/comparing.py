"""The command that follows a patient from one scan to the next."""

from typing import Annotated

from typer import Option

from casekin_cli.output import AsJson, StudyReference, connect, group, print_json, print_table

app = group()


@app.command()
def compare(
    earlier: StudyReference,
    later: StudyReference,
    lymphoma: Annotated[bool, Option("--lymphoma", help="Give Deauville's score too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say which lesions are new, resolved or persistent between two scans of one patient."""
    found = connect().studies.compare(earlier, later, lymphoma=lymphoma)
    if as_json:
        return print_json(found)
    rows: list[dict[str, object]] = [
        {
            "site": one.site,
            "change": one.change,
            "SUV_max_then": one.earlier.suv_max,
            "SUV_max_now": one.later.suv_max,
            "ml_then": one.earlier.volume_ml,
            "ml_now": one.later.volume_ml,
            "remark": one.remark,
        }
        for one in found.lesions
    ]
    print_table(rows, "Neither scan lists a lesion.")
    basis = f"above SUV {found.threshold_suv:g}" if found.threshold_suv else "as listed"
    if found.volumes_ml:
        print("\nVolume {}: {:.1f} ml, then {:.1f} ml.".format(basis, *found.volumes_ml))
    for caveat in found.caveats:
        print(caveat)
    if response := found.confirmed or found.lapsed:
        since = ", but of findings that have changed since" * bool(found.lapsed)
        print(f"A reviewer has confirmed the response {response}{since}.")
    for name, criteria in (("PERCIST", found.percist), ("Deauville", found.deauville)):
        if criteria:
            score = f" (score {criteria.score})" * bool(criteria.score)
            implied = f"implies the response {criteria.category}{score}, for a reader to confirm."
            print(
                f"\n{name}",
                implied if criteria.category else f"is withheld. {' '.join(criteria.withheld)}",
            )
            print_table(
                [{"input": key, "then": a, "now": b} for key, (a, b) in criteria.inputs.items()]
            )
    return None
