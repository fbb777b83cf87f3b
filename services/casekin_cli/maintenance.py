"""Commands that keep an archive: checks, backups, upgrades and erasure."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from casekin.errors import CasekinError, InputError
from casekin.wording import counted, listed
from casekin_cli.output import AsJson, connect, group, print_json, print_table, remark, report

app, prototypes = group(), group("Manage the prototypes behind the embedded methods.")
app.add_typer(prototypes, name="prototypes")


@app.command()
def doctor(
    repair: Annotated[
        bool, Option("--repair", help="File stray images, and scrub the database.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the settings, connections and disk, and that files and rows agree."""
    from casekin_cli.checks import examine
    from casekin_cli.local import open_archive

    findings = list(examine(open_archive(), repair=repair))
    (print_json if as_json else print_table)(findings)
    if failed := [str(finding["check"]) for finding in findings if not finding["ok"]]:
        raise CasekinError(f"These checks failed: {', '.join(failed)}.")


@app.command()
def migrate() -> None:
    """Create the database's schema, or bring it up to date."""
    from casekin.archive.db.database import Archive
    from casekin.settings import Settings

    Archive(Settings(), create=True, upgrade=True).close()


@app.command()
def backup(folder: Path, as_json: AsJson = False) -> None:
    """Copy the archive into a new folder, while it runs."""
    from casekin.archive.maintenance.backup import back_up
    from casekin_cli.local import open_archive

    missing = back_up(open_archive(), folder)
    report(as_json, {"folder": folder}, f"The backup is in {folder}.")
    if missing:
        raise CasekinError(f"It lacks {counted(len(missing), 'lost file')}, such as {missing[0]}.")


@app.command()
def restore(
    folder: Path,
    replace: Annotated[bool, Option("--replace", help="What the archive holds now.")] = False,
    as_json: AsJson = False,
) -> None:
    """Restore a backup, into SQLite or PostgreSQL."""
    from casekin.archive.maintenance.moving import left_behind
    from casekin.archive.maintenance.restoration import restore
    from casekin_cli.local import open_archive, running_settings

    archive = open_archive(create=True)
    if left_behind(archive) and running_settings():
        raise InputError("Stop Casekin before you move its rows to PostgreSQL.")
    done = restore(archive, folder, replace=replace, announce=lambda plan: remark(plan.text))
    report(as_json, done, "Restored.")
    if done.lacking_files:
        raise CasekinError(
            f"Study {listed(done.lacking_files)} lacks files that the backup does not hold. "
            "Send their images again, or back-fill, and then reprocess them."
        )


@app.command()
def reprocess(
    everything: Annotated[bool, Option("--all", help="Also those that are up to date.")] = False,
    as_json: AsJson = False,
) -> None:
    """Queue the studies of an older pipeline, behind fresh ones. Search goes on meanwhile."""
    count = connect().admin.reprocess(everything=everything)
    report(as_json, {"queued": count}, f"Queued {count} studies.")


@app.command()
def erase(
    study: Annotated[str | None, Argument(help="Its id or StudyInstanceUID.")] = None,
    patient_id: str | None = None,
    issuer: str | None = None,
    yes: Annotated[bool, Option("--yes", help="Without it, only say what would go.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a study, or everything of a patient's. It cannot be undone."""
    if bool(study) == bool(patient_id):
        raise InputError("Give either a study or --patient-id.")
    client = connect()
    erase: Callable[..., Any]
    if study:
        erase = partial(client.admin.erase_study, client.studies.id_of(study))
    else:
        erase = partial(client.admin.erase_patient, patient_id or "", issuer)
    remark(f"This erases {(plan := erase(preview=True)).text}")
    if not yes:
        raise InputError("Nothing was erased. Add --yes to go on.")
    done = erase() if study else erase(studies=plan.studies)
    report(as_json, done, f"Erased {done.text}")


@prototypes.command()
def refit() -> None:
    """Choose the prototypes afresh, from the stored graphs."""
    client = connect()
    client.tasks.result(client.admin.refit_prototypes().id)
