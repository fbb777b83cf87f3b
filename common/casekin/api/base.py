"""What the requests and answers have in common."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

NAME = r"\w[\w .-]{0,63}"  # Of a collection or a profile.
RowId = Annotated[int, Field(ge=1, lt=2**31)]
Text = Annotated[str, Field(pattern=r"^[^\x00]{1,500}$")]
Conditions = Annotated[
    tuple[Text, ...],
    Field(max_length=20, description='On fields, such as "stage=III|IV" or "report~effusion".'),
]
Encoding = Annotated[
    Annotated[str, Field(max_length=40)] | None,
    Field(description='Of text files that are not Unicode, such as "windows-1250" or "gbk".'),
]
Coordinate = Annotated[float, Field(ge=-1e12, le=1e12)]
MAX_RESULTS = 1000
MAX_MARKS = 200


def one_of(names: Sequence[str]) -> Any:
    """For a text whose choices are data, and so cannot be a Literal."""

    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"give one of {', '.join(names)}")
        return name

    listed = Field(json_schema_extra={"enum": [*names]})
    listed.metadata.append(AfterValidator(check))
    return listed


class Model(BaseModel):
    """An answer. A client that is older than its server passes over what it does not know."""

    model_config = ConfigDict(defer_build=True)  # A command uses few of them, and starts afresh.


class Contract(Model):
    """A request. What is not understood is refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class Ranking(Contract):
    k: int = Field(10, ge=1, le=MAX_RESULTS)
    radius: float | None = Field(None, ge=0, description="Leave out results farther than this.")
    profile: Text = "default"
    profile_version: int | None = Field(None, ge=0, lt=2**31, description="If not the live one.")


class LabelShare(Model):
    field: str
    value: str
    count: int
    unknown: int  # The results that have no value.
    among_results: float
    base_rate: float
