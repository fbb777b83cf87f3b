"""Import, search and fit outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

from casekin.api.outlines import (
    Collection,
    Gallery,
    Heights,
    Imported,
    OutlineResult,
    Taught,
    UploadedImage,
)
from casekin.api.system import Task
from casekin.client.connection import ApiConnection, segment
from casekin.client.tasks import TasksClient
from casekin.errors import InputError

IMAGES_AT_ONCE = 500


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
        self, collection: str, picture: Path, add: str | None = None, k: int = 0, **options: Any
    ) -> dict[str, Any]:
        """Outline a picture, and perhaps `add` that under a name. The options are `Fitting`'s.

        `points` are in the picture's pixels. `outline` has square ones, and so the true shape.
        With `k`, `matches` has the nearest outlines of other patients.
        """
        image = self._api.call(UploadedImage, "POST /images", files=[picture]).image
        try:
            asked = {"image": image, **options}
            fitted = self._tasks.result(
                self._api.call(Task, _at("POST", collection, "/fit"), json=asked).id
            )
            if k:
                asked = {"points": fitted["outline"], "image": image, "k": k}
                fitted["matches"] = self.search(collection, **asked).matches
            if add:
                outline = {"id": add, "points": fitted["outline"], "image": image}
                self._api.tell(_at("POST", collection, "/outlines"), json=outline)
        finally:
            self._api.tell(f"DELETE /images/{image}")
        return fitted

    def teach(self, collection: str, images: Sequence[Path]) -> dict[str, Any]:
        """By images that are named after outlines' ids. It returns once they are learned."""
        address = _at("POST", collection, "/teach")
        in_order = sorted(images, key=lambda image: len(image.stem))  # A closer name comes later.
        answers = [
            self._api.call(Taught, address, files=some)
            for some in batched(in_order, IMAGES_AT_ONCE, strict=False)
        ]
        if not any(one.examples for one in answers):
            raise InputError("No image is named after an outline's id, such as ID.png or ID.dcm.")
        passed_over = [name for one in answers for name in one.passed_over]
        return self._tasks.result(answers[-1].task) | {"passed_over": passed_over}

    def heights(self, collection: str, points: Sequence[Sequence[float]]) -> Heights:
        """Of a vertebra, in its points' units."""
        return self._api.call(Heights, _at("POST", collection, "/heights"), json={"points": points})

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

    def delete(self, collection: str, outline: str | None = None) -> None:
        """One outline, or else the whole collection."""
        path = "" if outline is None else "/outlines"
        self._api.tell(_at("DELETE", collection, path), query={"id": outline})


def _at(method: str, collection: str, path: str = "") -> str:
    return f"{method} /collections/{segment(collection)}{path}"
