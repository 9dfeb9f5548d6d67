"""From the scene's scans to a moving heart in the scene. Needs no Qt."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.image import Image
from organmotion.io.images import write_cine, write_image
from organmotion.io.meshes import read_tet_mesh
from organmotion.io.records import read_json
from organmotion.slicer_bridge import from_scene, to_scene
from organmotion.slicer_bridge.worker import Job

_STRUCTURE_NAMES = {
    MYOCARDIUM: r"myo|wall|^(segment|label)? ?2$",
    LV: r"\blvc?\b|left ventric|ventricle left|^(segment|label)? ?3$",
    RV: r"\brvc?\b|right ventric|ventricle right|^(segment|label)? ?1$",
}


@dataclass(frozen=True)
class HeartInputs:
    """`scan` and `observation` are volume or sequence nodes. `slices` is as in `2,4,6`."""

    scan: Any
    segmentation: Any = None
    observation: Any = None
    slices: str = ""


@dataclass(frozen=True)
class HeartResult:
    """`measures` is None if nothing was tracked, and `browser` if no sequence was."""

    model: Any
    measures: Any
    browser: Any
    report: dict[str, Any]


def _is_sequence(node: Any) -> bool:
    return bool(node.IsA("vtkMRMLSequenceNode"))


def _heart_labels(node: Any) -> Image:
    if not node.IsA("vtkMRMLSegmentationNode"):
        return from_scene.volume_image(node)
    labels = {}
    for id_, name in from_scene.segment_names(node).items():
        words = re.sub(r"[\W_]+", " ", name.lower()).strip()
        matches = [
            label for label, pattern in _STRUCTURE_NAMES.items() if re.search(pattern, words)
        ]
        if matches:
            labels[id_] = matches[0]
    if sorted(labels.values()) != [RV, MYOCARDIUM, LV]:
        raise InputError(f"{node.GetName()}: needs one segment each named LV, RV and myocardium.")
    return from_scene.segmentation_image(node, labels)


def _export(job: Job, node: Any, image: Image | None = None) -> Path:
    path = job.file_for(node, ".nrrd")
    if _is_sequence(node):
        write_cine(path, from_scene.sequence_cine(node))
    else:
        image = image or from_scene.volume_image(node)
        write_image(path, image.array, image.grid)
    return path


class MedTetSlicerLogic:
    def __init__(self, scene: Any, python: str | None = None) -> None:
        """`python` runs the engine; by default it is Slicer's own interpreter."""
        self.scene, self.python = scene, python

    def run(self, inputs: HeartInputs) -> HeartResult:
        """Do what Apply does, and wait for it."""
        result: HeartResult = self.job(inputs).run(self.python)
        return result

    def job(self, inputs: HeartInputs) -> Job:
        scan, observed, slices = inputs.scan, inputs.observation, inputs.slices.strip()
        if scan is None:
            raise InputError("Choose a scan.")
        if slices and observed is None:
            raise InputError("Choose the observation whose slices should be used.")
        job = Job()
        heart = latest = job.folder / "heart"
        options: list[object] = ["--out", heart]
        if inputs.segmentation is not None:
            labels = _export(job, inputs.segmentation, _heart_labels(inputs.segmentation))
            options += ["--segmentation", labels]
        job.add("heart", "cine" if _is_sequence(scan) else "shape", _export(job, scan), *options)
        if observed is not None:
            latest = job.folder / "tracked"
            options = ["--out", latest, *([f"--slices={slices}"] if slices else [])]
            job.add("heart", "track", heart, _export(job, observed), *options)
        job.finish = lambda: self._load(heart, latest, f"{scan.GetName()} heart", observed or scan)
        return job

    def _load(self, heart: Path, latest: Path, name: str, followed: Any) -> HeartResult:
        files = sorted((latest / "frames").glob("*.vtu"), key=lambda path: int(path.stem))
        meshes = [read_tet_mesh(path) for path in files or [heart / "heart.vtu"]]
        model = to_scene.add_heart(self.scene, name, meshes[0])
        measures = browser = None
        if files:
            with (latest / "measures.csv").open(encoding="utf-8") as file:
                rows = list(csv.DictReader(file))
            columns = {key: [float(row[key]) for row in rows] for key in rows[0] if rows[0][key]}
            measures = to_scene.add_table(self.scene, f"{name} measures", columns)
        if _is_sequence(followed) and followed.GetScene() is not None:
            browser = to_scene.add_frames(model, meshes, followed, from_scene.browser_of(followed))
        return HeartResult(model, measures, browser, read_json(latest / "report.json"))
