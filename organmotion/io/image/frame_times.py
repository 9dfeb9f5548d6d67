"""The times of a cine's frames, as Slicer keeps them in its nodes and its NRRD files."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from organmotion.geometry.grid import Array

Attribute = Callable[[str], str | None]
_SECONDS = {"s": 1.0, "sec": 1.0, "second": 1.0, "ms": 0.001, "msec": 0.001, "millisecond": 0.001}
_NOT_A_CLOCK = ("EchoTime", "RepetitionTime", "InversionTime")


def in_seconds(values: Iterable[str], unit: str | None, count: int) -> Array | None:
    """None unless they are `count` rising times. Slicer calls mere frame numbers seconds, too."""
    name = (unit or "").strip().lower()
    scale = _SECONDS.get(name) or _SECONDS.get(name.removesuffix("s"))
    try:
        numbers = np.array([float(value) for value in values])
    except ValueError:
        return None
    if scale is None or len(numbers) != count or not np.isfinite(numbers).all():
        return None
    steps = np.diff(numbers)
    return scale * numbers if (steps > 0).all() and (steps != 1).any() else None


def multivolume_times(attribute: Attribute, count: int) -> Array | None:
    """As Slicer's DICOM module leaves them on a MultiVolume or a sequence."""
    if attribute("MultiVolume.FrameIdentifyingDICOMTagName") in _NOT_A_CLOCK:
        return None
    unit = attribute("MultiVolume.FrameIdentifyingDICOMTagUnits")
    labels = (attribute("MultiVolume.FrameLabels") or "").replace(",", " ").split()
    return in_seconds(labels, "ms" if unit is None else unit, count)


def nrrd_times(attribute: Attribute, header: bytes, count: int) -> Array | None:
    """ITK passes on a header's own keys, but not the units of its axes."""
    line = re.search(r"^units:.*", header.decode(errors="replace"), re.MULTILINE)
    units = dict(enumerate(re.findall(r'"([^"]*)"', line[0] if line else "")))
    for axis in (3, 0):
        unit = attribute(f"axis {axis} index units") or units.get(axis)
        times = in_seconds((attribute(f"axis {axis} index values") or "").split(), unit, count)
        if times is not None:
            return times
    return multivolume_times(attribute, count)


def nrrd_keys(times_s: Array) -> dict[str, str]:
    """From which `nrrd_times` gets these times back."""
    return {"axis 3 index values": " ".join(map(str, times_s.tolist())), "axis 3 index units": "s"}
