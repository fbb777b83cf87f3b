"""The routes under /api/v1, a module for each subject. Importing one declares its routes."""

from casekin_gateway.api import (  # noqa: F401
    fitting,
    intake,
    lists,
    openapi,
    outcomes,
    outlines,
    oversight,
    pacs,
    people,
    profiles,
    records,
    search,
    studies,
    system,
)
