"""Comparing a mesh's cavity with the quality model's reading of the same slices."""

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.verdict import Verdict

_FEW_SLICES = 3


def compare_readings(ours: Array, theirs: Array, whole: float, most: float, what: str) -> Verdict:
    """The areas run from base to apex, and may differ by the share `most` of the area `whole`.

    Experts differ on whether a basal slice counts, so a difference in that alone only warns.
    """
    differences = (ours - theirs) / max(whole, 1)
    basal = np.argmax(ours + theirs > 0)
    share, below = abs(differences.sum()), abs(differences[basal + 1 :].sum())
    words = f"two readings of {what} differ by {share:.0%} of its volume"
    # Of a few slices, one is basal only if the base has left it.
    has_a_base = len(ours) > _FEW_SLICES or (not ours[basal] and ours.any())
    if share > most >= below and has_a_base:
        return Verdict(warnings=(f"{words}, on whether its most basal slice counts",))
    return Verdict.of([(share > most, words)])
