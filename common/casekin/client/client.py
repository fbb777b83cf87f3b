"""The client itself."""

from typing import Any

from casekin.api.access import Grant
from casekin.api.outcomes import Outcomes
from casekin.api.search import Match, SearchResult
from casekin.client.admin import AdminClient
from casekin.client.cohorts import CohortsClient
from casekin.client.connection import ApiConnection, Transport, http
from casekin.client.outlines import OutlinesClient
from casekin.client.profiles import ProfilesClient
from casekin.client.studies import StudiesClient
from casekin.client.tasks import TasksClient


class Client:
    """A Casekin at an address, such as https://casekin.example.org, for a token's holder.

    A refusal is a `casekin.errors.CasekinError`, whose message names the cause.
    """

    def __init__(self, url: str, token: str, *, transport: Transport | None = None):
        self.url = url
        self._api = api = ApiConnection(transport or http(url), token)
        self.tasks = tasks = TasksClient(api)
        self.studies = StudiesClient(api)
        self.outlines = OutlinesClient(api, tasks)
        self.profiles = ProfilesClient(api, tasks)
        self.cohorts = CohortsClient(api)
        self.admin = AdminClient(api)

    def me(self) -> Grant:
        """The token's name and role."""
        return self._api.call(Grant, "GET /me")

    def search(self, study: int | str | None = None, *, k: int = 10, **options: Any) -> list[Match]:
        """The most similar studies of other patients, nearest first.

        Give a study's id or UID, or a `sketch`. The options are the fields of `SearchRequest`.
        """
        return self.search_in_full(study, k=k, **options).matches

    def search_in_full(self, study: int | str | None = None, **options: Any) -> SearchResult:
        """The matches with the query's lesions, the weights that were used, and label shares."""
        number = None if study is None else self.studies.id_of(study)
        return self._api.call(SearchResult, "POST /search", json={"study": number, **options})

    def outcomes(self, study: int | str | None = None, **options: Any) -> Outcomes:
        """What happened to the nearest patients. The options are those of `OutcomeRequest`."""
        number = None if study is None else self.studies.id_of(study)
        return self._api.call(Outcomes, "POST /search/outcomes", json={"study": number, **options})
