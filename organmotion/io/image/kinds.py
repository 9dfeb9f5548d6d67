"""What an image's voxels stand for: CT numbers, a dose, labels, or any other intensity."""

import re

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.io.image.labels import as_labels

KINDS = ("ct", "image", "dose", "labels")
# Scanners and converters add 1000 or 1024 to store a CT without a sign.
STORED_OFFSET_HU = 1024
_DOSE = re.compile(r"(?<!iso)(?<!low)(?<!low[ _-])dose", re.IGNORECASE)
_DRAWN = re.compile(r"mask|label|seg|struct|roi", re.IGNORECASE)
_FEW_LABELS, _SAMPLES = 32, 500_000


def _stride(array: Array) -> int:
    return max(round((array.size / _SAMPLES) ** (1 / 3)), 1)


def ct_offset(image: Image) -> int | None:
    """What was added to a CT's Hounsfield units, or None if it shows no air and soft tissue."""
    step = _stride(image.array)
    values = image.array[::step, ::step, ::step].astype(np.float32)
    for offset, least_soft in ((STORED_OFFSET_HU, 0.65), (0, 0.4)):
        units = values - offset
        air, soft, dense = (np.mean(np.abs(units - at) < 250) for at in (-900, 0, 900))
        # A map of velocity or phase has as much above 0 as below.
        if (
            min(air, soft) > 0.02
            and air > 1.5 * dense
            and soft > least_soft * np.mean(units > -600)
        ):
            return offset
    return None


def _compactness(ranks: Array) -> float:
    """How much of its own box the typical value fills. An intensity is scattered, or a shell."""
    counts, box = np.bincount(ranks.ravel()), 1.0
    for index in np.indices(ranks.shape).reshape(3, -1):
        mean, square = (np.bincount(ranks.ravel(), index**power) / counts for power in (1, 2))
        box *= np.sqrt(12 * np.maximum(square - mean**2, 0) + 1)
    return float(np.median((counts / box)[counts >= np.median(counts)]))


def _is_parcelled(array: Array) -> bool:
    """Whether whole numbers of any sign and size lie in patches, however many and small."""
    step = _stride(array)
    here = array[:-1:step, :-1:step, :-1:step]
    if not here.size or (array.dtype.kind == "f" and (array != np.rint(array)).any()):
        return False
    values, ranks, counts = np.unique(here, return_inverse=True, return_counts=True)
    ranks, background, steps = ranks.reshape(here.shape), counts.argmax(), []
    for z, y, x in np.eye(3, dtype=int):
        beside = array[z:, y:, x:][::step, ::step, ::step][tuple(map(slice, here.shape))]
        theirs = np.searchsorted(values, beside)
        steps.append(np.abs(ranks - theirs)[(ranks != background) & (theirs != background)])
    every = np.concatenate(steps)
    borders = every[every > 0]
    if len(values) <= _FEW_LABELS or not len(borders):
        return len(borders) <= 0.35 * len(every)
    # Intensities are next in rank to their neighbours, and ids need not be.
    if len(borders) > 0.7 * len(every) or np.mean(borders > 2) < 0.2:
        return False
    return bool(np.median(borders) > 0.2 * len(values) or _compactness(ranks) > 0.15)


def kind_of(image: Image, name: str = "") -> str:
    """One of `KINDS`. Voxels cannot tell a dose from another smooth image, so its `name` must."""
    offset = ct_offset(image)
    if offset == 0:
        return "ct"
    if _DOSE.search(name) and not _DRAWN.search(name):
        return "dose"
    if as_labels(image) is not None or _is_parcelled(image.array):
        return "labels"
    return "image" if offset is None else "ct"
