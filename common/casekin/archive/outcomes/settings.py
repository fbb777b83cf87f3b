"""Which record fields are outcomes."""

from sqlalchemy import Connection, delete, insert, select

from casekin.api.outcomes import Endpoint, OutcomeSettings
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import outcome_settings, statements
from casekin.archive.outcomes.ledger import Ledger
from casekin.archive.records.curves import outcome_fields
from casekin.archive.records.fields import (
    check_known,
    outcomes_chosen,
    touch_records,
    unshare_dates,
)
from casekin.archive.records.statements import FOREIGN
from casekin.errors import InputError
from casekin.tabular.cells import column_name
from casekin.tabular.dates import evident_order


def read_settings(archive: Archive) -> OutcomeSettings:
    with archive.reading() as db:
        return outcomes_chosen(db)


def choose(archive: Archive, asked: OutcomeSettings) -> None:
    endpoints = [_settled(archive, one) for one in asked.endpoints]
    if len({one.name for one in endpoints}) < len(endpoints):
        raise InputError("Give each curve a name of its own.")
    chosen = OutcomeSettings(
        fields=[*dict.fromkeys(map(column_name, asked.fields))], endpoints=endpoints
    )
    before = read_settings(archive)
    added = OutcomeSettings(endpoints=[one for one in endpoints if one not in before.endpoints])
    if problems := Ledger.read(archive, added).problems:
        raise InputError(problems[0])
    with archive.writing() as db:
        for field in outcome_fields(chosen) - outcome_fields(before):
            check_known(db, field)
            _check_not_foreign(db, field)
        touch_records(db)
        db.execute(delete(outcome_settings))
        db.execute(insert(outcome_settings), {"id": 1, "settings": chosen.model_dump()})
        unshare_dates(db)


def _check_not_foreign(db: Connection, field: str) -> None:
    own = select(statements.c.field).filter_by(field=field).where(statements.c.layouts != FOREIGN)
    if not db.scalar(own.limit(1)):
        raise InputError(
            f"The {field} comes from another archive's export, which may lack what happened "
            "later. Import the records' own files first."
        )


def _settled(archive: Archive, asked: Endpoint) -> Endpoint:
    """With the order that its dates show now, so that one mistyped later casts no doubt on it."""
    names = {key: column_name(getattr(asked, key)) for key in ("event_date", "last_date")}
    dates = select(statements.c.value).where(statements.c.field.in_(names.values()))
    with archive.reading() as db:
        days = db.scalars(dates).all()
    return asked.model_copy(update=names | {"dates": asked.dates or evident_order(days)})
