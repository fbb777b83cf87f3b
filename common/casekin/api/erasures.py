"""What an erasure takes, as it is put to the admin beforehand and reported afterwards."""

from pydantic import Field, computed_field

from casekin.api.base import Contract, Model, RowId, Text
from casekin.wording import counted, listed


class Erasure(Model):
    patient: str
    names: list[str]
    studies: list[int]
    former_studies: list[int]  # Now another patient's. Only the files with this id go.
    images: int
    outlines: int
    remarks: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        names = " or ".join(name.replace("^", " ").strip() for name in self.names)
        whom = ", ".join(filter(None, [names, self.patient and f"id {self.patient}"]))
        numbers = f" ({listed(self.studies)})" if self.studies else ""
        parts = [
            counted(len(self.studies), "study", "studies") + numbers,
            counted(self.images, "image"),
            counted(self.outlines, "outline"),
        ]
        former = f"Study {listed(self.former_studies)} is another patient's now, and stays."
        remarks = [former] * bool(self.former_studies) + self.remarks
        return " ".join([f"{whom or 'A patient without an id'}: {listed(parts)}.", *remarks])


class PatientToErase(Contract):
    patient_id: Text
    issuer: str | None = Field(None, pattern=r"^[^\x00]{0,256}$")


class AgreedErasure(PatientToErase):
    studies: list[RowId] | None = Field(None, description="The preview's. Others are refused.")
