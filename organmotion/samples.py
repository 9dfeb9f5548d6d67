"""`organmotion sample`: generated scans with known truth, as files to try every command on."""

from pathlib import Path

import numpy as np

from organmotion.io.images import write_cine, write_image
from organmotion.io.results.json_csv import write_table
from organmotion.io.results.result_folder import result_folder
from organmotion.io.text.landmarks import Landmarks, write_landmarks
from organmotion.phantoms.breathing import BreathingPhantom
from organmotion.phantoms.heart import HeartPhantom
from organmotion.phantoms.lungs import lung_phantom
from organmotion.progress import Progress

_SEED, _FRAMES, _PATIENTS = 1, 20, 5


def _write_heart(folder: Path) -> None:
    phantom = HeartPhantom(_SEED)
    cine, labels = phantom.cine(_FRAMES)
    write_cine(folder / "cine.nii.gz", cine)
    for name, view in zip(("4ch", "2ch"), phantom.long_axis_cines(_FRAMES), strict=True):
        write_cine(folder / f"{name}.nii.gz", view)
    write_image(folder / "end-diastole.nii.gz", cine.array[0], cine.grid)
    write_table(folder / "volumes.csv", [{"lv_ml": frame.label_ml(3)} for frame in labels.frames()])
    wall = np.array([[phantom.radius + phantom.wall / 2, 0, 15]])
    write_landmarks(folder / "targets.mrk.json", Landmarks(["Lateral wall"], wall))


def _write_patient(folder: Path, seed: int) -> None:
    folder.mkdir(parents=True)
    (folder / "Info.cfg").write_text("ED: 1\nES: 2\n", encoding="utf-8")
    for contraction in (0, 1):
        for ending, image in zip(("", "_gt"), HeartPhantom(seed).frame(contraction), strict=True):
            name = f"{folder.name}_frame{contraction + 1:02d}{ending}.nii.gz"
            write_image(folder / name, image.array, image.grid)


def write_breathing(folder: Path) -> None:
    """A 4D CT with labels and targets on its first phase, and a sagittal MRI cine to follow."""
    folder.mkdir(exist_ok=True)
    phantom = BreathingPhantom(_SEED)
    scan, labels = phantom.scan()
    write_cine(folder / "4dct.nii.gz", scan)
    write_image(folder / "labels.nii.gz", labels.array, labels.grid)
    write_cine(folder / "mri.nii.gz", phantom.feed(phantom.plane())[0])
    write_landmarks(folder / "targets.mrk.json", Landmarks(["Tumour"], phantom.tumour[None]))


def _write_lungs(folder: Path) -> None:
    folder.mkdir()
    phantom = lung_phantom(_SEED)
    for side in ("fixed", "moving"):
        image, points = getattr(phantom, side), getattr(phantom, f"{side}_landmarks")
        write_image(folder / f"{side}.nii.gz", image.array, image.grid)
        write_landmarks(
            folder / f"{side}.csv", Landmarks([f"P{n + 1}" for n in range(len(points))], points)
        )


def write_samples(out: Path, progress: Progress) -> None:
    with result_folder(out, "sample") as folder, progress.stage("phantoms"):
        _write_heart(folder)
        for number in range(1, _PATIENTS + 1):
            _write_patient(folder / "patients" / f"patient{number:03d}", _SEED + number)
        _write_lungs(folder / "lungs")
        write_breathing(folder / "breathing")
