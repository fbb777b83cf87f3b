"""An export that is read back must not undo what was recorded after it was made."""

import json
from collections.abc import Mapping

from casekin.errors import InputError
from casekin.keys import erasures_key, export_issuer, tag_of
from casekin.settings import Settings
from casekin.tabular.studies import Sealed


class Seals:
    def __init__(self, settings: Settings):
        self._key, self._archive = erasures_key(settings), export_issuer(settings)

    def of(self, records: Mapping[str, str]) -> Sealed:
        """The letter keeps a seal text in a spreadsheet."""
        return Sealed(self._archive, "r" + tag_of(self._key, json.dumps(records, sort_keys=True)))

    def check(
        self, row: str, sealed: Sealed, given: Mapping[str, str], stored: Mapping[str, str]
    ) -> None:
        differing = [name for name, value in given.items() if stored.get(name, value) != value]
        is_ours = sealed.seal and sealed.archive == self._archive
        if is_ours and differing and self.of(stored) != sealed:
            raise InputError(
                f"{row} would replace its {differing[0]}, and its records have changed since the "
                "export. Remove that column, or export again."
            )
