"""Judge results, and manage what is learned. Without a `collection`, it is of studies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from casekin.api.profiles import DEFAULT, Profile, ProfileWeights
from casekin.api.system import Task
from casekin.client.connection import ApiConnection
from casekin.client.tasks import TasksClient


@dataclass(frozen=True)
class ProfilesClient:
    _api: ApiConnection
    _tasks: TasksClient

    def all(self, collection: str | None = None) -> list[Profile]:
        return self._api.call(list[Profile], "GET /profiles", query={"collection": collection})

    def judge(self, study: int, marks: Mapping[int, bool | None], profile: str = DEFAULT) -> None:
        """Mark a study's matches as relevant or not. None takes a mark back."""
        self._api.tell(
            "POST /judgements", json={"study": study, "marks": marks, "profile": profile}
        )

    def weights(
        self, profile: str, version: int | None = None, collection: str | None = None
    ) -> ProfileWeights:
        asked = {"profile": profile, "version": version, "collection": collection}
        return self._api.call(ProfileWeights, "GET /profiles/weights", query=asked)

    def teach(self, profile: str, labels: Sequence[str], collection: str | None = None) -> str:
        """From imported labels. Waits, and says what came of it."""
        asked = {"profile": profile, "labels": labels, "collection": collection}
        task = self._api.call(Task, "POST /profiles/labels", json=asked)
        return str(self._tasks.result(task.id)["outcome"])

    def roll_back(self, profile: str, version: int, collection: str | None = None) -> None:
        asked = {"profile": profile, "version": version, "collection": collection}
        self._api.tell("PUT /profiles/live", json=asked)

    def withdraw(self, profile: str, reviewer: str, collection: str | None = None) -> None:
        asked = {"profile": profile, "reviewer": reviewer, "collection": collection}
        self._api.tell("POST /profiles/withdrawals", json=asked)
