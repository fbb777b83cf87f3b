"""Open an archive."""

import fcntl
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Row,
    Table,
    TableClause,
    create_engine,
    event,
    exists,
    func,
    inspect,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite

from casekin.archive.db.folding import fold
from casekin.archive.db.scrubbing import scrub_postgresql, scrub_sqlite
from casekin.archive.db.tables import instances, studies
from casekin.errors import CasekinError, NotFoundError, UnavailableError
from casekin.settings import Settings

AnyRow = Row[*tuple[Any, ...]]

SCHEMA_REVISION = "0002"
BUSY_SECONDS = 60
SQLITE_FILE = "casekin.sqlite"
WRITERS_QUEUE = f"{SQLITE_FILE}-writers"
MOVED_FILE = "rows-are-in-postgresql"
OLDEST_SQLITE = (3, 35)  # For RETURNING.
PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
"""
# By default, libpq takes hours to notice that the server's machine has gone.
POSTGRESQL_PATIENCE = {"connect_timeout": 5, "keepalives_idle": 20, "tcp_user_timeout": 60_000}
ENGINE_OPTIONS: dict[str, Any] = {
    "hide_parameters": True,  # A failed statement's would put patients in the log.
    "pool_use_lifo": True,  # The connection that was used last has the warmest caches.
    "json_serializer": lambda value: to_json(value).decode(),
    "json_deserializer": from_json,
}
MIGRATION_LOCK = 0xCA5E


class Archive:
    def __init__(
        self,
        settings: Settings,
        *,
        create: bool = False,
        upgrade: bool = False,
        files_in: Path | None = None,
    ):
        """An older schema is upgraded only on request, since older services may be using it.

        An upgrade may read the studies' files: from `files_in`, if they are not beside the rows.
        """
        self.settings, self._files_in = settings, files_in or settings.data_dir
        if create:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not settings.database_url and (settings.data_dir / MOVED_FILE).exists():
            raise CasekinError(
                f"The rows of {settings.data_dir} are in PostgreSQL. Set CASEKIN_DATABASE_URL or, "
                f"to restore a backup into SQLite, delete the file {MOVED_FILE} there."
            )
        if url := settings.database_url:
            self._engine = _postgresql(url.get_secret_value())
        else:
            self._engine = _sqlite(settings.data_dir / SQLITE_FILE, create=create)
        try:
            self._check_schema(create=create, upgrade=upgrade)
        except CasekinError:
            self.close()
            raise
        if create and url and not (settings.data_dir / SQLITE_FILE).exists():
            (settings.data_dir / MOVED_FILE).touch()

    def reading(self) -> Connection:
        return self._engine.connect()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._engine.begin() as db:
            if db.dialect.name == "sqlite":
                # SQLite's writers poll, so without a queue a busy one would starve the rest.
                with (self.settings.data_dir / WRITERS_QUEUE).open("ab", buffering=0) as queue:
                    fcntl.flock(queue, fcntl.LOCK_EX)
                    # Taking the lock at once lets a writer wait. Upgrading a read would fail.
                    db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Every read sees the same moment."""
        with self.reading() as db:
            if db.dialect.name == "sqlite":
                db.exec_driver_sql("BEGIN")
            else:
                db.execution_options(isolation_level="REPEATABLE READ")
            yield db

    def scrub(self) -> bool:
        """Rid the database's files of what was deleted. False if a long read still holds it."""
        with self.reading() as db:
            return scrub_sqlite(db) if db.dialect.name == "sqlite" else scrub_postgresql(db)

    def close(self) -> None:
        self._engine.dispose()

    def folder(self, study_uid: str) -> Path:
        return self.settings.data_dir / study_path(study_uid)

    def check_storage(self) -> None:
        """A disk that is not mounted looks empty, and would hide whatever is written there."""
        folder = self.settings.data_dir / "studies"
        if any(folder.glob("*")):
            return
        has_files = exists(instances.select()) | exists().where(
            studies.c.was_pruned | studies.c.imported.is_not(None)
        )
        with self.reading() as db:
            if db.scalar(select(has_files)):
                raise UnavailableError(
                    f"The studies' files are missing from {folder}. Mount its disk again, or "
                    "restore a backup."
                )

    def _check_schema(self, *, create: bool, upgrade: bool) -> None:
        with self.reading() as db:
            known = inspect(db).has_table("alembic_version")
            revision = db.scalar(text("SELECT version_num FROM alembic_version")) if known else ""
        if revision == SCHEMA_REVISION:
            return
        if revision > SCHEMA_REVISION:
            raise CasekinError("A newer Casekin wrote this archive. Upgrade Casekin to open it.")
        if revision and not upgrade:
            raise CasekinError(
                "An older Casekin wrote this archive. Stop it, and run: casekin migrate"
            )
        if not (revision or create):
            raise NotFoundError("The database holds no archive. Make one with: casekin migrate")
        self._migrate()

    def _migrate(self) -> None:
        from alembic import command, config  # Slow to import, and seldom needed.

        from casekin.archive.studies.identity import settle_upgraded
        from casekin.archive.studies.upgrading import derive_again

        with self.writing() as db:
            if db.dialect.name == "postgresql":  # Services may start together.
                db.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            alembic = config.Config(attributes={"connection": db, "data_dir": self._files_in})
            alembic.set_main_option("script_location", "casekin.archive.db:migrations")
            command.upgrade(alembic, "head")
            settle_upgraded(db)
            derive_again(db)


def study_path(study_uid: str) -> Path:
    """Of a study's files, within the data folder. A hash keeps the sender's text out of it."""
    name = hashlib.sha256(study_uid.encode()).hexdigest()[:32]
    return Path("studies", name[:2], name)


def nifti_name(file: Path) -> str:
    """In a study's folder. It goes by content, so that sending it again stores nothing more."""
    with file.open("rb") as source:
        return f"{hashlib.file_digest(source, 'sha256').hexdigest()[:32]}.nii.gz"


def inserting(db: Connection, table: TableClause) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can say what to do on a conflict."""
    return (sqlite if db.dialect.name == "sqlite" else postgresql).insert(table)  # type: ignore[no-any-return]


def insert_plain(
    db: Connection, table: Table, names: Sequence[str], rows: Sequence[tuple[Any, ...]]
) -> None:
    """Numbers and texts, straight to the driver. SQLAlchemy would take thrice as long."""
    marks = ", ".join(["?" if db.dialect.name == "sqlite" else "%s"] * len(names))
    if rows:
        db.exec_driver_sql(f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({marks})", rows)


def put(db: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Insert rows, replacing those with the same primary key."""
    if rows:
        statement = inserting(db, table)
        others = {c.name: statement.excluded[c.name] for c in table.c if not c.primary_key}
        db.execute(
            statement.on_conflict_do_update(index_elements=table.primary_key, set_=others), rows
        )


def _postgresql(url: str) -> Engine:
    return create_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        connect_args=POSTGRESQL_PATIENCE,
        pool_pre_ping=True,
        **ENGINE_OPTIONS,
    )


def _sqlite(file: Path, *, create: bool) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise CasekinError(f"Casekin needs SQLite 3.35 or later, not {sqlite3.sqlite_version}.")
    if not file.exists():
        if not create:
            raise NotFoundError(f"{file.parent} holds no archive. Start one with: casekin up")
        file.touch(mode=0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
        max_overflow=-1,
        **ENGINE_OPTIONS,
    )
    event.listen(engine, "connect", lambda connection, _: connection.executescript(PRAGMAS))
    event.listen(
        engine, "connect", lambda connection, _: connection.create_function("fold", 1, fold)
    )
    return engine
