"""From an organ's result folders to a group of nodes that play, and are shown, together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from MedTetSlicerLib import stored
from MedTetSlicerLib.organ.inputs import OrganInputs
from MedTetSlicerLib.organ.paths import Paths, add_depth_chart
from MedTetSlicerLib.parts import Look, Part, add_targets, colour_of, organ_parts, set_look
from MedTetSlicerLib.playback import add_tetrahedra, play, tetrahedra_at
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.mesh import TetMesh
from organmotion.geometry.transform import Transform
from organmotion.io.image.segmentation import cropped
from organmotion.io.images import read_image
from organmotion.io.results.json_csv import read_json
from organmotion.io.text.landmarks import Landmarks
from organmotion.io.transforms import read_transform
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Steps, all_or_nothing, aside
from organmotion.slicer_bridge.scene import from_scene, to_scene
from organmotion.slicer_bridge.scene.record import Record

_BREATH_S, _SPAN_STEP_MM = 4.0, 5
# Views are aimed as for a heart whose axes point left, forwards and down.
_BODY_AXES = np.diag([1, -1, -1]).tolist()


@dataclass(frozen=True)
class OrganResult:
    """The nodes and the report of a built or tracked organ.

    `organ` is the node from which tracking goes on. A node that the inputs cannot give is None. If
    the verdict has failed, only `model`, `surfaces` and `targets` are left, to see what went wrong.
    """

    organ: Any
    model: Any
    surfaces: list[Any]
    targets: Any
    paths: Any
    measures: Any
    mid_position: Any
    itv: Any
    transforms: list[Any]
    browser: Any
    report: dict[str, Any]

    @classmethod
    def of(cls, record: Record, report: dict[str, Any]) -> "OrganResult":
        roles = ("model", "targets", "paths", "measures", "mid_position", "itv", "browser")
        several = {"surfaces": record.all("surface"), "transforms": record.all("transform")}
        return cls(record.node, report=report, **several, **{r: record.get(r) for r in roles})


@dataclass
class Given:
    """What a job knows of its inputs. `followed` are the images that the frames belong to."""

    name: str
    followed: Any
    times_s: Array | None = None
    targets: Landmarks = field(default_factory=lambda: Landmarks([], np.empty((0, 3))))
    colours: dict[int, Sequence[float]] = field(default_factory=dict)

    def images(self) -> Any:
        """None if the user has deleted them meanwhile."""
        return self.followed if self.followed and self.followed.GetScene() else None

    def clock(self, frames: int) -> dict[str, list[float]]:
        """A table's first columns. The last of them is a plot's x."""
        times = {} if self.times_s is None else {"time_s": self.times_s.tolist()}
        return {"frame": [*range(frames)], **times}


def _structures(report: dict[str, Any], given: Given) -> dict[str, dict[str, Any]]:
    """Each label's name and colour, by its number, as a record's facts keep them."""
    structures: dict[str, dict[str, Any]] = {}
    for key, measures in report["labels"].items():
        label = int(key.removeprefix("label"))
        name = measures["name"] or f"label {label}"
        name += f" ({label})" * any(each["name"] == name for each in structures.values())
        colour = given.colours.get(label) or colour_of(label)
        structures[str(label)] = {"name": name, "colour": colour}
    return structures


def _add_surfaces(
    record: Record, mesh: TetMesh, frames: Sequence[Array | None]
) -> Steps[dict[Any, list[Any]]]:
    """Each structure's model, with its frames. It is not shown in a frame that is None."""
    parts: list[Part] = yield from aside(organ_parts, mesh, record.facts["structures"])
    surfaces, longest = [], 0.0
    for points in frames:
        if points is None:
            surfaces.append([part.unseen(mesh.points) for part in parts])
        else:
            shifts = np.linalg.norm(points - mesh.points, axis=1)
            longest = max(longest, float(shifts.max(initial=0)))
            surfaces.append([part.at(points, displacement=shifts) for part in parts])
        yield
    record.facts |= {"displacement_mm": _SPAN_STEP_MM * (1 + longest // _SPAN_STEP_MM)}
    by_part = zip(parts, zip(*surfaces, strict=True), strict=True)
    return {part.add_to(record, meshes[0]): list(meshes) for part, meshes in by_part}


def _add_moving_targets(record: Record, paths: Paths, closed: bool) -> dict[Any, list[Any]]:
    if not paths.names:
        return {}
    node, frames = add_targets(record), paths.point_lists(bool(record.facts["reasons"]))
    node.CopyContent(frames[0])
    paths.add_lines(record, closed)
    return {node: frames}


def _finish(record: Record, tracks: dict[Any, list[Any]], given: Given, count: int) -> Steps[None]:
    images = given.images()
    if count > 1:
        yield from play(record, tracks, count, images, given.times_s)
    set_look(record, Look())
    record.gather()


def _add_itv(record: Record, folder: Path) -> Steps[None]:
    node = record.add("itv", "vtkMRMLSegmentationNode", "ITV")
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetVisibility2DFill(False)
    for label, each in record.facts["structures"].items():
        like = slicer.vtkSegment()
        like.SetName(f"{each['name']} ITV")
        like.SetColor(*((1 + share) / 2 for share in each["colour"]))
        envelope = yield from aside(read_image, folder / "itv" / f"label{label}.nii.gz")
        to_scene.add_segments(node, (yield from aside(cropped, envelope)), {1: like})
    node.SetReferenceImageGeometryParameterFromVolumeNode(record.get("mid_position"))


def _add_mid_position(record: Record, folder: Path, scan: Any) -> Steps[None]:
    image = yield from aside(read_image, folder / "mid_position.nii.gz")
    volume = record.add("mid_position", "vtkMRMLScalarVolumeNode", "mid-position")
    to_scene.set_volume(volume, image)
    _window_like(volume, from_scene.shown_volume(scan))


def _window_like(volume: Any, other: Any) -> None:
    if other is not None and (like := other.GetDisplayNode()) is not None:
        volume.GetDisplayNode().SetAutoWindowLevel(False)
        volume.GetDisplayNode().SetWindowLevel(like.GetWindow(), like.GetLevel())


def _add_phases(record: Record, files: Sequence[Path], scan: Any) -> Steps[dict[Any, list[Any]]]:
    """Separate volumes as one that plays, so that the outlines can be checked on each."""
    volume = record.add("followed", "vtkMRMLScalarVolumeNode", "phases")
    frames = [slicer.vtkMRMLScalarVolumeNode() for _file in files]
    for frame, path in zip(frames, files, strict=True):
        image = yield from aside(read_image, path)
        to_scene.set_volume(frame, image)
        if frame is frames[0]:
            to_scene.set_volume(volume, image)
    _window_like(volume, scan)
    return {volume: frames}


class _Built:
    """Reads an organ folder into the scene, with its phases in the order of the scan's frames."""

    def __init__(self, folder: Path, given: Given, inputs: OrganInputs) -> None:
        self._folder, self._given, self._inputs = folder, given, inputs
        self.report = read_json(folder / "report.json")
        self._phases = np.roll(range(self.report["phases"]), inputs.reference_frame).tolist()
        self._structures = _structures(self.report, given)

    def _transform(self, name: str) -> Steps[Transform]:
        return aside(read_transform, self._folder / "transforms" / f"{name}.h5")

    def _centres(self, mesh: TetMesh) -> Paths:
        """Of the structures. A failed verdict leaves them blank."""
        names, count = [each["name"] for each in self._structures.values()], len(self._phases)
        places = np.full((len(names), count, 3), np.nan)
        if names and not self.report["reasons"]:
            columns = to_scene.read_columns(self._folder / "paths.csv")
            places = np.column_stack([columns[axis] for axis in "lps"]).reshape(places.shape)
        return Paths(names, places[:, 0], places.swapaxes(0, 1)[self._phases])

    def _add_measures(self, record: Record, paths: Paths, lead: int) -> None:
        clock, labels = self._given.clock(len(self._phases)), self.report["labels"].values()
        if not paths.names:
            depths = self.report["phase_amplitudes"]
            add_depth_chart(record, clock, [depths[phase] for phase in self._phases])
            return
        paths.add_table_and_chart(record, clock, lead)
        blank = [np.nan] * len(self._given.targets.names)
        volumes = {key: blank + [each[key] for each in labels] for key in ("volume_ml", "itv_ml")}
        numbers = (volumes if labels else {}) | paths.amplitudes()
        columns = {key: np.round(values, 2).tolist() for key, values in numbers.items()}
        table = record.add("measures", "vtkMRMLTableNode")
        to_scene.set_table(table, {"name": paths.names, **columns})

    def _add_planning(self, record: Record, transforms: list[Transform]) -> Steps[None]:
        yield from _add_mid_position(record, self._folder, self._given.images())
        if self._structures:
            yield from _add_itv(record, self._folder)
        if self._inputs.transforms:
            named = {_("frame {n}").format(n=n): each for n, each in enumerate(transforms)}
            named[_("mid-position")] = yield from self._transform("mid_position")
            for name, transform in named.items():
                title = _("{name} to reference").format(name=name)
                to_scene.set_transform(
                    record.add("transform", "vtkMRMLGridTransformNode", title), transform
                )
                yield

    def _lead(self, paths: Paths) -> int:
        """The first target, or else the smallest structure, which is most often the tumour."""
        volumes = [each["volume_ml"] or 0 for each in self.report["labels"].values()]
        return 0 if self._given.targets.names or not paths.names else int(np.argmin(volumes))

    def _centre(self, paths: Paths, mesh: TetMesh) -> Array:
        if paths.names and np.isfinite(point := paths.rest[self._lead(paths)]).all():
            return np.asarray(point)
        if len(mesh.points):
            return np.asarray(mesh.points.mean(axis=0))
        return Grid(**read_json(self._folder / "organ.json")["image_grid"]).centre

    def fill(self, scene: Any, files: Sequence[Path]) -> Steps[Record]:
        folder, given, count = self._folder, self._given, len(self._phases)
        mesh, transforms = (yield from aside(stored.mesh_in, folder)), []
        for phase in self._phases:
            transforms.append((yield from self._transform(f"phase{phase:02d}")))
        rest = given.targets.points
        targets = Paths(given.targets.names, rest, np.stack([each(rest) for each in transforms]))
        paths = targets + self._centres(mesh)
        record = stored.new_record(scene, stored.ORGAN, given.name, self.report)
        record.facts |= {
            "centre": self._centre(paths, mesh).tolist(),
            "axes": _BODY_AXES,
            "built_on_frame": self._inputs.reference_frame,
            "structures": self._structures,
        }
        record.keep_text("data", (yield from stored.packed(folder)))
        record.keep_text("report", (folder / "report.html").read_text(encoding="utf-8"))
        tracks = {}
        if len(files) > 1:
            tracks = yield from _add_phases(record, files, given.images())
        else:
            record.link("followed", given.images())
        if len(mesh.tets):
            frames = yield from aside(lambda: [each(mesh.points) for each in transforms])
            meshes = tetrahedra_at(mesh, frames)
            labels = {int(n): (s["name"], s["colour"]) for n, s in self._structures.items()}
            tracks[add_tetrahedra(record, meshes[0], labels)] = meshes
            tracks |= yield from _add_surfaces(record, mesh, frames)
        tracks |= _add_moving_targets(record, targets, closed=count > 2)
        if not self.report["reasons"]:
            self._add_measures(record, paths, self._lead(paths))
            yield from self._add_planning(record, transforms)
        yield from _finish(record, tracks, given, count)
        if len(files) > 1:
            record.get("browser").SetPlaybackRateFps(count / _BREATH_S)
        return record


def load_built(
    scene: Any, folder: Path, given: Given, inputs: OrganInputs, files: Sequence[Path]
) -> Steps[OrganResult]:
    """`files` are the scans that the organ in `folder` was built from."""
    built = _Built(folder, given, inputs)
    record = yield from all_or_nothing(scene, built.fill(scene, files))
    return OrganResult.of(record, built.report)


def _tracked_targets(folder: Path, given: Given, measures: dict[str, list[Any]]) -> Paths:
    """Their uncertainties are taken out of the `measures`."""
    names, count = given.targets.names, len(measures["frame"])
    if not names:
        return Paths([], given.targets.points, np.empty((count, 0, 3)))
    columns = to_scene.read_columns(folder / "targets.csv")
    places = np.column_stack([columns[axis] for axis in "lps"]).reshape(count, -1, 3)
    keys = (f"target{number + 1}_uncertainty_mm" for number in range(len(names)))
    uncertainties = [measures.pop(key, [np.nan] * count) for key in keys]
    return Paths(names, given.targets.points, places, np.transpose(uncertainties))


def _read_frames(path: Path) -> Array:
    with np.load(path) as file:
        return np.asarray(file["frames"])


def _fill_tracked(
    organ: Path, folder: Path, given: Given, earlier: Record, report: dict[str, Any]
) -> Steps[Record]:
    mesh, count = (yield from aside(stored.mesh_in, organ)), report["frames"]
    measures, failed = to_scene.read_columns(folder / "measures.csv"), bool(report["reasons"])
    if np.isfinite(measures.get("time_s", np.nan)).all():
        given.times_s = np.array(measures["time_s"])
    targets = _tracked_targets(folder, given, measures)
    record = stored.new_record(earlier.scene, stored.ORGAN, given.name, report)
    record.facts = earlier.facts | record.facts | {"built_on_frame": 0}
    if targets.names:
        record.facts |= {"centre": targets.rest[0].tolist()}
    for role in ("data", "report", "mid_position", "itv"):
        record.link(role, earlier.get(role))
    record.link("followed", given.images())
    record.link("built", earlier.get("built") or earlier.node)
    tracks = {}
    if len(mesh.tets):
        frames = yield from aside(_read_frames, folder / "playback.npz")
        known = [None if n in report["frames_left_out"] else each for n, each in enumerate(frames)]
        tracks = yield from _add_surfaces(record, mesh, known)
    tracks |= _add_moving_targets(record, targets, closed=False)
    if not failed:
        named = {f"label{n}_ml": f"{s['name']}_ml" for n, s in record.facts["structures"].items()}
        table = record.add("measures", "vtkMRMLTableNode")
        to_scene.set_table(table, {named.get(key, key): each for key, each in measures.items()})
        if targets.names:
            targets.add_table_and_chart(record, given.clock(count), lead=0)
        else:
            add_depth_chart(record, given.clock(count), measures["amplitude"])
    yield from _finish(record, tracks, given, count)
    return record


def load_tracked(organ: Path, folder: Path, given: Given, earlier: Record) -> Steps[OrganResult]:
    """`folder` is the result of tracking the `organ` folder, which `earlier` keeps."""
    report = read_json(folder / "report.json")
    filling = _fill_tracked(organ, folder, given, earlier, report)
    return OrganResult.of((yield from all_or_nothing(earlier.scene, filling)), report)
