"""Keep every id that a study has had, a refusal beside an analysis, and all work as jobs."""

import hashlib
import statistics
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from casekin.errors import InputError, UnavailableError
from casekin.imaging.identity import Identity, leading_tags
from casekin.imaging.tags import decoding, item, read_bare, text

revision = "0002"
down_revision = "0001"

DETAILS = "patient_name, accession, study_date, sex, age_years"
HEAD_BYTES = 16 * 2**20
# In format 1's list of weights: by group, each feature's place and its default.
FORMAT_1_WEIGHTS = {
    "anatomy": dict.fromkeys(range(9), 0.02) | dict.fromkeys(range(9, 16), 0.01),
    "count": {16: 0.3},
    "size": {17: 0.2, 18: 0.1, 19: 0.1, 30: 0.1},
    "texture": {20: 0.05, 21: 0.05, 24: 0.05},
    "uptake": {22: 0.2, 23: 0.1},
    "location": {
        25: 2.5,
        26: 0.1,
        27: 0.25,
        28: 0.3,
        29: 0.5,
        31: 0.2,
        32: 5,
        33: 2.4,
        34: 2.6,
        35: 1.5,
    },
}


def upgrade() -> None:
    _add_columns()
    _version_records()
    _join_jobs()
    _name_weights()
    op.create_index(op.f("ix_instances_instance_uid"), "instances", ["instance_uid"])
    op.execute("ALTER TABLE changes DROP COLUMN sites")
    _create_identities()
    _create_outcomes()
    _create_examples()
    for read in (_read_other_identities, _read_scans_details, _read_frames_of_contours):
        read(context.config.attributes["data_dir"])
    _mark_the_undrawn()
    op.execute(
        "DELETE FROM patients WHERE NOT EXISTS (SELECT 1 FROM studies WHERE patient = patients.id)"
    )


def _add_columns() -> None:
    columns: dict[str, list[sa.Column[Any]]] = {
        "state": [sa.Column("records_import", sa.Integer(), nullable=False, server_default="0")],
        "studies": [
            sa.Column("refusal", sa.Integer()),
            sa.Column("fault", sa.Text()),
            sa.Column("imported", sa.JSON()),
            sa.Column("former_frames", sa.JSON()),
            sa.Column("issuer", sa.Text(), nullable=False, server_default=""),
            *(
                sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
                for name in ("images_disagree", "lacks_issuer", "analysis_is_void")
            ),
        ],
        "corrections": [
            sa.Column("revision", sa.Integer()),
            sa.Column("author", sa.Text()),
            sa.Column("made_at", sa.Double()),
            sa.Column("basis", sa.Text()),
        ],
        "instances": [sa.Column("identity", sa.Integer()), sa.Column("problem", sa.Text())],
        "analyses": [
            sa.Column("recipe", sa.Text()),
            sa.Column("inputs", sa.Text()),
            sa.Column("grounds", sa.Text()),
            sa.Column("is_outdated", sa.Boolean(), nullable=False, server_default=sa.false()),
        ],
        "outline_batches": [
            sa.Column("patient_id", sa.Text()),
            sa.Column("issuer", sa.Text()),
            sa.Column("image", sa.Text()),
            sa.Column("frame", sa.Text()),
            sa.Column("mirrored", sa.JSON()),
        ],
        "collections": [
            sa.Column("as_drawn", sa.Boolean(), nullable=False, server_default=sa.false()),
            sa.Column("shared_fields", sa.JSON(), nullable=False, server_default="[]"),
        ],
        "changes": [sa.Column("more_sites", sa.LargeBinary())],
        "erasures": [sa.Column("discards_until", sa.Double(), nullable=False, server_default="0")],
    }
    for table, own in columns.items():
        for column in own:
            op.add_column(table, column)


def _of_study(table: str) -> sa.ForeignKeyConstraint:
    name = op.f(f"fk_{table}_study_id")
    return sa.ForeignKeyConstraint(["study_id"], ["studies.id"], name=name, ondelete="CASCADE")


def _version_records() -> None:
    op.create_table(
        "record_versions",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("field", sa.Text(), nullable=False),
        sa.Column("days_apart", sa.Integer(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("added_by", sa.Integer(), nullable=False),
        sa.Column("replaced_by", sa.Integer()),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("date_order", sa.Text()),
        sa.Column("is_shown", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("layouts", sa.Text(), nullable=False),
        _of_study("record_versions"),
        sa.PrimaryKeyConstraint(
            "study_id", "field", "days_apart", "day", "added_by", name=op.f("pk_record_versions")
        ),
    )
    op.execute(
        "INSERT INTO record_versions "
        "(study_id, field, days_apart, day, added_by, value, is_shown, layouts) "
        # Day 1 is an undated row's, and -1 is unknown. So is which fields came together.
        "SELECT study_id, field, days_apart, CASE days_apart WHEN 2147483647 THEN 1 ELSE -1 END, "
        "0, value, TRUE, '_' || field FROM records"
    )
    op.create_index(op.f("ix_record_versions_field"), "record_versions", ["field"])
    op.drop_table("records")


def _join_jobs() -> None:
    op.create_table(
        "jobs",
        *(sa.Column(n, sa.Integer(), nullable=False) for n in ("id", "urgency", "attempts")),
        *(
            sa.Column(n, sa.Text(), nullable=False)
            for n in ("kind", "arguments", "owner", "status")
        ),
        *(sa.Column(n, sa.Double(), nullable=False) for n in ("due_at", "announced_at")),
        *(sa.Column(n, sa.Text()) for n in ("queue", "lease", "error")),
        sa.Column("study_id", sa.Integer()),
        sa.Column("result", sa.JSON()),
        _of_study("jobs"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_jobs")),
        sqlite_autoincrement=True,
    )
    for columns in (["study_id"], ["queue", "urgency", "due_at"]):
        op.create_index(op.f(f"ix_jobs_{'_'.join(columns)}"), "jobs", columns)
    into = (
        "INSERT INTO jobs (urgency, attempts, announced_at, kind, arguments, owner, status, due_at"
    )
    op.execute(
        f"{into}, id, result, error, queue) SELECT 0, 0, 0, kind, arguments, owner, status, "
        "due_at, id, result, error, CASE WHEN status IN ('done', 'failed') THEN NULL "
        "WHEN kind IN ('fetch', 'backfill', 'export') THEN 'pacs' "
        "WHEN kind = 'fit_template' THEN 'interactive' ELSE 'learning' END FROM tasks"
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute("SELECT setval(pg_get_serial_sequence('jobs', 'id'), max(id)) FROM jobs")
    op.execute(
        f"{into}, study_id, queue) SELECT CASE WHEN is_bulk THEN 2 ELSE 1 END, 0, 0, 'analyse', "
        "'{}', '(operator)', 'waiting', changed_at, id, 'analysis' FROM studies "
        "WHERE status IN ('queued', 'processing')"
    )
    op.drop_table("tasks")
    op.drop_index("ix_studies_status_is_bulk_changed_at", "studies")
    for column in ("announced_at", "lease", "leased_until", "attempts", "is_bulk"):
        op.execute(f"ALTER TABLE studies DROP COLUMN {column}")
    op.create_index(op.f("ix_studies_status_changed_at"), "studies", ["status", "changed_at"])


def _name_weights() -> None:
    """A version for studies keeps what it had learned of each group of features."""
    db, versions = (
        op.get_bind(),
        sa.table("profile_versions", sa.column("id"), sa.column("weights", sa.JSON())),
    )
    of_studies = sa.text("profile IN (SELECT id FROM profiles WHERE scope = 0)")
    for version, weights in db.execute(sa.select(versions).where(of_studies)).all():
        factors = {
            group: statistics.geometric_mean(
                weights["whole"][i] / usual for i, usual in own.items()
            )
            for group, own in FORMAT_1_WEIGHTS.items()
        }
        db.execute(versions.update().filter_by(id=version).values(weights={"whole": factors}))


def _create_examples() -> None:
    def shared(table: str) -> list[sa.schema.SchemaItem]:
        name = op.f(f"fk_{table}_collection")
        return [
            sa.Column("collection", sa.Integer(), nullable=False),
            sa.Column("arrays", sa.LargeBinary(), nullable=False),
            sa.ForeignKeyConstraint(["collection"], ["collections.id"], name, ondelete="CASCADE"),
        ]

    op.create_table(
        "examples",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("study_id", sa.Integer()),
        *(sa.Column(name, sa.Text()) for name in ("patient_id", "issuer", "image", "frame")),
        *shared("examples"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_examples")),
        sa.UniqueConstraint("collection", "name", name=op.f("uq_examples_collection_name")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_examples_study_id"), "examples", ["study_id"])
    for table in ("examples", "outline_batches"):
        op.create_index(op.f(f"ix_{table}_image"), table, ["image"])
    key = sa.PrimaryKeyConstraint("collection", name=op.f("pk_appearances"))
    op.create_table("appearances", *shared("appearances"), key)


def _create_outcomes() -> None:
    op.create_table(
        "outcome_settings",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outcome_settings")),
    )
    op.create_table(
        "case_lists",
        sa.Column("id", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "owner")),
        sa.Column("is_shared", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_case_lists")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "listed_cases",
        *(sa.Column(n, sa.Integer(), nullable=False) for n in ("list", "study_id", "position")),
        sa.Column("note", sa.Text(), nullable=False),
        _of_study("listed_cases"),
        sa.ForeignKeyConstraint(
            ["list"], ["case_lists.id"], op.f("fk_listed_cases_list"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("list", "study_id", name=op.f("pk_listed_cases")),
    )
    op.create_index(op.f("ix_listed_cases_study_id"), "listed_cases", ["study_id"])


def _create_identities() -> None:
    op.create_table(
        "identities",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("patient_id", "issuer", "patient_name", "accession")
        ),
        sa.Column("study_date", sa.Date()),
        sa.Column("sex", sa.Text(), nullable=False),
        sa.Column("age_years", sa.Double()),
        sa.Column("said_at", sa.Double(), nullable=False),
        sa.Column("awaits_heir", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("accessions", sa.JSON(), nullable=False, server_default="[]"),
        sa.Column("records", sa.JSON(), nullable=False),
        _of_study("identities"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_identities")),
        sa.UniqueConstraint(
            "study_id",
            "patient_id",
            "issuer",
            name=op.f("uq_identities_study_id_patient_id_issuer"),
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_identities_patient_id"), "identities", ["patient_id"])
    op.execute(
        "UPDATE studies SET issuer = coalesce((SELECT issuer FROM patients "
        "WHERE id = studies.patient AND patient_id IS NOT NULL), '')"
    )
    op.execute(
        f"INSERT INTO identities (study_id, patient_id, issuer, {DETAILS}, said_at, records) "
        f"SELECT s.id, coalesce(p.patient_id, ''), s.issuer, {DETAILS}, s.changed_at, '[]' "
        "FROM studies s LEFT JOIN patients p ON p.id = s.patient"
    )
    for name in ("patient_id", "issuer"):
        op.execute(
            f"UPDATE outline_batches SET {name} = (SELECT nullif(i.{name}, '') FROM identities i "
            "WHERE i.study_id = outline_batches.study_id) WHERE study_id IS NOT NULL"
        )
    op.execute(  # Where the study leaves no doubt.
        "UPDATE outline_batches SET frame = (SELECT min(frame_of_reference) FROM instances i "
        "WHERE i.study_id = outline_batches.study_id AND frame_of_reference != '' "
        "GROUP BY i.study_id HAVING count(DISTINCT frame_of_reference) = 1)"
    )
    op.execute(
        "UPDATE instances SET identity = "
        "(SELECT id FROM identities WHERE study_id = instances.study_id)"
    )


def _read_other_identities(data_dir: Path) -> None:
    """An analysed study's images agreed on its patient, unless some had been replaced."""
    db = op.get_bind()
    doubtful = sa.text(
        "SELECT i.id, i.study_id, i.digest, s.study_uid FROM instances i "
        "JOIN studies s ON s.id = i.study_id "
        "WHERE s.status NOT IN ('searchable', 'stored') "
        "OR s.id IN (SELECT study_id FROM instances WHERE NOT is_current) ORDER BY i.id"
    )
    remember = sa.text(
        f"INSERT INTO identities (study_id, patient_id, issuer, {DETAILS}, said_at, records) "
        "VALUES (:study, :patient_id, :issuer, :patient_name, :accession, :study_date, :sex, "
        ":age_years, 0, '[]') ON CONFLICT DO NOTHING"
    ).bindparams(sa.bindparam("study_date", type_=sa.Date()))
    link = sa.text(
        "UPDATE instances SET identity = (SELECT id FROM identities WHERE study_id = :study "
        "AND patient_id = :patient_id AND issuer = :issuer) WHERE id = :instance"
    )
    borne = defaultdict[int, dict[object, dict[str, object]]](dict)
    for instance, study, digest, uid in db.execute(doubtful).all():
        if (said := _identity_in(data_dir, uid, digest)) is None:
            continue
        values = vars(said) | said.patient._asdict() | {"study": study, "instance": instance}
        db.execute(remember, values)
        db.execute(link, values)
        own = borne[study].setdefault(said.patient, values)
        own |= {name: value for name, value in values.items() if value not in (None, "")}
    # Format 1 merged their details, so one patient's would outlast their erasure with the other.
    parted = sa.text(
        f"UPDATE identities SET {', '.join(f'{name} = :{name}' for name in DETAILS.split(', '))} "
        "WHERE study_id = :study AND patient_id = :patient_id AND issuer = :issuer"
    ).bindparams(sa.bindparam("study_date", type_=sa.Date()))
    for several in (own for own in borne.values() if len(own) > 1):
        db.execute(parted, [*several.values()])


def _read_scans_details(data_dir: Path) -> None:
    """In format 1, a report that came after the scan gave the study its own date and accession."""
    db, own = op.get_bind(), "FROM instances WHERE study_id = s.id AND is_current AND"
    overruled = sa.text(
        "SELECT i.study_id, i.identity, i.digest, s.study_uid FROM studies s JOIN instances i "
        f"ON i.id = (SELECT max(id) {own} role IN ('PT', 'CT')) "
        f"WHERE i.id < (SELECT max(id) {own} coalesce(role, '') != 'export')"
    )
    for study, identity, digest, uid in db.execute(overruled).all():
        said = _identity_in(data_dir, uid, digest)
        details = {n: v for n in DETAILS.split(", ") if (v := getattr(said, n, None))}
        for name, number in (("studies", study), ("identities", identity)) if details else ():
            columns = (sa.column(n, sa.Date() if n == "study_date" else None) for n in details)
            table = sa.table(name, sa.column("id"), *columns)
            db.execute(table.update().filter_by(id=number).values(details))
        outranked = "UPDATE identities SET said_at = -1 WHERE study_id = :study AND id != :own"
        db.execute(sa.text(outranked), {"study": study, "own": identity})


def _read_frames_of_contours(data_dir: Path) -> None:
    """An RTSTRUCT may name its frame of reference in its structures alone."""
    db = op.get_bind()
    unplaced = sa.text(
        "SELECT i.id, i.digest, s.study_uid FROM instances i JOIN studies s ON s.id = i.study_id "
        "WHERE i.role = 'mask' AND i.frame_of_reference = ''"
    )
    place = sa.text("UPDATE instances SET frame_of_reference = :frame WHERE id = :id")
    for instance, digest, uid in db.execute(unplaced).all():
        with suppress(FileNotFoundError, InputError), decoding("The mask"):
            first = item(read_bare(_file(data_dir, uid, digest)), "StructureSetROISequence")
            frame = text(first, "ReferencedFrameOfReferenceUID")
            db.execute(place, {"id": instance, "frame": frame})


def _mark_the_undrawn() -> None:
    """Or a removal would dismiss what a later mask draws."""
    db = op.get_bind()
    made = sa.table(
        "corrections", sa.column("id"), sa.column("study_id"), sa.column("correction", sa.JSON())
    )
    masked = sa.text(
        "SELECT id FROM studies WHERE label_map IS NOT NULL UNION SELECT study_id FROM instances "
        "WHERE frame_of_reference IN (SELECT frame_of_reference FROM instances WHERE role = 'mask')"
    )
    with_mask = set(db.scalars(masked))
    for number, study, said in db.execute(made.select()).all():
        if said["action"] == "remove" and study not in with_mask:
            marked = said | {"is_undrawn": True}
            db.execute(made.update().filter_by(id=number).values(correction=marked))
    found = sa.table("analyses", sa.column("id"), sa.column("findings", sa.JSON()))
    for study, analysis in db.execute(sa.text("SELECT id, analysis FROM studies")).all():
        own = sa.select(found.c.findings).filter_by(id=analysis)
        if study not in with_mask and (case := db.scalar(own)):
            for focus in (*case["lesions"], *case["candidates"]):
                focus["is_drawn"] = False
            db.execute(found.update().filter_by(id=analysis).values(findings=case))


def _identity_in(data_dir: Path, uid: str, digest: str) -> Identity | None:
    try:
        with _file(data_dir, uid, digest).open("rb") as file:
            return Identity.of(leading_tags(file.read(HEAD_BYTES)))
    except FileNotFoundError, InputError:
        return None


def _file(data_dir: Path, uid: str, digest: str) -> Path:
    if not any(data_dir.glob("studies/*")):
        raise UnavailableError(
            f"{data_dir / 'studies'} is empty, and the upgrade must read it. Mount it."
        )
    name = hashlib.sha256(uid.encode()).hexdigest()[:32]
    return data_dir / "studies" / name[:2] / name / f"{digest}.dcm"
