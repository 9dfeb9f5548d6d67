"""Which segment is which structure of the heart."""

import re
from collections.abc import Mapping
from typing import Any

from organmotion.errors import InputError
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV, STRUCTURES
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.scene import from_scene

_WORDS = {
    MYOCARDIUM: r"myo|wall",
    LV: r"\blvc?\b|left ventric|ventricle left",
    RV: r"\brvc?\b|right ventric|ventricle right",
}
_NOT_THE_STRUCTURE = r"atri|outflow|inflow|assist|(\brv\b|right).*(myo|wall)"


def _structure(text: str) -> int | None:
    words = re.sub(r"[\W_]+", " ", text.lower()).strip()
    if re.search(_NOT_THE_STRUCTURE, words):
        return None
    return next((label for label, pattern in _WORDS.items() if re.search(pattern, words)), None)


def _terms(segment: Any) -> str:
    """The meanings of its type and modifier, and of its region and modifier."""
    codes = segment.GetTerminology().split("~")
    return " ".join(code.rpartition("^")[2] for code in codes[2:4] + codes[5:7])


def match_segments(node: Any) -> dict[str, str]:
    """Segment IDs by structure, as far as names or terminology leave no doubt.

    Three segments that say nothing are matched in order; the engine then tells them by shape.
    """
    segmentation, names = node.GetSegmentation(), from_scene.segment_names(node)
    found = {
        id_: _structure(name) or _structure(_terms(segmentation.GetSegment(id_)))
        for id_, name in names.items()
    }
    if len(found) == len(STRUCTURES) and not any(found.values()):
        found = dict(zip(found, (RV, MYOCARDIUM, LV), strict=True))
    candidates = {key: [i for i in found if found[i] == label] for key, label in STRUCTURES.items()}
    return {key: ids[0] for key, ids in candidates.items() if len(ids) == 1}


def segment_labels(node: Any, chosen: Mapping[str, str]) -> dict[str, int]:
    """Our label for each segment ID. `chosen` overrides the match, by structure."""
    ids = match_segments(node) | {key: id_ for key, id_ in chosen.items() if id_}
    labels = {ids.get(key, ""): label for key, label in STRUCTURES.items()}
    if len(labels.keys() & from_scene.segment_names(node).keys()) < len(STRUCTURES):
        words = _("{name}: choose one segment each for the LV, the RV and the myocardium.")
        raise InputError(words.format(name=node.GetName()))
    return labels
