"""What needs the admin's role: records, people, the audit log, erasure and upkeep."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from casekin.api.access import Event, People, Secret
from casekin.api.erasures import Erasure
from casekin.api.records import RecordsImported
from casekin.api.system import SystemState, Task
from casekin.client.connection import ApiConnection, segment
from casekin.roles import Role


@dataclass(frozen=True)
class AdminClient:
    _api: ApiConnection

    def system(self) -> SystemState:
        return self._api.call(SystemState, "GET /system")

    def import_records(self, file: Path, **options: Any) -> RecordsImported:
        """Wholly or not at all. The options are the fields of `Dating`."""
        return self._api.call(RecordsImported, "POST /records", files=[file], query=options)

    def share_fields(self, fields: Sequence[str]) -> None:
        """Readers see these record fields, and no others."""
        self._api.tell("PUT /records/shared", json={"fields": fields})

    def choose_outcomes(self, **settings: Any) -> None:
        """Give the `fields` and `endpoints` of `OutcomeSettings`."""
        self._api.tell("PUT /outcomes/settings", json=settings)

    def backfill(self, first: date | str, last: date | str) -> Task:
        return self._api.call(Task, "POST /pacs/backfill", json={"first": first, "last": last})

    def reprocess(self, *, everything: bool = False) -> int:
        """Queue the outdated studies. Returns how many."""
        return self._api.call(int, "POST /reprocessing", json={"everything": everything})

    def refit_prototypes(self) -> Task:
        return self._api.call(Task, "POST /prototypes")

    def erase_study(self, study: int, *, preview: bool = False) -> Erasure:
        address = f"GET /studies/{study:d}/erasure" if preview else f"DELETE /studies/{study:d}"
        return self._api.call(Erasure, address)

    def erase_patient(
        self, patient_id: str, issuer: str | None = None, *, preview: bool = False, **options: Any
    ) -> Erasure:
        """Give the preview's `studies`, and a patient who has others by now is left alone."""
        asked = {"patient_id": patient_id, "issuer": issuer, **options}
        return self._api.call(Erasure, "POST /erasures" + "/preview" * preview, json=asked)

    def people(self) -> People:
        return self._api.call(People, "GET /people")

    def invite(self, name: str, role: Role = Role.READER, *, reset: bool = False) -> str:
        """Returns a one-time link."""
        asked = {"name": name, "role": role, "reset": reset}
        return self._api.call(Secret, "POST /invitations", json=asked).secret

    def withdraw_invitation(self, name: str) -> None:
        self._api.tell(f"DELETE /invitations/{segment(name)}")

    def set_role(self, name: str, role: Role) -> None:
        self._api.tell("PUT /users", json={"name": name, "role": role})

    def remove_user(self, name: str) -> None:
        self._api.tell(f"DELETE /users/{segment(name)}")

    def create_token(self, name: str, role: Role = Role.READER) -> str:
        return self._api.call(Secret, "POST /tokens", json={"name": name, "role": role}).secret

    def revoke_token(self, name: str) -> None:
        self._api.tell(f"DELETE /tokens/{segment(name)}")

    def events(self, **wanted: Any) -> Iterator[Event]:
        """The audit log, newest first. The options are the fields of `AuditFilter`."""
        rest = b""
        for piece in self._api.stream("GET /audit.jsonl", query=wanted):
            *lines, rest = (rest + piece).split(b"\n")
            yield from map(Event.model_validate_json, lines)

    def events_as_csv(self, **wanted: Any) -> Iterable[bytes]:
        return self._api.stream("GET /audit.csv", query=wanted)
