"""The schema. Times are seconds since 1970."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    select,
)

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


# A million studies can have more images, and more audit events, than 32 bits can number.
_WIDE = BigInteger().with_variant(Integer(), "sqlite")


def _numbered(name: str, *parts: Any, id_type: Any = Integer) -> Table:
    """A table whose ids are never used twice."""
    number = Column("id", id_type, primary_key=True)
    return Table(name, metadata, number, *parts, sqlite_autoincrement=True)


def _needed(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _flag(name: str) -> Column[bool]:
    return _needed(name, Boolean, server_default=false())


def _of_study(**options: Any) -> Column[int]:
    return _needed("study_id", ForeignKey("studies.id", ondelete="CASCADE"), **options)


def _of_collection(**options: Any) -> Column[int]:
    return _needed("collection", ForeignKey("collections.id", ondelete="CASCADE"), **options)


# One row. Its lock orders the changes, which sequence numbers would commit out of order.
state = Table(
    "state",
    metadata,
    _needed("epoch", Text, primary_key=True),
    _needed("change", BigInteger),
    Column("prototypes_version", Integer),
    _needed("refit_at_change", BigInteger),
    _needed("records_revision", Integer),
    _needed("records_import", Integer, server_default="0"),  # The last that was completed.
)

patients = _numbered(
    "patients",
    _needed("issuer", Text),
    Column("patient_id", Text),  # Null for a blank id, so that blanks never merge.
    UniqueConstraint("patient_id", "issuer"),
)

studies = _numbered(
    "studies",
    _needed("study_uid", Text, unique=True),
    Column("patient", ForeignKey("patients.id"), index=True),
    _needed("patient_name", Text, default=""),
    _needed("accession", Text, default="", index=True),
    Column("study_date", Date),
    _needed("sex", Text, default=""),
    Column("age_years", Double),
    _needed("instances", Integer, default=0),
    _needed("entries", JSON, default={}),
    Column("label_map", Text),
    _needed("legend", Text, default=""),
    _needed("revision", Integer, default=0),  # Of all input: images, entries, corrections.
    _needed("status", Text),
    _needed("changed_at", Double),
    _needed("found_incomplete", Boolean, default=False),
    _needed("trace", Text, default=""),  # Ties a study's log lines together.
    _needed("has_originals", Boolean, default=True),
    _needed("was_pruned", Boolean, default=False),
    Column("analysis", Integer),  # The one in use. A refusal never replaces a good one.
    Column("refusal", Integer),  # A later analysis, which says why the newest input is unusable.
    Column("fault", Text),  # Why the machine could not analyse it.
    _needed("issuer", Text, server_default=""),  # As its own images, or a reviewer, named it.
    _flag("images_disagree"),
    _flag("lacks_issuer"),  # And several issuers use its patient id.
    _flag("analysis_is_void"),  # It was made for another patient, or from masks now gone.
    Column("imported", JSON(none_as_null=True)),  # Its source, if it did not come as DICOM.
    # Of its scan when it changed patient, until the next scan shows whether it is the same one.
    Column("former_frames", JSON(none_as_null=True)),
    Index(None, "status", "changed_at"),
)

# Every id that a study has had, with what the images that bear it say.
identities = _numbered(
    "identities",
    _of_study(),
    _needed("patient_id", Text, index=True),
    _needed("issuer", Text),
    _needed("patient_name", Text, default=""),
    _needed("accession", Text, default=""),
    Column("study_date", Date),
    _needed("sex", Text, default=""),
    Column("age_years", Double),
    _needed("said_at", Double, default=0),
    _flag("awaits_heir"),  # No other scan has its `records`.
    _needed("accessions", JSON, server_default="[]"),  # Those that it has borne, for an erasure.
    _needed("records", JSON, default=[]),  # Detached, while the study is another patient's.
    UniqueConstraint("study_id", "patient_id", "issuer"),
)

instances = _numbered(
    "instances",
    _of_study(),
    _needed("instance_uid", Text, index=True),
    _needed("digest", Text),
    _needed("is_current", Boolean),
    _needed("series_uid", Text),
    _needed("frame_of_reference", Text),
    Column("role", Text),  # "PT" or "CT" if it could be analysed, "mask" or "export".
    _needed("heights_mm", JSON),
    Column("expected_slices", Integer),
    Column("identity", Integer),
    Column("problem", Text),  # Why it is set aside.
    UniqueConstraint("study_id", "instance_uid", "digest"),
    id_type=_WIDE,
)

# The open associations that are sending a study.
feeds = Table(
    "feeds", metadata, _of_study(primary_key=True), _needed("association", Text, primary_key=True)
)

corrections = _numbered(
    "corrections",
    _of_study(index=True),
    _needed("correction", JSON),
    Column("revision", Integer),  # Of its study, once it was made. A batch shares one.
    Column("author", Text),
    Column("made_at", Double),
    Column("basis", Text),  # Of a response: what it was confirmed of.
)

analyses = _numbered(
    "analyses",
    _of_study(index=True),
    _needed("revision", Integer),
    _needed("pipeline_version", Integer),
    _needed("created_at", Double),
    Column("reason", Text),
    Column("tracer", Text),
    Column("preview", Text),
    Column("volumes", JSON(none_as_null=True)),
    Column("summary", JSON(none_as_null=True)),
    _needed("series", JSON),
    _needed("notes", JSON),
    _needed("seconds", JSON, default={}),
    Column("findings", JSON(none_as_null=True)),
    Column("recipe", Text),  # The settings that it was made with, if that is known.
    Column("inputs", Text),  # As in `Analysis`.
    Column("grounds", Text),  # For responses to rest on.
    _flag("is_outdated"),  # The study's images or masks may have changed since.
)

# What the index follows: each study's latest change. A row without a graph is a deletion.
changes = Table(
    "changes",
    metadata,
    _needed("study_id", Integer, primary_key=True, autoincrement=False),
    _needed("change", BigInteger, index=True),
    Column("analysis", Integer),
    Column("patient", Integer),
    Column("day", Integer),
    Column("sex", Text),
    Column("age_years", Double),
    Column("tracer", Text),
    Column("suv_max", Double),
    Column("graph", LargeBinary),
    Column("more_sites", LargeBinary),
)

prototype_sets = _numbered("prototype_sets", _needed("graphs", JSON))

embeddings = Table(
    "embeddings",
    metadata,
    _needed("version", ForeignKey("prototype_sets.id", ondelete="CASCADE"), primary_key=True),
    _needed("analysis", ForeignKey("analyses.id", ondelete="CASCADE"), primary_key=True),
    _needed("vectors", LargeBinary),
    Index(None, "analysis"),
)

# An import writes in many short transactions. Its rows count once it is `state.records_import`.
record_versions = Table(
    "record_versions",
    metadata,
    _of_study(primary_key=True),
    _needed("field", Text, primary_key=True),
    _needed("days_apart", Integer, primary_key=True),  # From the study to the value's row.
    _needed("day", Integer, primary_key=True),  # That row's, as a `Provenance` has it.
    _needed("added_by", Integer, primary_key=True),
    Column("replaced_by", Integer),
    _needed("value", Text),
    Column("date_order", Text),  # Of its file, if the value looks like a date and that is known.
    _flag("is_shown"),  # It is the study's own value of the field.
    _needed("layouts", Text),  # As a `Statement` has them.
    Index(None, "field"),
)
_completed = select(state.c.records_import).scalar_subquery()
_statements = select(
    *(column for column in record_versions.c if column.name not in ("added_by", "replaced_by"))
).where(
    record_versions.c.added_by <= _completed,
    record_versions.c.replaced_by.is_(None) | (record_versions.c.replaced_by > _completed),
)
statements = _statements.subquery("statements")
records = _statements.where(record_versions.c.is_shown).subquery("records")

# The record fields that readers may see and filter by.
shared_fields = Table("shared_fields", metadata, _needed("field", Text, primary_key=True))

# One row.
outcome_settings = Table(
    "outcome_settings",
    metadata,
    _needed("id", Integer, primary_key=True, autoincrement=False),
    _needed("settings", JSON),
)

case_lists = _numbered(
    "case_lists", _needed("name", Text), _needed("owner", Text), _flag("is_shared")
)

listed_cases = Table(
    "listed_cases",
    metadata,
    _needed("list", ForeignKey("case_lists.id", ondelete="CASCADE"), primary_key=True),
    _of_study(primary_key=True, index=True),
    _needed("position", Integer),
    _needed("note", Text),
)

jobs = _numbered(
    "jobs",
    _needed("kind", Text),
    Column("study_id", ForeignKey("studies.id", ondelete="CASCADE"), index=True),  # Of an analysis.
    _needed("arguments", Text),
    _needed("owner", Text),
    _needed("status", Text),
    Column("queue", Text),  # Until it has ended.
    _needed("urgency", Integer, default=0),
    _needed("due_at", Double),  # To start or, while it runs, the end of its lease.
    _needed("announced_at", Double, default=0),
    Column("lease", Text),
    _needed("attempts", Integer, default=0),
    Column("result", JSON(none_as_null=True)),
    Column("error", Text),
    Index(None, "queue", "urgency", "due_at"),
)

collections = _numbered(
    "collections",
    _needed("name", Text, unique=True),
    _needed("owner", Text),
    _needed("audience", Text),
    _needed("shared_with", JSON, default=[]),
    _needed("shared_fields", JSON, default=[]),
    _needed("closed", Boolean),
    _needed("resampled", Boolean),
    _flag("as_drawn"),
    _needed("parts", JSON, default={}),
    _needed("size", Integer, default=0),
    _needed("revision", Integer, default=0),  # Of the outlines and the mean together.
    _needed("mean", LargeBinary),
    _needed("mean_version", Integer, default=0),
    _needed("fitted_size", Integer, default=0),
    Column("distortion", JSON(none_as_null=True)),
)

# One row for each import, which is what makes it whole or nothing. Later rows override earlier.
outline_batches = _numbered(
    "outline_batches",
    _of_collection(index=True),
    Column("study_id", Integer, index=True),  # If it was fitted to one of that study's images.
    _needed("names", JSON),
    _needed("fields", JSON),
    _needed("points", LargeBinary),
    Column("drawn_lengths", JSON(none_as_null=True)),  # The points as drawn, if resampled.
    Column("drawn_points", LargeBinary),
    Column("mirrored", JSON(none_as_null=True)),  # The names of those whose points are.
    Column("patient_id", Text),  # If it was fitted to an uploaded image that bears one.
    Column("issuer", Text),
    Column("image", Text, index=True),  # As in `Source`.
    Column("frame", Text),
)

# The image around an outline, which teaches the template. It goes with the outline or the patient.
examples = _numbered(
    "examples",
    _of_collection(),
    _needed("name", Text),
    Column("study_id", Integer, index=True),
    Column("patient_id", Text),
    Column("issuer", Text),
    Column("image", Text, index=True),
    Column("frame", Text),
    _needed("arrays", LargeBinary),
    UniqueConstraint("collection", "name"),
)

appearances = Table(
    "appearances",
    metadata,
    _of_collection(primary_key=True),
    _needed("arrays", LargeBinary),
)

profiles = _numbered(
    "profiles",
    _needed("name", Text),
    _needed("scope", Integer),  # A collection, or 0 for studies.
    Column("live_version", Integer),
    Column("last_attempt", Text),
    UniqueConstraint("scope", "name"),
)

profile_versions = _numbered(
    "profile_versions",
    _needed("profile", ForeignKey("profiles.id", ondelete="CASCADE")),
    _needed("number", Integer),
    _needed("created_at", Double),
    _needed("searches", Integer),
    _needed("reviewers", JSON),
    _needed("is_withdrawn", Boolean, default=False),
    _needed("scores", JSON),
    _needed("weights", JSON),
    _needed("held_out", JSON),
    UniqueConstraint("profile", "number"),
)

judgements = Table(
    "judgements",
    metadata,
    _needed("profile", ForeignKey("profiles.id", ondelete="CASCADE"), primary_key=True),
    _needed("reviewer", Text, primary_key=True),
    _needed("query_digest", Text, primary_key=True),
    _needed("item", Text, primary_key=True),
    _needed("query", Text),
    _needed("is_relevant", Boolean),
    _needed("judged_at", Double),
    Column("query_study", ForeignKey("studies.id", ondelete="CASCADE"), index=True),
    Column("item_study", ForeignKey("studies.id", ondelete="CASCADE"), index=True),
)

# Triggers refuse to change or delete a row. It holds Casekin's own ids, never a patient's.
audit = _numbered(
    "audit",
    _needed("at", Double, index=True),
    _needed("actor", Text),
    _needed("action", Text),
    _needed("subject", Text),
    _needed("detail", Text),
    id_type=_WIDE,
)

# Keyed hashes of erased studies and patients.
erasures = Table(
    "erasures",
    metadata,
    _needed("digest", Text, primary_key=True),
    _needed("erased_at", Double),
    _needed("discards_until", Double, server_default="0"),  # The rest of a send that was cut.
)

users = _numbered(
    "users",
    _needed("name", Text, unique=True),
    _needed("role", Text),
    Column("password_hash", Text),
    Column("sso_subject", Text, unique=True),
    _needed("stamp", Text),  # Sessions hold it, so that changing it ends them.
)

# Tokens and links are stored as hashes.
tokens = _numbered(
    "tokens",
    _needed("name", Text, unique=True),
    _needed("role", Text),
    _needed("digest", Text, unique=True),
)

invitations = Table(
    "invitations",
    metadata,
    _needed("digest", Text, primary_key=True),
    Column("user_name", Text),  # Null for the first account, which chooses its own name.
    _needed("role", Text),
    _needed("expires_at", Double),
)
