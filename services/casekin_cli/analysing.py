"""Commands that need no archive."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from casekin.errors import CasekinError
from casekin_cli.output import AsJson, group, print_json, print_table, printable, report, tracked

if TYPE_CHECKING:
    from casekin.api.findings import Candidate, Case, Lesion, Summary
    from casekin.api.studies import SeriesChoice

app = group()


@app.command()
def describe(
    path: Path,
    masks: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="NIfTI, DICOM SEG or RTSTRUCT.")
    ] = None,
    legend: Annotated[
        str, Option(help='What a NIfTI mask\'s labels mean: "1=lung,2=tumour".')
    ] = "",
    out: Annotated[Path | None, Option(help="A folder for the volumes and the preview.")] = None,
    weight_kg: float | None = None,
    height_cm: float | None = None,
    dose_mbq: float | None = None,
    injection_time: Annotated[str | None, Option(metavar="HH:MM[:SS]")] = None,
    as_json: AsJson = False,
) -> None:
    """Analyse one study, with no service running."""
    from pydantic import TypeAdapter

    from casekin.api.studies import Entries
    from casekin.findings.summary import places_of, summarise
    from casekin.imaging.files import dicom_files, is_dicom, not_dicom
    from casekin.pipeline.analysis import Review, analyse
    from casekin.pipeline.configured import detector_of, segmenters_of
    from casekin.pipeline.outputs import write_outputs
    from casekin.settings import Settings

    given = {
        "weight_kg": weight_kg,
        "height_cm": height_cm,
        "dose_mbq": dose_mbq,
        "injection_time": injection_time,
    }
    drawn = [masks] if masks and is_dicom(masks) else []
    settings = Settings()
    review = Review(
        TypeAdapter(Entries).validate_python(given),
        label_map=None if drawn else masks,
        legend=legend,
        detector=detector_of(settings),
        segmenters=segmenters_of(settings),
    )
    with dicom_files([path, *drawn], passed_over := list[str]()) as files:
        analysis = analyse(files, review)
    analysis.notes += [not_dicom(passed_over)] * bool(passed_over)
    if out:
        write_outputs(analysis, out)
    case = analysis.case
    if as_json:
        kinds = "organs", "lesions", "candidates", "normal_uptake"
        parts = {name: getattr(case, name, []) for name in kinds}
        parts |= {name: getattr(case, name, {}) for name in ("references", "limits", "lacks")}
        parts["sul_per_suv"] = case and case.sul_per_suv
        parts["quality"] = [*parts["limits"]]
        about = {name: getattr(analysis, name) for name in ("tracer", "series", "notes")}
        summary = {"summary": summarise(case) if case and analysis.suv else None}
        print_json({"status": analysis.status, "reason": analysis.reason} | parts | summary | about)
    else:
        print(f"Status: {analysis.status}", printable(analysis.reason or "") * analysis.is_result)
        print_findings(
            case,
            summarise(case) if case and analysis.suv else None,
            places_of(case) if case else {},
            analysis.series,
            analysis.notes,
        )
    if analysis.reason and not analysis.is_result:
        raise CasekinError(printable(analysis.reason))


@app.command()
def simulate(
    out: Path,
    count: Annotated[int | None, Option(min=1, help="By default ten, or one a label map.")] = None,
    anatomy: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="NIfTI label maps.")
    ] = None,
    legend: Annotated[
        str, Option(help="Without a tumour here, lesions are invented.")
    ] = "1=lung,2=tumour",
    seed: Annotated[int, Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Write synthetic DICOM studies, with their true masks and labels."""
    from concurrent.futures import ProcessPoolExecutor
    from operator import methodcaller

    from casekin.phantoms.simulation import recipes, write_labels

    wanted = recipes(count, seed, anatomy, legend)
    pool = ProcessPoolExecutor()
    try:
        painted = pool.map(methodcaller("write", out), wanted)
        labels = list(tracked(painted, "Painting", len(wanted)))
    finally:
        pool.shutdown(cancel_futures=True)
    write_labels(labels, out / "labels.csv")
    report(as_json, labels, f"Wrote {len(labels)} studies and labels.csv to {out}.")


def print_findings(
    case: Case | None,
    summary: Summary | None,
    places: dict[str, list[str]],
    series: list[SeriesChoice],
    notes: list[str],
) -> None:
    def section(title: str, rows: list[dict[str, object]]) -> None:
        print(f"\n{title}")
        print_table(rows)

    def row(place: str, focus: Lesion | Candidate) -> dict[str, object]:
        centre = ", ".join(f"{mm:.0f}" for mm in focus.centroid_mm)
        return {
            "place": place,
            "ml": focus.volume_ml,
            "SUV_max": focus.suv_max,
            "centre_mm": centre,
        }

    if case:
        organs: list[dict[str, object]] = [
            {
                "organ": one.name,
                "ml": one.volume_ml,
                "cut_off": one.cut_off,
                "estimated": one.estimated,
            }
            for one in case.organs
        ]
        section("Organs", organs)
    if case and summary:
        lesions = [*map(row, places["lesions"], case.lesions, strict=True)]
        total = f"{summary.tumour_volume_ml:.1f} ml in all{' (partial)' * summary.partial}"
        section(f"Lesions: {total if lesions else summary.text}", lesions)
        section("Candidates", [*map(row, places["candidates"], case.candidates, strict=True)])
        section("Normal uptake", [row(one.organ, one) for one in case.normal_uptake])
        section("Quality", [{"limit": name, "detail": text} for name, text in case.limits.items()])
    section("Series", [{k: v for k, v in asdict(s).items() if k != "series_uid"} for s in series])
    for note in notes:
        print(printable(note))
