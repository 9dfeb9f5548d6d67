"""The pixels of DICOM frames."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.io.dicom.files import PixelFile
from organmotion.io.dicom.frames import Frame


class Pixels:
    """Reads frames so that more is brighter, and keeps the last file, which may hold many."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        self._file = lru_cache(1)(PixelFile.values)
        inverted = (self._stored(frame) for frame in frames if frame.inverted)
        ranges = np.array([(each.min(), each.max()) for each in inverted if each is not None])
        # MONOCHROME1 counts down from black: from the highest value, or from 0 if it is signed.
        self._black = float(ranges.max()) if len(ranges) and ranges.min() >= 0 else 0.0

    def _stored(self, frame: Frame) -> Array | None:
        values = self._file(frame.file)
        return values[frame.number] if values is not None and frame.number < len(values) else None

    def __call__(self, frame: Frame) -> Array | None:
        """None if its file is truncated or damaged."""
        if (stored := self._stored(frame)) is None:
            return None
        pixels = stored.astype(np.float32)
        slope, intercept = frame.scaling
        return np.asarray((self._black - pixels if frame.inverted else pixels) * slope + intercept)
