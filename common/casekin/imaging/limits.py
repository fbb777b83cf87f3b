"""The largest input that is read. Each limit is well above a total-body scan."""

from casekin.errors import InputError

MAX_SIDE = 2048
MAX_SLICES = 5000
MAX_VOXELS = 600_000_000
MAX_PET_VOXELS = 130_000_000
MAX_LABELLED_VOXELS = 200_000_000  # In the box around a label map's regions.
MAX_EXTENT_MM = (2600, 1200, 1200)  # Along the patient, and across.
MAX_FILE_BYTES = 2**30
MAX_INFLATED_BYTES = 128 * 2**20  # Of a file in the deflated transfer syntax.
MAX_ZIP_RATIO = 300  # An empty PET packs to about a hundredth.
MAX_ZIP_BYTES = 20 * 2**30
MAX_ZIP_DEPTH = 3
MAX_ZIP_MEMBERS = 200_000


def check_size(slices: int, rows: int, columns: int, *, what: str, most: int = MAX_VOXELS) -> None:
    """Refuse a volume by what its header claims, before any memory is set aside for it."""
    if max(rows, columns) > MAX_SIDE or slices > MAX_SLICES or slices * rows * columns > most:
        raise InputError(
            f"{what} claims {slices} slices of {rows} x {columns}. The limits are {MAX_SLICES} "
            f"slices, {MAX_SIDE} pixels a side and {most:,} voxels."
        )
