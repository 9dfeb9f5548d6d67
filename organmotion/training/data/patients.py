"""Labelled scans, patient by patient, and generated patients."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.heart_labels import LV
from organmotion.geometry.image import Image
from organmotion.heart.building.from_scan import heart_numbering
from organmotion.io.images import checked_labels, read_cine
from organmotion.phantoms.heart import HeartPhantom

# The demo and the tests use seeds below this, so they never meet a phantom seen in training.
FIRST_TRAINING_PHANTOM = 1000


@dataclass(frozen=True)
class Patient:
    """Images and their labels. A heart's are at end-diastole and, if known, at end-systole."""

    name: str
    images: tuple[Image, ...]
    labels: tuple[Image, ...]

    @classmethod
    def of(cls, name: str, scans: list[tuple[Image, Image]]) -> "Patient":
        images, labels = zip(*scans, strict=True)
        return cls(name, images, labels)


def _on_its_image(labels: Image, image: Image, path: Path, by_voxels: bool) -> Image:
    if labels.array.shape == image.array.shape:
        if by_voxels or np.abs(labels.grid.corners() - image.grid.corners()).max() < 0.1:
            return Image(labels.array, image.grid)
        turned = np.abs(labels.grid.direction - image.grid.direction).max() > 0.1
        if not turned or np.abs(labels.grid.centre - image.grid.centre).max() > 0.1:
            raise InputError(f"{path}: has its image's size, but its header puts it elsewhere.")
    if not image.grid.holds(labels.points_where(labels.array > 0), 1).all():
        raise InputError(f"{path}: has another size than its image, and lies outside it.")
    return labels.nearest(image.grid)


def read_scans(image_file: Path, label_file: Path, by_voxels: bool) -> list[tuple[Image, Image]]:
    """Of a cine, the frames that are labelled. `by_voxels` ignores the labels' own header."""
    images, labels = read_cine(image_file).frames(), read_cine(label_file).frames()
    if len(images) != len(labels):
        raise InputError(
            f"{label_file}: has {len(labels)} frame(s), but its image has {len(images)}."
        )
    scans = []
    for number in [n for n, frame in enumerate(labels) if frame.array.any()] or [0]:
        image, drawn = images[number], checked_labels(labels[number], label_file)
        if image.array.min() == image.array.max():
            raise InputError(f"{image_file}: is empty: all its voxels have the same value.")
        scans.append((image, _on_its_image(drawn, image, label_file, by_voxels)))
    return scans


def as_heart(patient: Patient) -> Patient | None:
    """With our numbering, its slices along z, and only its fullest and emptiest frame."""
    scans = []
    for image, labels in zip(patient.images, patient.labels, strict=True):
        table = heart_numbering(labels)
        if table is None:
            return None
        stack = image.as_stack()
        pixels = Image(stack.array.astype(np.float32), stack.grid)
        scans.append((pixels, Image(table[labels.array], labels.grid).as_stack()))
    scans.sort(key=lambda scan: -scan[1].label_ml(LV))
    return Patient.of(patient.name, scans[:: max(len(scans) - 1, 1)])


def generated_patients(count: int, first: int = FIRST_TRAINING_PHANTOM) -> list[Patient]:
    patients = []
    for seed in range(first, first + count):
        phantom = HeartPhantom(seed)
        (ed, ed_labels), (es, es_labels) = phantom.frame(0), phantom.frame(1)
        patients.append(Patient(f"phantom{seed}", (ed, es), (ed_labels, es_labels)))
    return patients
