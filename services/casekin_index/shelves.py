"""The collections that were asked for last, each at the revision that the gateway has seen."""

import threading

from casekin.archive.database import Archive
from casekin.contracts import Seen
from casekin_index.outlines import Shelf

MOST_LOADED = 16


class Shelves:
    def __init__(self, archive: Archive):
        self._archive, self._loading = archive, threading.Lock()
        self._loaded: dict[tuple[str, int], Shelf] = {}

    def at_least(self, seen: Seen) -> Shelf:
        key = seen.epoch, seen.collection
        if (shelf := self._loaded.get(key)) and shelf.collection.revision >= seen.revision:
            return shelf
        with self._loading:
            shelf = self._loaded.pop(key, None)
            if shelf is None or shelf.collection.revision < seen.revision:
                shelf = Shelf(self._archive, seen.collection)
            self._loaded = dict([*self._loaded.items(), (key, shelf)][-MOST_LOADED:])
            return shelf
