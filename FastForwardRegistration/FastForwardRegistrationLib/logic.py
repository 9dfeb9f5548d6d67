"""From two scans in the scene to their transform and its scores. Needs no Qt and no main window."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from FastForwardRegistrationLib import results
from FastForwardRegistrationLib.deform import Deformer
from FastForwardRegistrationLib.inputs import PRESETS, Outputs, RegistrationInputs
from organmotion.geometry.grid import Grid
from organmotion.io.image.segmentation import Segment, label_masks, write_seg_nrrd
from organmotion.io.results.json_csv import read_json
from organmotion.io.results.registration_words import figures
from organmotion.io.text.landmarks import Landmarks, write_landmarks
from organmotion.io.transforms import read_transform, write_transform
from organmotion.slicer_bridge.job import Job, Steps, all_or_nothing, aside, engine_options
from organmotion.slicer_bridge.logic import Logic
from organmotion.slicer_bridge.scene import from_scene, to_scene
from organmotion.slicer_bridge.scene.record import Record

__all__ = ["FastForwardRegistrationLogic", "Outputs", "RegistrationInputs", "RegistrationResult"]
_SIDES = ("fixed", "moving")
_FACTS = ("verdict", "reasons", "tre_mm", "tre_before_mm")


@dataclass(frozen=True)
class RegistrationResult:
    """What a registration added to the scene.

    Each node is None unless it was asked for. `errors` and `dice` are tables.

    `left_out` names the structures that only one scan has. `node` knows all the rest.
    """

    transform: Any
    errors: Any
    left_out: list[str]
    report: dict[str, Any]
    warped: Any
    deformed: list[Any]
    jacobian: Any
    dice: Any
    node: Any
    error_map: Any


def _given(choice: Any) -> Any:
    """The user's own output node, if it is still there."""
    return None if isinstance(choice, bool) or choice.GetScene() is None else choice


class _Run:
    def __init__(
        self, scene: Any, inputs: RegistrationInputs, job: Job[RegistrationResult]
    ) -> None:
        self._scene, self._inputs, self._job = scene, inputs, job
        self._name = f"{inputs.moving.GetName()} to {inputs.fixed.GetName()}"
        drawn = [scan for scan in (inputs.fixed, inputs.moving) if from_scene.is_segmentation(scan)]
        self._segments = sorted(
            {n for scan in drawn for n in from_scene.segment_names(scan).values()}
        )
        self._landmarks: list[Landmarks] = []
        self._out = job.folder / "result"

    def _export(self, node: Any, names: list[str] | None = None) -> Steps[tuple[Path, Grid]]:
        """Segments are numbered by their place in `names`, or else all 1, as for a mask."""
        if from_scene.is_segmentation(node):
            segments = from_scene.segment_names(node)
            labels = {id_: names.index(name) + 1 if names else 1 for id_, name in segments.items()}
            image = from_scene.segmentation_image(node, labels)
        else:
            image = from_scene.volume_image(node)
        return (yield from self._job.exported(node, image)), image.grid

    def _structures(self, node: Any) -> Steps[Path]:
        """With the segments' names, and whole where they overlap."""
        if not from_scene.is_segmentation(node):
            return (yield from self._export(node))[0]
        segments, names = [], from_scene.segment_names(node)
        whole = from_scene.segmentation_image(node, dict.fromkeys(names, 1))
        for id_, name in names.items():
            if (
                node.GetSegmentation()
                .GetSegment(id_)
                .GetRepresentation("Binary labelmap")
                .IsEmpty()
            ):
                continue
            masks = label_masks(from_scene.segmentation_image(node, {id_: 1}))
            segments += [Segment(name, mask) for mask in masks.values()]
            yield
        path = self._job.file_for(node, ".seg.nrrd")
        yield from aside(write_seg_nrrd, path, segments, whole.grid)
        return path

    def _steering(self) -> Steps[list[object]]:
        inputs = self._inputs
        options: list[object] = ["--stiffness", inputs.stiffness]
        for kind in ("contours", "labels"):
            for side, node in zip(_SIDES, inputs.pair(kind), strict=False):
                options += [f"--{side}-{kind}", (yield from self._structures(node))]
        for side, node in zip(_SIDES, inputs.pair("guides"), strict=False):
            path = self._job.file_for(node, ".json")
            write_landmarks(path, from_scene.markups_landmarks(node))
            options += [f"--{side}-guides", path]
        if inputs.rigid_region is not None:
            options += ["--rigid-region", (yield from self._structures(inputs.rigid_region))]
        return options

    def _options(self, fixed: Grid) -> Steps[list[object]]:
        inputs, job, (method, cloud) = self._inputs, self._job, PRESETS[self._inputs.preset]
        options = [
            "--method",
            method,
            "--cloud",
            cloud,
            "--dice",
            *engine_options(inputs.device, inputs.model),
        ]
        options += [
            f"--{n}" for n in ("clouds", "jacobian", "report") if getattr(inputs.outputs, n)
        ]
        options += ["--error-map", "--error-spacing", 3] if inputs.outputs.error_map else []
        options += yield from self._steering()
        for side in _SIDES:
            if (mask := getattr(inputs, f"{side}_mask")) is not None:
                options += [f"--{side}-mask", (yield from self._export(mask))[0]]
            if (points := getattr(inputs, f"{side}_landmarks")) is not None:
                self._landmarks.append(from_scene.markups_landmarks(points))
                write_landmarks(path := job.file_for(points, ".json"), self._landmarks[-1])
                options += [f"--{side}-landmarks", path]
        # A scan that already lies under the initial transform has been exported with it.
        initial = inputs.initial_transform
        if initial is not None and not from_scene.lies_under(inputs.moving, initial):
            path = job.file_for(initial, ".h5")
            write_transform(path, from_scene.resampling_transform(initial, fixed))
            options += ["--initial-transform", path]
        return options

    def steps(self) -> Steps[RegistrationResult]:
        inputs, job, outputs = self._inputs, self._job, self._inputs.outputs
        fixed, grid = yield from self._export(inputs.fixed, self._segments)
        moving, _ = yield from self._export(inputs.moving, self._segments)
        warped = [Deformer(job, inputs.moving, moving)] if outputs.warped is not False else []
        others = [Deformer(job, node) for node in outputs.deform]
        for deformer in warped + others:
            yield from deformer.export()
        options = yield from self._options(grid)
        yield from job.command("register", fixed, moving, *options, "--out", self._out)
        for deformer in warped + others:
            yield from deformer.run(self._out / "transform.h5", fixed)
        return (yield from all_or_nothing(self._scene, self._load(warped, others, grid)))

    def _segment(self, label: int | str) -> str:
        return self._segments[int(label) - 1] if self._segments else str(label)

    def _notes(self, report: dict[str, Any], deformers: list[Deformer]) -> list[str]:
        deformed = [note for each in deformers for note in each.notes]
        return [*report["input_notes"], *report["notes"], *deformed]

    def _add_scores(self, record: Record, report: dict[str, Any]) -> Steps[None]:
        out, outputs = self._out, self._inputs.outputs
        if self._landmarks:
            fixed, moving = self._landmarks
            results.add_errors(record, fixed, moving, report["landmark_errors_mm"])
        if scores := report.get("contours"):
            own = not (self._inputs.pair("contours") or self._inputs.pair("labels"))
            results.add_dice(
                record, {self._segment(n) if own else n: row for n, row in scores.items()}
            )
        elif report.get("dice"):
            results.add_dice(
                record, {self._segment(n): {"dice": d} for n, d in report["dice"].items()}
            )
        if outputs.error_map:
            results.add_error_map(record, out / "error.nrrd")
        yield
        if outputs.clouds:
            results.add_clouds(record, out / "clouds")
            yield
        if outputs.jacobian:
            results.add_jacobian(record, out / "jacobian.nrrd")
        if outputs.report:
            record.keep_text("report", (out / "report.html").read_text(encoding="utf-8"))

    def _load(
        self, warped: list[Deformer], others: list[Deformer], fixed: Grid
    ) -> Steps[RegistrationResult]:
        report, outputs = read_json(self._out / "report.json"), self._inputs.outputs
        failed = report["verdict"] == "failed"
        record = Record.create(self._scene, results.KIND, "FAILED " * failed + self._name)
        left_out = [self._segment(label) for label in report["left_out"]]
        record.facts = {key: report[key] for key in _FACTS if key in report} | {
            "left_out": left_out,
            "figures": figures(report),
            "notes": self._notes(report, warped + others),
            "centre": fixed.centre.tolist(),
            "width": max(fixed.spacing * fixed.size),
        }
        record.link("fixed", self._inputs.fixed)
        record.link("moving", self._inputs.moving)
        yield from self._add_scores(record, report)
        yield
        # A failed alignment never replaces what the user's own nodes hold.
        deformed = [deformer.place(record, "deformed") for deformer in others]
        # The user's own nodes are filled in the last step, which no Cancel can come after.
        yield
        for deformer in warped:
            deformer.place(record, "warped", None if failed else _given(outputs.warped))
        for node in deformed + record.all("warped") if failed else ():
            node.SetName(f"FAILED {node.GetName()}")
        if outputs.transform is not False:
            record.link("transform", None if failed else _given(outputs.transform))
            node = record.get("transform") or record.add("transform", "vtkMRMLTransformNode")
            node.SetAndObserveTransformNodeID(None)
            to_scene.set_transform(node, read_transform(self._out / "transform.h5"))
            node.SetAttribute(
                "OrganMotion.TRE", f"{report['tre_mm']['mean']:.3f}" if self._landmarks else None
            )
        record.gather()
        nodes = {
            role: record.get(role) for role in ("transform", "errors", "warped", "jacobian", "dice")
        }
        return RegistrationResult(
            left_out=left_out,
            report=report,
            deformed=deformed,
            node=record.node,
            error_map=record.get("error map"),
            **nodes,
        )


class FastForwardRegistrationLogic(Logic):
    """Runs registrations on the scene's nodes, for the form and for scripts."""

    def run(self, inputs: RegistrationInputs) -> RegistrationResult:
        """Do what Apply does, and wait for it."""
        return self.job(inputs).wait()

    def job(self, inputs: RegistrationInputs) -> Job[RegistrationResult]:
        inputs.check()
        return Job(self.python, lambda job: _Run(self.scene, inputs, job).steps())
