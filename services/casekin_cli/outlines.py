"""Commands for collections of outlines."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from casekin.errors import InputError
from casekin_cli.output import (
    AsJson,
    EncodingOption,
    ErasedToo,
    Where,
    connect,
    group,
    print_json,
    print_rows,
    remark,
    report,
)

if TYPE_CHECKING:
    from casekin.api.outlines import Outline

app, shapes = group(), group("Import, search and fit outlines.")
app.add_typer(shapes, name="shapes")
Audience = Literal["owner", "reviewers", "everyone"]
QUESTIONS = {
    "mirrored": "Which way does it face? The image does not tell, so it was taken to face as the "
    "collection does. Say --mirrored or --not-mirrored.",
    "inside": "Is the object bright or dark? It was taken for {inside}. Say which with --inside.",
}


@shapes.command("import")
def import_outlines(
    collection: str,
    files: Annotated[list[Path], Argument(exists=True, dir_okay=False)],
    closed: Annotated[
        bool | None, Option("--closed/--open", help="By default, as they look.")
    ] = None,
    resample: Annotated[
        int | None, Option(min=3, help="For outlines whose points do not correspond.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace outlines of the same name.")
    ] = False,
    audience: Annotated[Audience, Option(help="Who sees a new collection.")] = "reviewers",
    erased_too: ErasedToo = False,
    encoding: EncodingOption = None,
    as_json: AsJson = False,
) -> None:
    """Add CSV, XLSX, TPS, ImageJ, 3D Slicer or RTSTRUCT files, wholly or not at all."""
    options = {"audience": audience, "closed": closed, "resample": resample, "replace": replace}
    done = (client := connect(create=True)).outlines.import_files(
        collection, files, encoding=encoding, erased_too=erased_too, **options
    )
    if done.task and not client.url:  # No service runs, so the mean is fitted here.
        client.tasks.result(done.task)
    size = f"{done.collection} has {done.size} outlines of {done.points} points"
    lines = [f"{size}: {done.added} added, {done.replaced} replaced."]
    if done.mirrored:
        lines.append(f"{done.mirrored} were mirrored, to face as the others do.")
    if done.unmatched_fields:
        lines.append(f"{done.unmatched_fields} rows of fields name no outline.")
    report(as_json, done, "\n".join(lines + done.remarks))


@shapes.command("list")
def list_collections(as_json: AsJson = False) -> None:
    """List the collections, with their distortion."""
    found = connect().outlines.collections()
    rows = [
        {
            "name": c.name,
            "outlines": c.size,
            "points": c.points,
            "seen_by": c.audience,
            "distortion": c.distortion and c.distortion.mean,
            "overlap_at_10": c.distortion and c.distortion.overlap_at_10,
        }
        for c in found
    ]
    print_rows(as_json, found, rows)


@shapes.command()
def search(
    collection: str,
    outline: Annotated[str, Argument(help="A stored outline's id, or a file with one outline.")],
    k: Annotated[int | None, Option("-k", help="By default 10, or 1,000 within a radius.")] = None,
    radius: float | None = None,
    part: Annotated[
        str | None, Option(help='A part\'s name, or points from 0 such as "17-27".')
    ] = None,
    in_place: Annotated[
        bool, Option("--in-place", help="Compare the part as it sits in the whole.")
    ] = False,
    distance: Literal["procrustes", "embedded"] | None = None,
    where: Where = None,
    include_subject: Annotated[bool, Option("--include-subject")] = False,
    profile: str = "default",
    relevant: list[str] | None = None,
    not_relevant: list[str] | None = None,
    as_json: AsJson = False,
) -> None:
    """Find the most similar outlines of other subjects, nearest first."""
    request: dict[str, Any] = _query(outline) | {
        "k": k or (10 if radius is None else 1000), "radius": radius, "part": part,
        "in_place": in_place,
        "distance": distance, "where": where or [], "include_subject": include_subject,
        "profile": profile, "relevant": relevant or [], "not_relevant": not_relevant or [],
    }  # fmt: skip
    result = connect().outlines.search(collection, **request)
    if radius is not None and len(result.matches) == request["k"]:
        remark("More may lie within the radius.")
    if result.mirrored:
        remark("The query was mirrored, to face as the collection does.")
    _print_outlines(result.matches, as_json)
    for share in (share for share in result.labels if share.field == "label" and not as_json):
        remark(
            "Label {value}: {among_results:.0%} of these, {base_rate:.1%} of all.".format(
                **dict(share)
            )
        )


@shapes.command()
def browse(
    collection: str,
    start: Annotated[str | None, Option("--from", help="The path from this outline…")] = None,
    end: Annotated[str | None, Option("--to", help="…to this one.")] = None,
    mode: Annotated[int | None, Option(help="Or along this principal mode.")] = None,
    where: Where = None,
    count: int = 9,
    as_json: AsJson = False,
) -> None:
    """List the outlines that pass a filter, or real ones along a path or a mode."""
    asked = {"start": start, "end": end, "mode": mode, "where": where or [], "count": count}
    _print_outlines(connect().outlines.browse(collection, **asked).outlines, as_json)


@shapes.command()
def fit(
    collection: str,
    image: Annotated[Path, Argument(exists=True, dir_okay=False, help="DICOM, PNG or JPEG.")],
    box: Annotated[
        str, Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Roughly around the object, in pixels.")
    ],
    inside: Annotated[
        Literal["bright", "dark", "cavity"] | None,
        Option(help="By default as it was taught, or as the image looks."),
    ] = None,
    frame: Annotated[int, Option(min=0)] = 0,
    mirrored: Annotated[
        bool | None,
        Option("--mirrored/--not-mirrored", help="Whether the image faces the other way."),
    ] = None,
    add: Annotated[
        str | None, Option(metavar="ID", help="Add the outline to the collection.")
    ] = None,
    k: Annotated[int, Option("-k", min=0, help="Also find this many like it.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Fit the collection's mean shape to an image, and print its points."""
    options = {"box": _box(box), "inside": inside, "frame": frame, "mirrored": mirrored}
    outlines = connect(needs_services=k > 0).outlines
    fitted = outlines.fit(collection, image, add, k, **options)
    for doubt in fitted["doubts"]:
        remark(QUESTIONS[doubt].format(**fitted))
    if fitted["mirrored"] and mirrored is None:
        remark("The image faces the other way, so the template was mirrored.")
    if as_json:
        print_json(fitted)
    elif k:
        _print_outlines(fitted["matches"], as_json)
    else:
        print("x,y", *(f"{x:.2f},{y:.2f}" for x, y in fitted["points"]), sep="\n")


@shapes.command()
def teach(
    collection: str,
    folder: Annotated[
        Path, Argument(exists=True, file_okay=False, help="Of images named by shape_id.")
    ],
    as_json: AsJson = False,
) -> None:
    """Teach the template what its boundary looks like."""
    taught = connect().outlines.teach(collection, sorted(filter(Path.is_file, folder.rglob("*"))))
    if others := taught["passed_over"]:
        remark(f"Files that are named after no outline: {len(others)}, such as {others[0]}.")
    report(as_json, taught, taught["outcome"])


@shapes.command()
def export(collection: str, file: Path) -> None:
    """Write a collection as CSV or, for a name that ends in .tps, as TPS."""
    connect().outlines.export(collection, file)


@shapes.command()
def configure(
    collection: str,
    part: Annotated[
        list[str] | None, Option(metavar="NAME=POINTS", help='Such as "front wall=17-27".')
    ] = None,
    audience: Audience | None = None,
    share_fields: Annotated[
        str | None,
        Option(metavar="FIELDS", help='All that readers see but the label, such as "level,age".'),
    ] = None,
    refit: Annotated[bool, Option("--refit", help="Compute a new version of the mean.")] = False,
) -> None:
    """Name a collection's parts, choose who sees it, or refit it."""
    outlines, parts = connect().outlines, dict(pair.partition("=")[::2] for pair in part or [])
    fields = None if share_fields is None else [*filter(str.strip, share_fields.split(","))]
    outlines.configure(collection, parts=parts, audience=audience, shared_fields=fields)
    if refit:
        outlines.refit(collection)


@shapes.command()
def delete(
    collection: str,
    yes: Annotated[bool, Option("--yes", help="It cannot be undone.")],
    outline: Annotated[str | None, Option(metavar="ID", help="Only this one.")] = None,
) -> None:
    """Delete a collection with its profiles, or one of its outlines."""
    connect().outlines.delete(collection, outline)


def _box(text: str) -> list[float]:
    try:
        left, top, right, bottom = map(float, text.split(","))
    except ValueError:
        raise InputError("--box takes four numbers, such as 110,95,160,150.") from None
    return [left, top, right, bottom]


def _query(outline: str) -> dict[str, Any]:
    if not Path(outline).is_file():
        return {"outline": outline}
    from casekin.outlines.outlines import patients_in
    from casekin.outlines.procrustes import as_pairs
    from casekin.outlines.reading import read_outlines
    from casekin.patients import NOBODY

    read = read_outlines([Path(outline)])
    if len(read.names) != 1:
        raise InputError(f"A query is one outline, and {outline} holds {len(read.names)}.")
    patient, *others = [own[read.names[0]] for own in patients_in(read.fields) if own] or [NOBODY]
    return {
        "points": as_pairs(read.points[0]),
        "subject": patient.patient_id or None,
        "issuer": patient.issuer or None,
        "other_ids": [other.patient_id for other in others],
    }


def _print_outlines(outlines: Sequence[Outline], as_json: bool) -> None:
    fields = list(dict.fromkeys(field for outline in outlines for field in outline.fields))[:5]
    rows = [
        outline.model_dump(include={"id", "distance"})
        | {
            f"field_{name}" if name in ("id", "distance") else name: outline.fields.get(name)
            for name in fields
        }
        for outline in outlines
    ]
    print_rows(as_json, outlines, rows)
