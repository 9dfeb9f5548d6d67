"""Which cases a folder or a manifest holds, and the inputs of each."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from organmotion.cohort.names import entry_name, folder_name
from organmotion.errors import InputError
from organmotion.io.data_sets.acdc import acdc_frames, is_acdc_patient
from organmotion.io.data_sets.pair_folders import SIDES, images_in, landmarks_in
from organmotion.io.files import IMAGE_NAME, picked_series
from organmotion.io.text.manifests import read_manifest

_PAIRED = ("mask", "landmarks", "contours", "guides", "labels")
LONG_AXES = ("long_axis", "long_axis_2", "long_axis_3")
PHASES = tuple(f"image_{number}" for number in range(2, 21))
# By job: the columns that a manifest must have, and the further ones that name files.
COLUMNS = {
    "shape": (["image"], ["segmentation", *LONG_AXES]),
    "cine": (["image"], ["segmentation", *LONG_AXES]),
    "track": (
        ["observation"],
        ["image", "segmentation", *LONG_AXES, "heart", "organ", "signal", "targets"],
    ),
    "organ": (["image"], [*PHASES, "segmentation", "observation", "signal", "targets"]),
    "register": (
        [*SIDES],
        [
            *(f"{side}_{kind}" for kind in _PAIRED for side in SIDES),
            "initial_transform",
            "rigid_region",
        ],
    ),
}


@dataclass(frozen=True)
class Case:
    """One case of a cohort, and its files.

    `name` is also its folder's. A case with a `fault` is reported, and not run.
    """

    name: str
    files: dict[str, Path] = field(default_factory=dict)
    slices: str = ""
    fault: str = ""

    def without_paths(self, message: str) -> str:
        """A path may name the patient, so each file is called by its column."""
        columns = {
            str(path): column
            for column, named in self.files.items()
            for path in (named, picked_series(named)[0])
        }
        for path in sorted(columns, key=len, reverse=True):
            message = message.replace(path, columns[path])
        return message


def _files_of(job: str, entry: Path) -> dict[str, Path]:
    if job == "register":
        files = dict(zip(SIDES, images_in(entry), strict=True))
        with suppress(InputError):
            files |= {
                f"{side}_landmarks": path
                for side, path in zip(SIDES, landmarks_in(entry), strict=True)
            }
        return files
    if job == "organ":
        return {"image": entry}
    if is_acdc_patient(entry) and (entry / "Info.cfg").exists():
        if job == "cine":
            return {"image": entry / f"{entry.name}_4d.nii.gz"}
        (ed, _), (es, _) = acdc_frames(entry)
        return {"image": ed, "observation": es} if job == "track" else {"image": ed}
    if job == "track":
        raise InputError("tracking needs a manifest, or patients in the ACDC layout.")
    return {"image": entry}


def _in_folder(job: str, folder: Path, out: Path) -> list[Case]:
    cases: list[Case] = []
    for entry in sorted(folder.iterdir()):
        is_case = entry.is_dir() or (job != "register" and IMAGE_NAME.search(entry.name))
        if is_case and not entry.name.startswith(".") and not out.is_relative_to(entry):
            name = entry_name(entry, len(cases) + 1)
            try:
                cases.append(Case(name, _files_of(job, entry)))
            except InputError as error:
                cases.append(Case(name, fault=str(error).replace(str(entry), name)))
    if not cases:
        raise InputError(f"{folder}: holds no cases to {job}.")
    return cases


def _in_manifest(job: str, path: Path) -> list[Case]:
    (needed, further), cases = COLUMNS[job], []
    rows = read_manifest(path, needed, [*further, "case", "slices"])
    for number, row in enumerate(rows, 1):
        files = {column: file for column in needed + further if (file := row.path(column))}
        missing = [column for column in needed if column not in files]
        if job == "track" and not {"image", "heart", "organ"} & files.keys():
            missing = ["image or heart"]
        elif job == "track" and "signal" in files:
            missing = []
        name = row.text("case") or f"row{number:03d}"
        cases.append(
            Case(name, files, row.text("slices"), f"has no {missing[0]}." if missing else "")
        )
    return cases


def list_cases(job: str, source: Path, out: Path) -> list[Case]:
    """Their paths are absolute, since workers may run elsewhere."""
    source = source.absolute()
    found = (
        _in_folder(job, source, out.absolute()) if source.is_dir() else _in_manifest(job, source)
    )
    cases = [replace(case, name=folder_name(case.name)) for case in found]
    twice = [name for name, count in Counter(c.name.casefold() for c in cases).items() if count > 1]
    if twice:
        raise InputError(
            f"{source}: several cases are named {', '.join(twice)}. Give each its own name."
        )
    return cases
