"""The collections that were asked for last, each at the revision that the gateway has revisions."""

import threading

from casekin.archive.db.database import Archive
from casekin.index_protocol import Revisions
from casekin_index.outlines.search import OutlineSearch

MOST_LOADED = 16


class OutlineSearches:
    def __init__(self, archive: Archive):
        self._archive, self._loading = archive, threading.Lock()
        self._loaded: dict[tuple[str, int], OutlineSearch] = {}

    def at_least(self, revisions: Revisions) -> OutlineSearch:
        key = revisions.epoch, revisions.collection
        if (search := self._loaded.get(key)) and search.collection.revision >= revisions.revision:
            return search
        with self._loading:
            search = self._loaded.pop(key, None)
            if search is None or search.collection.revision < revisions.revision:
                search = OutlineSearch(self._archive, revisions.collection)
            self._loaded = dict([*self._loaded.items(), (key, search)][-MOST_LOADED:])
            return search
