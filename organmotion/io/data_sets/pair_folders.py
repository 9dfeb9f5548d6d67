"""A folder that holds one registration pair: `fixed` and `moving`, and perhaps their landmarks."""

from pathlib import Path

from organmotion.errors import InputError

SIDES = ("fixed", "moving")


def _one_of(folder: Path, *patterns: str) -> Path:
    found = [path for pattern in patterns for path in folder.glob(pattern)]
    if len(found) != 1:
        raise InputError(f"{folder}: should hold exactly one of {', '.join(patterns)}.")
    return found[0]


def images_in(folder: Path) -> list[Path]:
    return [_one_of(folder, f"{side}.nii*", f"{side}.mha", f"{side}.nrrd") for side in SIDES]


def landmarks_in(folder: Path) -> list[Path]:
    return [_one_of(folder, f"{s}.csv", f"{s}.mrk.json", f"{s}_points.txt") for s in SIDES]
