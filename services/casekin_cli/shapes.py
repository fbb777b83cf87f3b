"""Commands for collections of outlines."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import quote, urlencode

from typer import Argument, Option

from casekin.errors import InputError
from casekin.roles import OPERATOR
from casekin_cli.output import AsJson, Where, group, print_json, print_table, remark, report

if TYPE_CHECKING:
    from casekin.archive.collections import Loaded
    from casekin.archive.database import Archive

app, shapes = group(), group("Import, search and fit outlines.")
app.add_typer(shapes, name="shapes")
MOST_UPLOADED = 1000  # The parts that Flask allows a form.
Audience = Literal["owner", "reviewers", "everyone"]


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
    as_json: AsJson = False,
) -> None:
    """Add CSV, XLSX, TPS, ImageJ, 3D Slicer or RTSTRUCT files, wholly or not at all."""
    from casekin_cli.local import running_settings

    options = {"audience": audience, "closed": closed, "resample": resample, "replace": replace}
    if running_settings() and len(files) <= MOST_UPLOADED:  # It need not load its libraries first.
        query = urlencode({name: value for name, value in options.items() if value is not None})
        done = _call("POST", collection, f"/import?{query}", files=files)
    else:
        done = _import_here(collection, files, options)
    size = (
        "{collection} has {size} outlines of {points} points: {added} added, {replaced} replaced."
    )
    lines = [size.format(**done)]
    if done["mirrored"]:
        lines.append(f"{done['mirrored']} were mirrored, to face as the others do.")
    if done["unmatched_fields"]:
        lines.append(f"{done['unmatched_fields']} rows of fields name no outline.")
    report(as_json, done, "\n".join(lines))


@shapes.command("list")
def list_collections(as_json: AsJson = False) -> None:
    """List the collections, with their distortion."""
    from casekin.archive import collections
    from casekin_cli.local import open_archive

    found = collections.list_collections(open_archive(), OPERATOR)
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
    return print_json(found) if as_json else print_table(rows)


@shapes.command()
def search(
    collection: str,
    outline: Annotated[str, Argument(help="A stored outline's id, or a file with one outline.")],
    k: Annotated[int | None, Option("-k", help="By default 10, or all within the radius.")] = None,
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
    request = _query(outline) | {
        "k": k or (10 if radius is None else 1000), "radius": radius, "part": part,
        "in_place": in_place,
        "distance": distance, "where": where or [], "include_subject": include_subject,
        "profile": profile, "relevant": relevant or [], "not_relevant": not_relevant or [],
    }  # fmt: skip
    _print_result(_call("POST", collection, "/search", request), as_json)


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
    found = _call("POST", collection, "/browse", asked)["outlines"]
    return print_json(found) if as_json else _print_outlines(found)


@shapes.command()
def fit(
    collection: str,
    image: Annotated[Path, Argument(exists=True, dir_okay=False, help="DICOM, PNG or JPEG.")],
    box: Annotated[
        str, Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Roughly around the object, in pixels.")
    ],
    inside: Annotated[
        Literal["bright", "dark", "cavity"] | None,
        Option(help="By default cavity for MR, else bright."),
    ] = None,
    frame: Annotated[int, Option(min=0)] = 0,
    mirrored: Annotated[bool, Option("--mirrored", help="The image faces the other way.")] = False,
    add: Annotated[
        str | None, Option(metavar="ID", help="Add the outline to the collection.")
    ] = None,
    k: Annotated[int, Option("-k", min=0, help="Also find this many like it.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Fit the collection's mean shape to an image, and print its points."""
    from casekin.archive import collections, images, tasks
    from casekin.shapes.outlines import Outlines
    from casekin_cli.local import audited, open_archive
    from casekin_cli.waiting import result_of

    archive = open_archive()
    number = collections.find_collection(archive, collection, OPERATOR).id
    options = {"box": _box(box), "inside": inside, "frame": frame, "mirrored": mirrored}
    upload = images.keep_upload(archive, image)
    try:
        task = tasks.submit(
            archive,
            tasks.Kind.FIT_TEMPLATE,
            collection=number,
            image=upload,
            **options,
            **images.source_of(archive, upload).link,
        )
        fitted = result_of(archive, task.id)
        if k:
            found = _call("POST", collection, "/search", {"points": fitted["outline"], "k": k})
            fitted["matches"] = found["matches"]
        if add:
            outline = Outlines.one(add, fitted["outline"])
            collections.import_outlines(archive, collection, outline, OPERATOR, image=upload)
            audited(archive, "changed", f"collection {number}", "add_outline")
    finally:
        images.image_path(archive, upload).unlink()
    if as_json:
        print_json(fitted)
    elif k:
        _print_outlines(fitted["matches"])
    else:
        print("x,y", *(f"{x:.2f},{y:.2f}" for x, y in fitted["points"]), sep="\n")


@shapes.command()
def export(collection: str, file: Path) -> None:
    """Write a collection as CSV or, for a name that ends in .tps, as TPS."""
    from casekin.shapes.writing import WRITERS
    from casekin_cli.local import audited, open_archive

    archive = open_archive()
    loaded = load(archive, collection)
    audited(archive, "exported", f"collection {loaded.collection.id}")
    with file.open("wb") as out:
        out.writelines(WRITERS["tps" if file.suffix.lower() == ".tps" else "csv"](loaded.catalogue))


@shapes.command()
def configure(
    collection: str,
    part: Annotated[
        list[str] | None, Option(metavar="NAME=POINTS", help='Such as "front wall=17-27".')
    ] = None,
    audience: Audience | None = None,
    refit: Annotated[bool, Option("--refit", help="Compute a new version of the mean.")] = False,
) -> None:
    """Name a collection's parts, choose who sees it, or refit it."""
    parts = dict(pair.partition("=")[::2] for pair in part or [])
    _call("PATCH", collection, "", {"parts": parts, "audience": audience})
    if refit:
        _call("POST", collection, "/refit")


@shapes.command()
def delete(
    collection: str, yes: Annotated[bool, Option("--yes", help="It cannot be undone.")]
) -> None:
    """Delete a collection, with its profiles."""
    _call("DELETE", collection, "")


def load(archive: "Archive", collection: str) -> "Loaded":
    from casekin.archive.collections import find_collection, load_collection

    return load_collection(archive, find_collection(archive, collection, OPERATOR).id)


def _import_here(collection: str, files: list[Path], options: dict[str, Any]) -> dict[str, Any]:
    from casekin.archive import collections
    from casekin.shapes.reading import read_outlines
    from casekin_cli.local import audited, open_archive
    from casekin_cli.waiting import result_of

    outlines, archive = read_outlines(files), open_archive(create=True)
    done = collections.import_outlines(archive, collection, outlines, OPERATOR, **options)
    audited(archive, "changed", f"collection {done.id}", "import_outlines")
    if done.task:
        result_of(archive, done.task)
    return dict(done)


def _box(text: str) -> list[float]:
    try:
        left, top, right, bottom = map(float, text.split(","))
    except ValueError:
        raise InputError("--box takes four numbers, such as 110,95,160,150.") from None
    return [left, top, right, bottom]


def _query(outline: str) -> dict[str, Any]:
    if not Path(outline).is_file():
        return {"outline": outline}
    from casekin.patients import NOBODY
    from casekin.shapes.outlines import patients_in
    from casekin.shapes.procrustes import as_pairs
    from casekin.shapes.reading import read_outlines

    read = read_outlines([Path(outline)])
    if len(read.names) != 1:
        raise InputError(f"A query is one outline, and {outline} holds {len(read.names)}.")
    patient = next((own[read.names[0]] for own in patients_in(read.fields) if own), NOBODY)
    return {
        "points": as_pairs(read.points[0]),
        "subject": patient.patient_id or None,
        "issuer": patient.issuer or None,
    }


def _call(
    method: str, collection: str, path: str, body: object = None, files: Sequence[Path] = ()
) -> Any:
    from casekin_cli.gateway import call_gateway
    from casekin_cli.local import current_settings

    address = f"/collections/{quote(collection, safe='')}{path}"
    return call_gateway(current_settings(), method, address, body, files)


def _print_result(result: dict[str, Any], as_json: bool) -> None:
    if result["mirrored"]:
        remark("The query was mirrored, to face as the collection does.")
    if as_json:
        return print_json(result["matches"])
    _print_outlines(result["matches"])
    for share in (share for share in result["labels"] if share["field"] == "label"):
        remark(
            "Label {value}: {among_results:.0%} of these, {base_rate:.1%} of all.".format(**share)
        )
    return None


def _print_outlines(outlines: list[dict[str, Any]]) -> None:
    fields = list(dict.fromkeys(field for outline in outlines for field in outline["fields"]))[:5]
    rows = [
        {key: outline[key] for key in ("id", "distance") if key in outline}
        | {field: outline["fields"].get(field) for field in fields}
        for outline in outlines
    ]
    print_table(rows)
