"""A patient's folder in the layout of the ACDC data set."""

import re
from pathlib import Path

from organmotion.errors import InputError


def is_acdc_patient(folder: Path) -> bool:
    return bool(re.fullmatch(r"patient\d{3,}", folder.name)) and folder.is_dir()


def ed_and_es(info: Path) -> tuple[int, int]:
    text = info.read_text(encoding="utf-8-sig", errors="replace") if info.is_file() else ""
    line = r"""^\s*(ED|ES)\s*:\s*["']?(\d+)["']?\s*(?:[#;].*)?$"""
    frames = dict(re.findall(line, text.upper(), re.MULTILINE))
    if len(frames) != 2:
        raise InputError(f"{info}: is missing, or does not give the ED and ES frames.")
    return int(frames["ED"]), int(frames["ES"])


def _file(folder: Path, stem: str) -> Path:
    plain = folder / f"{stem}.nii"
    return plain if plain.is_file() else folder / f"{stem}.nii.gz"


def acdc_frames(folder: Path) -> list[tuple[Path, Path]]:
    """The image and its labels, at end-diastole and then at end-systole."""
    stems = [f"{folder.name}_frame{number:02d}" for number in ed_and_es(folder / "Info.cfg")]
    return [(_file(folder, stem), _file(folder, f"{stem}_gt")) for stem in stems]


def acdc_cine(folder: Path) -> Path:
    """Where the whole cine is, if the folder has it."""
    return _file(folder, f"{folder.name}_4d")
