"""Labelled heart scans: the ACDC data set and its split, and generated patients."""

import re
from dataclasses import dataclass
from pathlib import Path

from organmotion.errors import InputError
from organmotion.geometry.image import Image
from organmotion.io.images import read_image
from organmotion.phantoms.heart import HeartPhantom

# The demo and the tests use seeds below this, so they never meet a phantom seen in training.
FIRST_TRAINING_PHANTOM = 1000


@dataclass(frozen=True)
class Patient:
    """Images and labels, each at end-diastole and then at end-systole.

    A generated patient has a `phantom`, which knows where every tissue point goes.
    """

    name: str
    images: tuple[Image, Image]
    labels: tuple[Image, Image]
    phantom: HeartPhantom | None = None


def split_of(number: int) -> str:
    return {0: "test", 2: "validation"}.get(number % 5, "train")


def patient_folders(root: Path, split: str) -> list[Path]:
    folders = [
        folder
        for folder in sorted(root.glob("patient[0-9][0-9][0-9]"))
        if split in ("all", split_of(int(folder.name[-3:])))
    ]
    if not folders:
        raise InputError(f"{root}: holds no ACDC folders (patient001, ...) of the {split} split.")
    return folders


def ed_and_es(info: Path) -> tuple[int, int]:
    text = info.read_text(encoding="utf-8-sig", errors="replace") if info.is_file() else ""
    line = r"""^\s*(ED|ES)\s*:\s*["']?(\d+)["']?\s*(?:[#;].*)?$"""
    frames = dict(re.findall(line, text.upper(), re.MULTILINE))
    if len(frames) != 2:
        raise InputError(f"{info}: is missing, or does not give the ED and ES frames.")
    return int(frames["ED"]), int(frames["ES"])


def read_patient(folder: Path) -> Patient:
    ed, es = (f"{folder.name}_frame{number:02d}" for number in ed_and_es(folder / "Info.cfg"))
    images = (read_image(folder / f"{ed}.nii.gz"), read_image(folder / f"{es}.nii.gz"))
    # A label file's header need not place it on its image, but its voxels always match.
    first, second = (
        Image(read_image(folder / f"{stem}_gt.nii.gz").array, images[0].grid) for stem in (ed, es)
    )
    return Patient(folder.name, images, (first, second))


def generated_patients(count: int) -> list[Patient]:
    patients = []
    for seed in range(FIRST_TRAINING_PHANTOM, FIRST_TRAINING_PHANTOM + count):
        phantom = HeartPhantom(seed)
        (ed, ed_labels), (es, es_labels) = phantom.frame(0), phantom.frame(1)
        patients.append(Patient(f"phantom{seed}", (ed, es), (ed_labels, es_labels), phantom))
    return patients
