"""Accounts, tokens and the audit log."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from casekin.api.base import Contract, Model, Text
from casekin.roles import Actor, Role


@dataclass(frozen=True)
class Invitation:
    name: str
    role: Role
    expires_at: datetime
    resets_password: bool


Action = Literal["viewed", "searched", "exported", "changed", "erased", "signed in", "refused"]
Word = Annotated[str, Field(pattern=r"^[^\x00]{1,200}$")]


class Event(Model):
    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    detail: str


class AuditFilter(Model):
    actor: Word | None = None
    action: Action | None = None
    subject: Word | None = Field(
        None, description='Such as "study 12". Also finds it among results.'
    )
    since: date | None = Field(None, description="The first day, in UTC.")
    until: date | None = Field(None, description="The last day.")
    before: int | None = Field(None, ge=1, lt=2**63, description="An event's id, for paging.")


class People(Model):
    users: list[Actor]
    tokens: list[Actor]
    invitations: list[Invitation]


class Grant(Contract):
    name: Text
    role: Role = Role.READER


class NewInvitation(Grant):
    reset: bool = Field(False, description="Let someone who has an account set a new password.")


class Secret(Model):
    """It is shown only once."""

    secret: str
