"""Failures whose message is written for the person who can put them right."""


class CasekinError(Exception):
    """Something that a user can act on. The message names the cause and the remedy."""


class InputError(CasekinError, ValueError):
    """Input that cannot be used as it is."""


class NotFoundError(CasekinError, LookupError):
    """The named thing does not exist."""


class UnavailableError(CasekinError):
    """A service cannot answer now; the same request may succeed later."""
