"""Ask the index."""

import json

import urllib3
from pydantic import BaseModel

from casekin.errors import InputError, NotFoundError, UnavailableError
from casekin.keys import secret_for
from casekin.settings import Settings

TIMEOUT = urllib3.Timeout(connect=1, read=60)
# A kept-alive connection may have been closed since. Every question is safe to repeat.
RETRY = urllib3.Retry(total=1, connect=0, allowed_methods=None, redirect=False)
STATUS_SECONDS = 2  # For a request that asks nothing. A hung index must not blank the System page.
KEPT_CONNECTIONS = 64
ERROR_OF_STATUS = {404: NotFoundError, 422: InputError}


class IndexClient:
    def __init__(self, settings: Settings):
        self._headers = {"Authorization": f"Bearer {secret_for(settings, 'index')}"}
        self._pool = urllib3.connection_from_url(
            settings.index_url, maxsize=KEPT_CONNECTIONS, timeout=TIMEOUT, retries=RETRY
        )

    def ask[Answer: BaseModel](
        self, path: str, question: BaseModel | None, answer: type[Answer]
    ) -> Answer:
        status, body = self.post(path, question.model_dump_json().encode() if question else b"")
        if status != 200:
            raise ERROR_OF_STATUS.get(status, UnavailableError)(json.loads(body)["error"])
        return answer.model_validate_json(body)

    def post(self, address: str, body: bytes) -> tuple[int, bytes]:
        try:
            response = self._pool.urlopen(
                "POST", address, body, self._headers, timeout=TIMEOUT if body else STATUS_SECONDS
            )
        except urllib3.exceptions.HTTPError as error:
            raise UnavailableError("The index is not answering. Try again in a moment.") from error
        return response.status, response.data
