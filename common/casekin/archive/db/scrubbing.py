"""Rid a database's files of what was deleted. Each returns False while a long read holds it."""

import time

from sqlalchemy import Connection, text
from sqlalchemy.exc import OperationalError

PATIENCE_SECONDS = 3
WAIT_MS = 50  # For a lock. Every writer waits meanwhile. No pooled connection may keep this.
IDENTIFYING_TABLES = (
    "patients, studies, identities, record_versions, outline_batches, judgements, jobs, "
    "listed_cases, examples, appearances, analyses, corrections, instances"
)
# ANALYZE leaves the statistics of an empty table. Giving a column its own type again drops them.
_RETYPINGS = text("""
    SELECT format('ALTER TABLE %I ALTER %I TYPE %s', relname, attname, atttypid::regtype)
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid JOIN pg_stats USING (attname)
    WHERE pg_class.oid = ANY(string_to_array(:tables, ', ')::regclass[]) AND reltuples = 0
        AND tablename = relname AND schemaname = current_schema()
""").bindparams(tables=IDENTIFYING_TABLES)


def scrub_postgresql(db: Connection) -> bool:
    """The planner's statistics quote values too."""
    db.execution_options(isolation_level="AUTOCOMMIT")
    db.detach()
    db.exec_driver_sql(f"VACUUM (ANALYZE) {IDENTIFYING_TABLES}")
    db.exec_driver_sql(f"SET lock_timeout = {WAIT_MS}")
    try:
        for retyping in db.scalars(_RETYPINGS).all():
            db.exec_driver_sql(retyping)
    except OperationalError:
        return False
    return True


def scrub_sqlite(db: Connection) -> bool:
    db.detach()
    db.exec_driver_sql(f"PRAGMA busy_timeout = {WAIT_MS}")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True
