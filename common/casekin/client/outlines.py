"""Import, search and fit outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from casekin.api.outlines import Collection, Gallery, Imported, OutlineResult, UploadedImage
from casekin.api.system import Task
from casekin.client.connection import ApiConnection, segment
from casekin.client.tasks import TasksClient


@dataclass(frozen=True)
class OutlinesClient:
    _api: ApiConnection
    _tasks: TasksClient

    def collections(self) -> list[Collection]:
        return self._api.call(list[Collection], "GET /collections")

    def import_files(self, collection: str, files: Sequence[Path], **options: Any) -> Imported:
        """Wholly or not at all. The options are the fields of `ImportOptions`."""
        return self._api.call(
            Imported, _at("POST", collection, "/import"), files=files, query=options
        )

    def search(self, collection: str, outline: str | None = None, **options: Any) -> OutlineResult:
        """By a stored outline, or by `points`. The options are those of `OutlineSearchRequest`."""
        asked = {"outline": outline, **options}
        return self._api.call(OutlineResult, _at("POST", collection, "/search"), json=asked)

    def browse(self, collection: str, **options: Any) -> Gallery:
        """The options are the fields of `Browsing`."""
        return self._api.call(Gallery, _at("POST", collection, "/browse"), json=options)

    def fit(
        self, collection: str, picture: Path, add: str | None = None, **options: Any
    ) -> dict[str, Any]:
        """Outline a picture, and perhaps `add` that under a name. The options are `Fitting`'s.

        `points` are in the picture's pixels. `outline` has square ones, and so the true shape.
        """
        image = self._api.call(UploadedImage, "POST /images", files=[picture]).image
        try:
            asked = {"image": image, **options}
            fitted = self._tasks.result(
                self._api.call(Task, _at("POST", collection, "/fit"), json=asked).id
            )
            if add:
                outline = {"id": add, "points": fitted["outline"], "image": image}
                self._api.tell(_at("POST", collection, "/outlines"), json=outline)
        finally:
            self._api.tell(f"DELETE /images/{image}")
        return fitted

    def export(self, collection: str, file: Path) -> None:
        """As CSV or, for a name that ends in .tps, as TPS."""
        form = {"format": "tps" if file.suffix.lower() == ".tps" else "csv"}
        pieces = self._api.stream(_at("GET", collection, "/export"), query=form)
        with file.open("wb") as out:
            out.writelines(pieces)

    def configure(self, collection: str, **options: Any) -> Collection:
        """The options are the fields of `Configuration`."""
        return self._api.call(Collection, _at("PATCH", collection), json=options)

    def refit(self, collection: str) -> Task:
        return self._api.call(Task, _at("POST", collection, "/refit"))

    def delete(self, collection: str) -> None:
        self._api.tell(_at("DELETE", collection))


def _at(method: str, collection: str, path: str = "") -> str:
    return f"{method} /collections/{segment(collection)}{path}"
