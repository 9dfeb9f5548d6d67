"""The names and colours of a whole heart's atria, vessels and other structures."""

import colorsys
from collections.abc import Sequence
from typing import Any

from organmotion.geometry import heart_names
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.slicer_bridge.i18n import tr as _


def other_structures(report: dict[str, Any], given: Sequence[str]) -> dict[str, Any]:
    """By label in the mesh. `given` are the names of the segments that were sent, from label 1 on.

    A segment keeps its name, unless that does not say which structure it turned out to be.
    """
    usual = {
        heart_names.RV_WALL: (_("RV wall"), (0.8, 0.68, 0.5)),
        heart_names.LEFT_ATRIUM: (_("Left atrium"), (0.9, 0.55, 0.65)),
        heart_names.RIGHT_ATRIUM: (_("Right atrium"), (0.45, 0.78, 0.85)),
        heart_names.AORTA: (_("Aorta"), (0.9, 0.45, 0.25)),
        heart_names.PULMONARY_ARTERY: (_("Pulmonary artery"), (0.55, 0.45, 0.85)),
    }
    others = {}
    for key, label in report.get("structures", {}).items():
        if key not in STRUCTURES:
            value = report["segmentation_labels"][key]
            own = given[value - 1] if given else _("Label {value}").format(value=value)
            name, colour = usual.get(key, (own, colorsys.hsv_to_rgb(0.618 * label % 1, 0.4, 0.8)))
            fits = heart_names.structure_named(own) == key
            others[str(label)] = {"key": key, "name": own if fits else name, "colour": colour}
    return others
