"""Which structure of the heart a segment is, by its name or its terminology."""

import re

RV_WALL, LEFT_ATRIUM, RIGHT_ATRIUM = "rv_wall", "left_atrium", "right_atrium"
AORTA, PULMONARY_ARTERY = "aorta", "pulmonary_artery"
ATRIA, ARTERIES = (LEFT_ATRIUM, RIGHT_ATRIUM), (AORTA, PULMONARY_ARTERY)

_WALL = r"myo|wall|epi"
_RIGHT = r"\brv[cm]?\b|right (cardiac )?ventric|ventricle (of heart )?right"
_NO_CHAMBER = (
    r"outflow|inflow|assist|valve|append|auric|scar|infarct|papill|coronary|vein|brain|lateral"
    rf"|\bfat\b|adipose|(atri|\b[lr]a\b|aort|chest).*({_WALL})|({_WALL}).*atri"
)
# The first that fits counts.
_PATTERNS = {
    RV_WALL: rf"({_RIGHT}).*({_WALL})|({_WALL}).*({_RIGHT})",
    "myocardium": rf"myo|\blvm\b|(\blv\b|ventric).*({_WALL})|^wall$|epicard",
    "lv": r"\blvc?\b|left (cardiac )?ventric|ventricle (of heart )?left",
    "rv": _RIGHT,
    LEFT_ATRIUM: r"\bla\b|left (cardiac )?atri|atrium left",
    RIGHT_ATRIUM: r"\bra\b|right (cardiac )?atri|atrium right",
    AORTA: r"\bao\b|aort",
    PULMONARY_ARTERY: r"\bpa\b|pulmonary (arter|trunk)",
}


def _structure(text: str) -> str | None:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    words = re.sub(r"[\W_]+", " ", parted.lower()).strip()
    if re.search(_NO_CHAMBER, words):
        return None
    return next((name for name, pattern in _PATTERNS.items() if re.search(pattern, words)), None)


def structure_named(name: str, terminology: str = "") -> str | None:
    """Of Slicer's terminology entry, the type, the region and their modifiers count."""
    codes = terminology.split("~")
    meanings = " ".join(code.rpartition("^")[2] for code in codes[2:4] + codes[5:7])
    return _structure(name) or _structure(meanings)
