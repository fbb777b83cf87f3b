"""Follow the work that goes on in the background."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from casekin.api.system import Task
from casekin.client.connection import ApiConnection
from casekin.errors import CasekinError

POLL_SECONDS = 0.05, 1


def pause(began: float) -> None:
    """Between two looks: a twentieth of the wait so far, so that long work is not hindered."""
    least, most = POLL_SECONDS
    time.sleep(min(most, max(least, (time.monotonic() - began) / 20)))


@dataclass(frozen=True)
class TasksClient:
    _api: ApiConnection

    def follow(self, task: int) -> Iterator[Task]:
        """Yield its states until it has ended. If it fails, that is raised."""
        began = time.monotonic()
        while not (state := self._api.call(Task, f"GET /tasks/{task:d}")).has_ended:
            yield state
            pause(began)
        if state.error:
            raise CasekinError(state.error)
        yield state

    def result(self, task: int) -> dict[str, Any]:
        """Wait for it."""
        *_, ended = self.follow(task)
        return ended.result or {}

    def cancel(self, task: int) -> Task:
        return self._api.call(Task, f"DELETE /tasks/{task:d}")
