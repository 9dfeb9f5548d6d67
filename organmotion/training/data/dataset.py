"""A labelled data set, checked as a whole before anything is trained or scored on it."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from organmotion.errors import InputError, Problems
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Cine, Image
from organmotion.io.data_sets.acdc import acdc_cine
from organmotion.io.files import picked_series
from organmotion.io.images import read_cine
from organmotion.progress import Progress
from organmotion.training.data.layouts import Entry, assign_splits, list_entries
from organmotion.training.data.patients import Patient, as_heart, read_scans

_FEWEST_FRAMES = 8


def fingerprint(image: Image) -> bytes:
    """The same for a scan in any format, voxel type and order of axes."""
    values = image.array
    sums = [np.sort(values.sum(axis=axes, dtype=float)) for axes in ((0, 1), (0, 2), (1, 2))]
    return hashlib.sha256(
        b"".join(sorted(each.astype(np.float32).tobytes() for each in sums))
    ).digest()


class Dataset:
    """A checked set of labelled scans, split by patient.

    `of_hearts` says that the labels are two cavities and a wall, in any numbering.
    A set that must `beat` needs hearts with two labelled frames each.
    """

    def __init__(self, data: Path, progress: Progress, beat: bool = False) -> None:
        self._data, problems = data, Problems(data)
        entries = list_entries(data, problems)
        self.splits = assign_splits(entries, problems)
        self._entries: dict[str, list[Entry]] = {name: [] for name in self.splits}
        for entry in entries:
            self._entries[entry.patient].append(entry)
        self._seen: dict[bytes, Entry] = {}
        self._label_maps: dict[str, list[tuple[Grid, Array]]] = {}
        frames = {}
        with progress.stage("check"):
            for number, name in enumerate(self.splits):
                progress.advance(number / len(self.splits))
                if scans := self._checked(name, problems):
                    self._label_maps[name] = [(m.grid, m.label_values()) for _, m in scans]
                    heart = as_heart(Patient.of(name, scans))
                    frames[name] = len(heart.images) if heart else 0
        self.of_hearts = 2 * np.count_nonzero(list(frames.values())) > len(frames)
        for name, count in frames.items():
            if not count and (self.of_hearts or beat):
                words = "should hold an RV cavity, a myocardium and an LV cavity, in every frame"
                problems.add(f"{self._entries[name][0].labels}: this patient's labels {words}.")
            elif count == 1 and beat:
                problems.add(
                    f"{name}: motion needs two labelled frames, end-diastole and end-systole."
                )
        problems.raise_all()

    def _checked(self, name: str, problems: Problems) -> list[tuple[Image, Image]]:
        """Nothing, if any of the patient's files is at fault."""
        scans, before = [], len(problems)
        for entry in self._entries[name]:
            earlier = len(problems)
            for path in (entry.image, entry.labels):
                if not picked_series(path)[0].exists():
                    problems.add(f"{path}: no such file.")
            if len(problems) == earlier:
                with problems.collecting():
                    own = read_scans(entry.image, entry.labels, entry.by_voxels)
                    scans += own
                    for image, _ in own:
                        self._check_split(entry, self._seen.setdefault(fingerprint(image), entry))
        return scans if len(problems) == before else []

    def _check_split(self, entry: Entry, twin: Entry) -> None:
        ours, theirs = self.splits[entry.patient], self.splits[twin.patient]
        if ours != theirs:
            raise InputError(
                f"{entry.image}: is in {ours}, but is the same scan as {twin.image} in {theirs}."
            )

    def names(self, split: str) -> list[str]:
        """`all` is every split."""
        return [name for name, own in self.splits.items() if split in (own, "all")]

    def patient(self, name: str) -> Patient:
        entries = self._entries[name]
        patient = Patient.of(
            name, [s for e in entries for s in read_scans(e.image, e.labels, e.by_voxels)]
        )
        return (self.of_hearts and as_heart(patient)) or patient

    def cine(self, name: str) -> Cine | None:
        """The patient's whole beat: the file whose frames are labelled, or ACDC's beside it."""
        entry = self._entries[name][0]
        beside = acdc_cine(entry.image.parent)
        cine = read_cine(beside if entry.by_voxels and beside.is_file() else entry.image)
        first = read_cine(entry.image)
        if entry.by_voxels and cine.grid.size == first.grid.size:
            cine = replace(cine, grid=first.grid)
        return cine if len(cine) >= _FEWEST_FRAMES else None

    def required_names(self, split: str) -> list[str]:
        if not self.names(split):
            raise InputError(f"{self._data}: has no patient in the {split} split.")
        return self.names(split)

    def label_maps(self, split: str) -> list[tuple[Grid, Array]]:
        """The grid and the label values of each scan, as the check found them."""
        return [each for name in self.required_names(split) for each in self._label_maps[name]]

    def patients(self, split: str) -> Iterator[Patient]:
        return map(self.patient, self.required_names(split))
