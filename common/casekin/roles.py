"""What people may do. Each role includes those before it."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    READER = "reader"  # Searches, and sees pseudonyms only.
    REVIEWER = "reviewer"  # Also sees identities and images, judges and corrects.
    ADMIN = "admin"  # Also manages users, records, the PACS and erasure.


@dataclass(frozen=True)
class Actor:
    name: str
    role: Role

    def may(self, needed: Role) -> bool:
        order = list(Role)
        return order.index(self.role) >= order.index(needed)


# Whoever can run commands on the data folder. No account can have this name.
OPERATOR = Actor("(operator)", Role.ADMIN)
