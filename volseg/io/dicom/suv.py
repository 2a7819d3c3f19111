"""What turns a PET series' values into SUV by body weight."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta

from pydicom.valuerep import DA, DT, TM

from volseg.io.dicom.calibration import mapped_unit
from volseg.io.dicom.headers import Frame

_DAY = timedelta(days=1)
_WEIGHT_KG = 0.005, 700.0  # From a mouse up. Some scanners store grams.
_DOSE_BQ = 1e4, 1e11  # Some scanners store MBq.
_MAX_HALF_LIVES = 10
_UNITS_OF_CODE = {"g/ml{SUVbw}": "GML", "{SUVbw}g/ml": "GML", "Bq/ml": "BQML"}


class _Refusal(Exception):
    """Names attributes, and never their values, which are patient details."""


def _amount(value: object, name: str, low: float, high: float) -> float:
    if not isinstance(value, int | float) or not value:
        raise _Refusal(f"it has no {name}")
    if not low <= value <= high:
        raise _Refusal(f"its {name} is not plausible in DICOM's unit")
    return float(value)


def _moment(frame: Frame, stem: str) -> datetime | None:
    time, day = frame.get(f"{stem}Time"), frame.get(f"{stem}Date") or frame.get("SeriesDate")
    return datetime.combine(DA(day) if day else date(2000, 1, 1), TM(time)) if time else None


def _scan_start(frames: Sequence[Frame]) -> datetime:
    """The time to which the values were corrected. A series that was processed later has a later time."""
    moments = [_moment(frames[0], "Series"), *(_moment(frame, "Acquisition") for frame in frames)]
    if not any(moments):
        raise _Refusal("it has no SeriesTime and no AcquisitionTime")
    return min(filter(None, moments))


def _remaining_share(frames: Sequence[Frame], drug: dict[str, object]) -> float:
    """Of the injected dose, at the time to which the values were corrected."""
    correction = frames[0].get("DecayCorrection")
    if correction == "ADMIN":
        return 1.0
    if correction != "START":
        raise _Refusal("its DecayCorrection is neither START nor ADMIN")
    half_life = _amount(drug.get("RadionuclideHalfLife"), "RadionuclideHalfLife", 1, 1e10)
    start, moment = _scan_start(frames), str(drug.get("RadiopharmaceuticalStartDateTime") or "")
    time = drug.get("RadiopharmaceuticalStartTime")
    waits = []
    if len(moment) >= len("YYYYMMDDHHMM"):
        injected = DT(moment)
        waits.append(start - datetime.combine(injected.date(), injected.time()))
        time = time or injected.time()
    if not time:
        raise _Refusal("it has no RadiopharmaceuticalStartTime")
    # Anonymisers shift some dates and not others. Unless a tracer lasts for days, the clock is enough.
    if _MAX_HALF_LIVES * half_life < _DAY.total_seconds():
        waits.append((start - datetime.combine(start.date(), TM(time))) % _DAY)
    elif not waits:
        raise _Refusal("it has no RadiopharmaceuticalStartDateTime, which so long a half-life needs")
    for wait in waits:
        if 0 <= (half_lives := wait.total_seconds() / half_life) <= _MAX_HALF_LIVES:
            return 0.5**half_lives
    raise _Refusal("its RadiopharmaceuticalStartTime is after the scan, or too long before it")


def _factor(frames: Sequence[Frame]) -> float:
    first = frames[0]
    units, kind = first.get("Units"), first.get("SUVType") or "BW"
    if code := mapped_unit(first):
        units = _UNITS_OF_CODE.get(code, code)
    if units == "CNTS" and (stated := first.get("PhilipsSUVScaleFactor")):
        return _amount(float(stated), "Philips SUV scale factor", 1e-12, 1e6)
    if units == "GML":
        if kind != "BW":
            raise _Refusal("its SUVType is not BW (body weight)")
        return 1.0
    if units != "BQML":
        raise _Refusal(f"its Units are {str(units or 'missing')[:16]}, not BQML or GML")
    if "ATTN" not in str(first.get("CorrectedImage") or "ATTN"):
        raise _Refusal("its CorrectedImage lacks ATTN, so it is not corrected for attenuation")
    items = first.get("RadiopharmaceuticalInformationSequence") or []
    if len(items) != 1:
        raise _Refusal("its RadiopharmaceuticalInformationSequence does not describe exactly one injection")
    drug = {element.keyword: element.value for element in items[0]}
    grams = 1000 * _amount(first.get("PatientWeight"), "PatientWeight", *_WEIGHT_KG)
    dose = _amount(drug.get("RadionuclideTotalDose"), "RadionuclideTotalDose", *_DOSE_BQ)
    return grams / (dose * _remaining_share(frames, drug))


def suv_factor(frames: Sequence[Frame]) -> float | str | None:
    """Find the factor from a series' calibrated values to SUV.

    Parameters
    ----------
    frames : sequence of Frame
        The slices of one volume.

    Returns
    -------
    float, str or None
        The factor; or why the headers allow none; or `None` if the series is not PET.
    """
    if frames[0].get("Modality") != "PT":
        return None
    try:
        return _factor(frames)
    except _Refusal as refusal:
        return str(refusal)
    except (ValueError, TypeError, OverflowError):
        return "one of its dates, times or doses is not in DICOM's format"
