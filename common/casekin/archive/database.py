"""Open an archive."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Row,
    Table,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite

from casekin.errors import CasekinError, NotFoundError, UnavailableError
from casekin.settings import Settings

AnyRow = Row[*tuple[Any, ...]]

SCHEMA_REVISION = "0001"
BUSY_SECONDS = 60
CONNECT_SECONDS = 5
MIGRATION_LOCK = 0xCA5E


class Archive:
    def __init__(self, settings: Settings, *, create: bool = False):
        self.settings = settings
        file = settings.data_dir / "casekin.sqlite"
        if create:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A failed statement's parameters would put patients in the log.
        if settings.database_url:
            url = make_url(settings.database_url.get_secret_value()).set(
                drivername="postgresql+psycopg"
            )
            patience = {"connect_timeout": CONNECT_SECONDS}
            self._engine = create_engine(
                url, hide_parameters=True, pool_pre_ping=True, connect_args=patience
            )
        elif create or file.exists():
            if not file.exists():
                file.touch(mode=0o600)
            options = {"timeout": BUSY_SECONDS, "isolation_level": None}
            self._engine = create_engine(
                URL.create("sqlite", database=str(file)),
                hide_parameters=True,
                connect_args=options,
                max_overflow=-1,
            )
            event.listen(self._engine, "connect", _configure_sqlite)
        else:
            raise NotFoundError(f"{settings.data_dir} holds no archive. Start one with: casekin up")
        self._migrate()

    def reading(self) -> Connection:
        return self._engine.connect()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._engine.begin() as db:
            if db.dialect.name == "sqlite":
                # Taking the lock at once lets a writer wait. Upgrading a read would fail instead.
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

    def scrub(self) -> None:
        """Empty SQLite's log, which still holds what has just been deleted."""
        with self.reading() as db:
            if (
                db.dialect.name == "sqlite"
                and db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            ):
                raise UnavailableError(
                    "It is erased, but a long read kept the database's log from being emptied. "
                    "Run: casekin doctor --repair"
                )

    def close(self) -> None:
        self._engine.dispose()

    def folder(self, study_uid: str) -> Path:
        """A study's files. A hash keeps the sender's text out of the path."""
        name = hashlib.sha256(study_uid.encode()).hexdigest()[:32]
        return self.settings.data_dir / "studies" / name[:2] / name

    def _migrate(self) -> None:
        with self.reading() as db:
            known = inspect(db).has_table("alembic_version")
            revision = db.scalar(text("SELECT version_num FROM alembic_version")) if known else ""
        if revision > SCHEMA_REVISION:
            raise CasekinError("A newer Casekin wrote this archive. Upgrade Casekin to open it.")
        if revision != SCHEMA_REVISION:
            from alembic import command, config  # Slow to import, and seldom needed.

            with self.writing() as db:
                if db.dialect.name == "postgresql":  # Services may start together.
                    db.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                alembic = config.Config(attributes={"connection": db})
                alembic.set_main_option("script_location", "casekin.archive:migrations")
                command.upgrade(alembic, "head")


def inserting(db: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can say what to do on a conflict."""
    return (sqlite if db.dialect.name == "sqlite" else postgresql).insert(table)  # type: ignore[no-any-return]


def put(db: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Insert rows, replacing those with the same primary key."""
    if rows:
        statement = inserting(db, table)
        others = {c.name: statement.excluded[c.name] for c in table.c if not c.primary_key}
        db.execute(
            statement.on_conflict_do_update(index_elements=table.primary_key, set_=others), rows
        )


def _configure_sqlite(connection: Any, _: object) -> None:
    for pragma in (
        "journal_mode = WAL",
        "synchronous = FULL",
        "foreign_keys = ON",
        "secure_delete = ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
