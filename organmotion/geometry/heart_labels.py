"""How the heart's structures are numbered in every label map and mesh."""

RV, MYOCARDIUM, LV = 1, 2, 3
STRUCTURES = {"lv": LV, "rv": RV, "myocardium": MYOCARDIUM}
CLASSES = 4
NAMES = {RV: "RV cavity", MYOCARDIUM: "Myocardium", LV: "LV cavity"}
COLOURS = {RV: (66, 140, 230), MYOCARDIUM: (240, 190, 90), LV: (225, 70, 75)}


def colour_of(label: int) -> tuple[int, int, int]:
    """Other organs' labels take the same colours in turn."""
    return COLOURS[(label - 1) % len(COLOURS) + 1]
