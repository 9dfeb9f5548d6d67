"""Bringing volumes, segmentations and models from the moving scan to the fixed one."""

from pathlib import Path
from typing import Any

import slicer

from organmotion.geometry.image import Image
from organmotion.io.images import read_image
from organmotion.io.meshes import read_mesh, write_mesh
from organmotion.io.warping import Warping
from organmotion.slicer_bridge.job import Job, Steps, aside
from organmotion.slicer_bridge.scene import from_scene, to_scene
from organmotion.slicer_bridge.scene.record import Record


def _declared_kind(volume: Any) -> str:
    """What the scene says that a volume holds. SlicerRT marks the doses that it loads."""
    if volume.IsA("vtkMRMLLabelMapVolumeNode"):
        return "labels"
    return "dose" if volume.GetAttribute("DicomRtImport.DoseVolume") else "auto"


class Deformer:
    """Moves one node through the transform, by `organmotion warp`.

    Once it has exported its node, the user may go on working while the engine runs.
    """

    def __init__(self, job: Job[Any], node: Any, exported: Path | None = None) -> None:
        """A volume that is `exported` already is not written again."""
        self._job, self._node, self._name = job, node, node.GetName()
        self._layers: list[list[Any]] = []
        self._files: list[Path] = []
        self._exported = exported
        self._warping = Warping("labels", "nearest")
        self.notes: list[str] = []

    def export(self) -> Steps[None]:
        job, node = self._job, self._node
        if from_scene.is_segmentation(node):
            for layer in range(self._layer_count()):
                self._files.append((yield from self._export_layer(layer)))
        elif node.IsA("vtkMRMLModelNode"):
            mesh = from_scene.model_mesh(node)
            self._files = [job.file_for(node, ".vtp" if mesh.IsA("vtkPolyData") else ".vtu")]
            write_mesh(self._files[0], mesh)
            yield
        else:
            image = from_scene.volume_image(node)
            self._files = [self._exported or (yield from job.exported(node, image))]
            self._warping = yield from aside(Warping.of, image, self._name, _declared_kind(node))
            self.notes = [f"{self._name}: {self._warping}"]

    def _layer_count(self) -> int:
        self._node.CreateBinaryLabelmapRepresentation()
        return int(self._node.GetSegmentation().GetNumberOfLayers())

    def _export_layer(self, layer: int) -> Steps[Path]:
        """Segments that overlap lie in different layers."""
        segmentation = self._node.GetSegmentation()
        ids = [i for i in segmentation.GetSegmentIDs() if segmentation.GetLayerIndex(i) == layer]
        self._layers.append([slicer.vtkSegment() for _ in ids])
        for id_, copy in zip(ids, self._layers[-1], strict=True):
            copy.DeepCopyMetadata(segmentation.GetSegment(id_))
        labels = {id_: number for number, id_ in enumerate(ids, 1)}
        return self._job.exported(self._node, from_scene.segmentation_image(self._node, labels))

    def run(self, transform: Path, fixed: Path) -> Steps[None]:
        options = ["--reference", fixed, "--kind", self._warping.kind]
        self._results: list[Any] = []
        for file in self._files:
            out = self._job.file_for(self._node, file.suffix)
            yield from self._job.command("warp", file, transform, *options, "--out", out)
            read = read_image if file.suffix == ".nrrd" else read_mesh
            self._results.append((yield from aside(read, out)))

    def place(self, record: Record, role: str, target: Any = None) -> Any:
        """Into `target`, or else into a new node that looks like the original."""
        if target is None:
            target = record.add(role, self._node.GetClassName())
            target.SetName(record.scene.GenerateUniqueName(f"{self._name} aligned"))
        else:
            record.link(role, target)
            target.SetAndObserveTransformNodeID(None)
        if self._layers:
            for segments, labels in zip(self._layers, self._results, strict=True):
                to_scene.add_segments(target, labels, dict(enumerate(segments, 1)))
            return target
        if isinstance(self._results[0], Image):
            to_scene.set_volume(target, self._results[0])
        else:
            target.SetAndObserveMesh(to_scene.in_ras(self._results[0]))
            target.CreateDefaultDisplayNodes()
        original, display = self._node.GetDisplayNode(), target.GetDisplayNode()
        if original is not None and original.GetClassName() == display.GetClassName():
            display.CopyContent(original)
            display.SetAndObserveColorNodeID(original.GetColorNodeID() or "")
        return target
