"""An export that is read back must not undo what was recorded after it was made."""

import json
from collections.abc import Mapping

from sqlalchemy import Connection, exists, select

from casekin.archive.db.tables import records
from casekin.archive.records.fields import written_of
from casekin.archive.records.statements import Exporter
from casekin.errors import InputError
from casekin.keys import erasures_key, export_issuer, tag_of
from casekin.settings import Settings
from casekin.tabular.dates import Orders, Written
from casekin.tabular.studies import Sealed


class Seals:
    def __init__(self, settings: Settings):
        self._key, self._archive = erasures_key(settings), export_issuer(settings)

    def of(self, study: int, records: Mapping[str, Written]) -> Sealed:
        """Two studies with the same records have different seals, or a reader could tell."""
        tag = tag_of(self._key, json.dumps([study, records], sort_keys=True))
        return Sealed(self._archive, f"r{tag}")  # The letter keeps it text in a spreadsheet.

    def exporter(self, sealed: Sealed | None) -> Exporter | None:
        return sealed and ("this" if sealed.archive in ("", self._archive) else "another")

    def check(
        self, db: Connection, row: str, study: int, sealed: Sealed, given: Mapping[str, str]
    ) -> None:
        if not sealed.seal or sealed.archive != self._archive:
            return
        stored = written_of(db, study)
        if self.of(study, stored) == sealed:
            return
        # Moved to another scan, or cleared. A field that nobody has is the researcher's own.
        gone = {
            name
            for name in given.keys() - stored.keys()
            if db.scalar(select(exists().where(records.c.field == name)))
        }
        other = {
            name
            for name in given.keys() & stored.keys()
            if not Orders().repeats(given[name], stored[name], is_exported=True)
        }
        if differing := sorted(other | gone):
            raise InputError(
                f"{row} would replace its {differing[0]}, and its records have changed since the "
                "export. Remove that column, or export again."
            )
