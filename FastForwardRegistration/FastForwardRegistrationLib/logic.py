"""From two scans in the scene to their transform and its landmark error. Needs no Qt."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.io.images import write_image
from organmotion.io.landmarks import write_landmarks
from organmotion.io.records import read_json
from organmotion.io.transforms import read_transform
from organmotion.slicer_bridge import from_scene, to_scene
from organmotion.slicer_bridge.worker import Job


@dataclass(frozen=True)
class RegistrationInputs:
    """Scans and masks are volume or segmentation nodes; landmarks are point lists."""

    fixed: Any
    moving: Any
    fixed_mask: Any = None
    moving_mask: Any = None
    fixed_landmarks: Any = None
    moving_landmarks: Any = None


@dataclass(frozen=True)
class RegistrationResult:
    """`errors` is a table with a row a landmark, or None. `left_out` names unmatched structures."""

    transform: Any
    errors: Any
    left_out: list[str]
    report: dict[str, Any]


def _is_segmentation(node: Any) -> bool:
    return bool(node.IsA("vtkMRMLSegmentationNode"))


def _export(job: Job, node: Any, names: list[str] | None = None) -> Path:
    """Segments are numbered by their place in `names`, or else all 1, as for a mask."""
    if _is_segmentation(node):
        segments = from_scene.segment_names(node)
        labels = {id_: names.index(name) + 1 if names else 1 for id_, name in segments.items()}
        image = from_scene.segmentation_image(node, labels)
    else:
        image = from_scene.volume_image(node)
    path = job.file_for(node, ".nrrd")
    write_image(path, image.array, image.grid)
    return path


class FastForwardRegistrationLogic:
    def __init__(self, scene: Any, python: str | None = None) -> None:
        """`python` runs the engine; by default it is Slicer's own interpreter."""
        self.scene, self.python = scene, python

    def run(self, inputs: RegistrationInputs) -> RegistrationResult:
        """Do what Apply does, and wait for it."""
        result: RegistrationResult = self.job(inputs).run(self.python)
        return result

    def job(self, inputs: RegistrationInputs) -> Job:
        scans = (inputs.fixed, inputs.moving)
        if None in scans or inputs.fixed is inputs.moving:
            raise InputError("Choose a fixed scan and another, moving one.")
        if _is_segmentation(inputs.fixed) != _is_segmentation(inputs.moving):
            raise InputError("Choose two volumes or two segmentations, not one of each.")
        names = sorted(
            {n for s in scans if _is_segmentation(s) for n in from_scene.segment_names(s).values()}
        )
        job = Job()
        arguments: list[object] = [_export(job, scan, names) for scan in scans]
        for side, mask in (("fixed", inputs.fixed_mask), ("moving", inputs.moving_mask)):
            if mask is not None:
                arguments += [f"--{side}-mask", _export(job, mask)]
        points: list[str] = []
        for side, node in (("moving", inputs.moving_landmarks), ("fixed", inputs.fixed_landmarks)):
            if node is not None:
                landmarks, path = from_scene.markups_landmarks(node), job.file_for(node, ".json")
                write_landmarks(path, landmarks)
                arguments += [f"--{side}-landmarks", path]
                points = landmarks.names
        out, name = job.folder / "result", f"{inputs.moving.GetName()} to {inputs.fixed.GetName()}"
        job.add("register", *arguments, "--out", out)
        job.finish = lambda: self._load(out, name, names, points)
        return job

    def _load(
        self, out: Path, name: str, segments: list[str], points: list[str]
    ) -> RegistrationResult:
        report = read_json(out / "report.json")
        if report["verdict"] == "failed":
            name = f"FAILED {name}"
        transform = to_scene.add_transform(self.scene, name, read_transform(out / "transform.h5"))
        errors = None
        if points:
            columns = {"Landmark": points, "Error (mm)": report["landmark_errors_mm"]}
            errors = to_scene.add_table(self.scene, f"{name} TRE", columns)
            transform.SetAttribute("OrganMotion.TRE", f"{report['tre_mm']['mean']:.3f}")
        left_out = [segments[label - 1] if segments else str(label) for label in report["left_out"]]
        return RegistrationResult(transform, errors, left_out, report)
