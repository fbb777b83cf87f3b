"""Join the rows of a file that have one patient and one date or accession, or neither."""

from collections.abc import Iterable
from typing import NamedTuple

from casekin.archive.records.curves import Curves
from casekin.archive.records.seals import Seals
from casekin.archive.records.statements import TOO_LATE, Exporter, Provenance
from casekin.errors import InputError
from casekin.tabular.records import Record, RecordFile

Reasons = dict[int, str]  # Why a scan does not show a row, or a part of it.


class Joined(NamedTuple):
    cells: dict[str, str]
    numbers: dict[str, int]  # The row that gave each.
    exporter: Exporter | None
    rows: list[dict[str, str]]

    def add(self, number: int, cells: dict[str, str], curves: Curves, reasons: Reasons) -> None:
        """Where rows differ, the one with an event wins, and otherwise the last."""
        self.rows.append(cells)
        differing = {name for name, text in cells.items() if self.cells.get(name, text) != text}
        disputed = curves.with_partners(differing)
        lesser = curves.with_partners(
            {
                name
                for name in disputed & self.cells.keys()
                if curves.events_in(name, cells.get(name, ""))
                < curves.events_in(name, self.cells[name])
            }
        )
        for name in differing:
            kept, left = sorted((self.numbers[name], number), reverse=name not in lesser)
            reasons[left] = f"its {name} is not kept, as row {kept} has its date and another."
        for name in disputed - lesser - cells.keys():
            self.cells.pop(name, None)  # Or one row's date would go with another's event.
        for name in (name for name in cells if name not in lesser):
            self.cells[name], self.numbers[name] = cells[name], number


Entries = dict[Provenance, Joined]


def entries_of(
    file: RecordFile,
    rows: Iterable[tuple[Provenance, Record]],
    seals: Seals,
    curves: Curves,
    reasons: Reasons,
) -> Entries:
    """Take a patient's rows, each study's nearest first."""
    entries, nearest = Entries(), dict[tuple[int, str], tuple[str, int, int]]()
    for source, record in rows:
        cells, gap = file.fields_of(record), source.days_apart
        for name, text in cells.items() if gap != TOO_LATE else ():
            shown, least, row = nearest.setdefault((source.study_id, name), (text, gap, record.row))
            if shown != text and gap == least:
                raise InputError(
                    f"Rows {min(row, record.row)} and {max(row, record.row)} give one study "
                    f"different values of {name}. Add a date or accession column, or remove "
                    "one row."
                )
        if source in entries:
            entries[source].add(record.row, cells, curves, reasons)
        else:
            numbers = dict.fromkeys(cells, record.row)
            entries[source] = Joined({**cells}, numbers, seals.exporter(record.sealed), [cells])
    return entries
