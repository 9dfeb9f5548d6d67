"""From a heart's result folders to a group of nodes that play, and are shown, together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from MedTetSlicerLib import stored
from MedTetSlicerLib.heart.structures import other_structures
from MedTetSlicerLib.parts import (
    STRAINS,
    Look,
    Part,
    colour_of,
    cutaway_part,
    paint_on,
    set_look,
    structure_parts,
)
from MedTetSlicerLib.playback import add_chart, add_tetrahedra, play, tetrahedra_at
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, NAMES, RV
from organmotion.geometry.image import Image
from organmotion.io.images import read_image
from organmotion.io.results.json_csv import read_json
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Steps, all_or_nothing, aside
from organmotion.slicer_bridge.scene import from_scene, to_scene
from organmotion.slicer_bridge.scene.record import Record


@dataclass(frozen=True)
class HeartResult:
    """The nodes and the report of a built or tracked heart.

    `heart` is the node from which tracking goes on, and `model` the tetrahedra.

    `measures` is None if nothing was tracked, `browser` if only one frame was, and `segmentation`
    unless the network found the outlines.
    """

    heart: Any
    model: Any
    measures: Any
    browser: Any
    segmentation: Any
    report: dict[str, Any]


@dataclass(frozen=True)
class Origin:
    """A result's name, and the nodes that it was made from.

    `followed` is the scan or observation that the frames belong to, if any.

    A result that goes on from an `earlier` one shares its heart. `drawn` asks for a segmentation.
    `segments` are the names of those that it was built from.
    """

    name: str
    followed: Any
    earlier: Record | None = None
    drawn: bool = False
    segments: Sequence[str] = ()


def add_volume_chart(record: Record, table: Any, x_column: str) -> Any:
    """A plot of the cavities' volumes. It is empty if a failed verdict has withheld them."""
    curves = {"lv_ml": ("LV", colour_of(LV)), "rv_ml": ("RV", colour_of(RV))}
    return add_chart(record, table, x_column, _("Volume (ml)"), curves)


def _add_segmentation(record: Record, labels: Image, scan: Any) -> None:
    node = record.add("segmentation", "vtkMRMLSegmentationNode")
    likes = {label: slicer.vtkSegment() for label in NAMES}
    for label, like in likes.items():
        like.SetName(NAMES[label])
        like.SetColor(*colour_of(label))
    to_scene.add_segments(node, labels, likes)
    if scan is not None:
        node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), scan.GetID())
    node.SetDisplayVisibility(False)


def _read_playback(path: Path) -> list[Array]:
    with np.load(path) as file:
        return [file[name] for name in ("frames", "strains", "carriers", "rest")]


class Loader:
    """Reads the engine's result folders into the scene.

    `heart` is a heart folder, and `latest` the result of the last command.
    """

    def __init__(self, heart: Path, latest: Path, origin: Origin) -> None:
        self._heart, self._latest, self._origin = heart, latest, origin
        self._mesh, self._report = (
            stored.mesh_in(heart),
            read_json(latest / "report.json"),
        )
        self._is_heart = read_json(heart / "heart.json")["kind"] == "heart"
        self._axes = read_image(heart / "crop.nrrd").grid.direction if self._is_heart else np.eye(3)
        self._others = (
            origin.earlier.facts.get("others", {})
            if origin.earlier
            else other_structures(read_json(heart / "report.json"), origin.segments)
        )
        self._parts: list[Part] = []
        self._frames: list[Array] = []
        self._surfaces: list[list[Any]] = []

    def _add_frame(self, points: Array, **values: Array) -> None:
        self._frames.append(points)
        self._surfaces.append(
            [part.at(points, **values, **paint_on(self._mesh, part)) for part in self._parts]
        )

    def _read_frames(self) -> Steps[None]:
        mesh, playback = self._mesh, self._latest / "playback.npz"
        yield
        self._parts = yield from aside(structure_parts, mesh, self._others, self._is_heart)
        self._parts.append((yield from aside(cutaway_part, mesh, self._axes[:, 1], self._is_heart)))
        if not playback.exists():
            self._add_frame(mesh.points)
            return
        frames, strains, carriers, rest = yield from aside(_read_playback, playback)
        for points, strain in zip(frames, strains, strict=True):
            values = dict(zip(STRAINS, strain[carriers].T, strict=False))
            self._add_frame(points, displacement=np.linalg.norm(points - rest, axis=1), **values)
            yield

    def _keep_heart(self, record: Record, followed: Any) -> Steps[None]:
        heart, earlier = self._heart, self._origin.earlier
        if earlier is not None:
            for role in ("data", *stored.SCAR_ROLES):
                record.link(role, earlier.get(role))
            if "paint_range" in earlier.facts:
                record.facts |= {"paint_range": earlier.facts["paint_range"]}
        elif self._is_heart:
            record.keep_text("data", (yield from stored.packed(heart)))
        if (self._latest / "report.html").exists():
            record.keep_text("report", (self._latest / "report.html").read_text(encoding="utf-8"))
        yield
        frame = read_json(heart / "report.json").get("built_on_frame", 0) if earlier is None else 0
        if self._origin.drawn and self._is_heart:
            labels = yield from aside(read_image, heart / "labels.nii.gz")
            _add_segmentation(record, labels, from_scene.shown_volume(followed))
        mesh = self._mesh
        inside = mesh.tets[mesh.labels == LV, 0] if self._is_heart else mesh.tets[:, 0]
        centre = mesh.points[inside].mean(axis=0).tolist()
        record.facts |= {"centre": centre, "axes": self._axes.tolist(), "built_on_frame": frame}
        record.facts |= {"others": self._others, "repairs": self._report.get("repairs", [])}

    def _fill(self, scene: Any) -> Steps[Record]:
        record = stored.new_record(scene, stored.HEART, self._origin.name, self._report)
        followed, earlier = self._origin.followed, self._origin.earlier
        followed = followed if followed is not None and followed.GetScene() is not None else None
        record.link("followed", followed)
        yield from self._keep_heart(record, followed)
        yield
        tetrahedra = tetrahedra_at(self._mesh, self._frames)
        labels = {label: (name, colour_of(label)) for label, name in NAMES.items()}
        labels |= {int(n): (each["name"], each["colour"]) for n, each in self._others.items()}
        tracks = {add_tetrahedra(record, tetrahedra[0], labels): tetrahedra}
        for part, meshes in zip(self._parts, zip(*self._surfaces, strict=True), strict=True):
            tracks[part.add_to(record, meshes[0])] = list(meshes)
            set_look(record, None)
            yield
        parent = earlier and earlier.get("model") and earlier.get("model").GetTransformNodeID()
        for model in tracks:
            model.SetAndObserveTransformNodeID(parent)
        if (self._latest / "measures.csv").exists():
            columns = to_scene.read_columns(self._latest / "measures.csv")
            table = record.add("measures", "vtkMRMLTableNode")
            to_scene.set_table(table, columns)
            timed = np.isfinite(columns.get("time_s", np.nan)).all()
            add_volume_chart(record, table, "time_s" if timed else "frame")
            if len(tetrahedra) > 1:
                times = np.array(columns["time_s"]) if timed else None
                yield from play(record, tracks, len(tetrahedra), followed, times)
        set_look(record, Look())
        record.gather()
        return record

    def load(self, scene: Any) -> Steps[HeartResult]:
        yield from self._read_frames()
        record = yield from all_or_nothing(scene, self._fill(scene))
        nodes = map(record.get, ("model", "measures", "browser", "segmentation"))
        return HeartResult(record.node, *nodes, self._report)  # type: ignore[call-arg]
