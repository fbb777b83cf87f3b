"""Ask the index."""

from typing import Any, TypeVar

import httpx
from pydantic import BaseModel

from casekin.archive.changes import archive_state
from casekin.archive.database import Archive
from casekin.errors import InputError, NotFoundError, UnavailableError
from casekin.keys import secret_for

Answer = TypeVar("Answer", bound=BaseModel)
TIMEOUT = httpx.Timeout(60, connect=1)


class IndexClient:
    def __init__(self, archive: Archive, transport: httpx.BaseTransport | None = None):
        self._archive = archive
        self._http = httpx.Client(
            base_url=archive.settings.index_url,
            headers={"Authorization": f"Bearer {secret_for(archive.settings, 'index')}"},
            timeout=TIMEOUT,
            transport=transport,
            trust_env=False,  # A proxy from the environment must not see searches.
        )

    def ask(self, path: str, question: BaseModel | None, answer: type[Answer]) -> Answer:
        """The answer reflects every change committed before the question."""
        options: dict[str, Any] = {}
        if question:
            change = archive_state(self._archive).change
            options = {"params": {"change": change}, "content": question.model_dump_json()}
        try:
            response = self._http.request("POST" if question else "GET", path, **options)
        except httpx.TransportError as error:
            raise UnavailableError("The index is not answering. Try again in a moment.") from error
        if response.is_success:
            return answer.model_validate_json(response.content)
        kind = {404: NotFoundError, 422: InputError}.get(response.status_code, UnavailableError)
        raise kind(response.json()["error"])
