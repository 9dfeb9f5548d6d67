"""The modes' weights that a breathing signal asks for."""

from collections.abc import Mapping

import numpy as np
from scipy.interpolate import CubicSpline

from organmotion.geometry.grid import Array
from organmotion.organ.modes import Modes

# The amplitude must turn by this much before a breath in becomes a breath out.
_BACKLASH = 0.1


def _bulge(depth: Array | float) -> Array:
    """How far the ways in and out lie apart: most at half depth, and not at all at the ends."""
    return np.asarray(2 * np.sqrt(np.clip(depth * (1 - depth), 0, None)))


class SignalReader:
    """Follows one signal. It remembers whether the amplitude is rising, to tell the way in."""

    def __init__(self, modes: Modes) -> None:
        self._modes, weights = modes, modes.weights
        closed = np.vstack([weights, weights[:1]])
        self._cycle = CubicSpline(np.linspace(0, 1, len(closed)), closed, bc_type="periodic")
        depths = modes.depth(weights)
        loop = np.sign(np.roll(depths, -1) - np.roll(depths, 1)) * _bulge(depths)
        # Fewer than four phases do not show both ways.
        self._hysteresis = loop @ weights / (loop @ loop + 0.1) * (len(weights) > 3)
        self._turned_at: float | None = None

    def weights(self, signals: Mapping[str, float]) -> Array:
        """An amplitude gives the depth. A phase gives the rest, or else the amplitude's course."""
        depth = signals.get("amplitude")
        weights = self._cycle(signals["phase"]) if "phase" in signals else None
        if depth is None:
            return np.asarray(weights)
        before = depth if self._turned_at is None else self._turned_at
        self._turned_at = float(np.clip(before, depth - _BACKLASH / 2, depth + _BACKLASH / 2))
        if weights is None:
            weights = self._hysteresis * _bulge(depth) * (depth - self._turned_at) / (_BACKLASH / 2)
        return self._modes.at_depth(depth, weights)
