"""Which files make up a labelled data set, in each of the layouts that it may have."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from organmotion.errors import InputError, Problems
from organmotion.io.data_sets.acdc import acdc_frames, is_acdc_patient
from organmotion.io.files import image_stem
from organmotion.io.text.manifests import Row, read_manifest

SPLITS = ("train", "validation", "test")
_SPLIT_WORDS = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}
_FEWEST_TO_SPLIT = 6
_SCAN = re.compile(r"([^.].*?)(?:_(\d{4}))?\.(?:nii|nii\.gz|nrrd|mha)", re.IGNORECASE)
_FRAME = re.compile(r"[_-](frame\d+|ed|es)$", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """One image and its labels. A blank `split` is left to us. See `read_scans` for `by_voxels`."""

    patient: str
    image: Path
    labels: Path
    split: str = ""
    by_voxels: bool = False


def _acdc(folders: list[Path], problems: Problems) -> list[Entry]:
    entries = []
    for folder in folders:
        split = {0: "test", 2: "validation"}.get(int(folder.name[7:]) % 5, "train")
        with problems.collecting():
            entries += [Entry(folder.name, *files, split, True) for files in acdc_frames(folder)]
    return entries


def _nnunet(data: Path, part: str, split: str, problems: Problems) -> list[Entry]:
    """nnU-Net ends an image's name with its channel, and the Decathlon does not."""
    images, labels = (
        {
            path: found
            for path in sorted((data / f"{kind}{part}").glob("*"))
            if (found := _SCAN.fullmatch(path.name))
        }
        for kind in ("images", "labels")
    )

    def whole(found: re.Match[str]) -> str:
        return f"{found[1]}_{found[2]}" if found[2] else found[1]

    cases, entries = {whole(found): path for path, found in labels.items()}, []
    for path, found in images.items():
        case = whole(found) if whole(found) in cases else found[1]
        if case not in cases:
            problems.add(f"{path}: has no labels in labels{part}.")
        elif case != whole(found) and found[2] != "0000":
            problems.add(f"{path}: is a further channel; a model reads only one.")
        else:
            entries.append(Entry(_FRAME.sub("", case), path, cases[case], split))
    for path in sorted(labels.keys() - {entry.labels for entry in entries}):
        problems.add(f"{path}: has no image in images{part}.")
    return entries


def split_in(row: Row) -> str:
    word = row.text("split").lower()
    if (split := _SPLIT_WORDS.get(word, word)) not in ("", *SPLITS):
        raise InputError(f"{row}: the split is '{word}'; it must be train, validation or test.")
    return split


def _manifest(path: Path, problems: Problems) -> list[Entry]:
    entries = []
    for row in read_manifest(path, ("image", "labels"), ("patient", "split")):
        image, labels = row.path("image"), row.path("labels")
        with problems.collecting():
            if image is None or labels is None:
                raise InputError(f"{row}: needs both an image and its labels.")
            patient = row.text("patient") or _FRAME.sub("", image_stem(row.text("image")))
            entries.append(Entry(patient, image, labels, split_in(row)))
    return entries


def list_entries(data: Path, problems: Problems) -> list[Entry]:
    if not data.is_dir():
        return _manifest(data, problems)
    if (data / "imagesTr").is_dir():
        tests = _nnunet(data, "Ts", "test", problems) if (data / "labelsTs").is_dir() else []
        return _nnunet(data, "Tr", "", problems) + tests
    patients = [folder for folder in sorted(data.iterdir()) if is_acdc_patient(folder)]
    if not patients:
        raise InputError(f"{data}: holds no ACDC folders (patient001, ...), and no imagesTr.")
    return _acdc(patients, problems)


def assign_splits(entries: list[Entry], problems: Problems) -> dict[str, str]:
    """By patient. Ours depends on the name alone, so that it holds when patients are added."""
    given: dict[str, set[str]] = {}
    for entry in entries:
        given.setdefault(entry.patient, set()).update({entry.split} - {""})
    named = set().union(*given.values())
    splits = {}
    for patient, own in given.items():
        if len(own) > 1:
            problems.add(f"{patient}: this patient is in {' and '.join(sorted(own))}.")
        lot = int.from_bytes(hashlib.sha256(patient.encode()).digest()[:8]) % 20
        ours = "test" if lot < 3 else "validation" if lot < 6 else "train"
        ours = "train" if ours in named or len(given) < _FEWEST_TO_SPLIT else ours
        splits[patient] = min(own, default=ours)
    return splits
