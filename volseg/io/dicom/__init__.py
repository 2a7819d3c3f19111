"""DICOM series and segmentation objects."""

from typing import Any

from volseg.errors import InputError


class SeveralSeriesError(InputError):
    """The user must choose a series. `rows` describes each."""

    rows: list[dict[str, Any]]
