"""What both modules' logic classes have."""

from pathlib import Path
from typing import Any

from organmotion.geometry.image import Cine
from organmotion.io.files import image_stem
from organmotion.io.images import read_cine
from organmotion.io.text.landmarks import read_landmarks
from organmotion.slicer_bridge.scene import to_scene

_NOTES = "OrganMotion.Notes"


class Logic:
    """The base of a module's logic: its scene, its engine, and loading images."""

    def __init__(self, scene: Any, python: str | None = None) -> None:
        """`python` runs the engine; by default it is Slicer's own interpreter."""
        self.scene, self.python = scene, python

    def load(self, path: str | Path) -> Any:
        """An image file or a DICOM folder, as a volume or, if it has frames, as a sequence."""
        return self.add(Path(path), read_cine(Path(path)))

    def load_points(self, path: str | Path) -> Any:
        """A point file that states its own coordinate system, as a point list."""
        marked = read_landmarks(Path(path))
        node = to_scene.add(self.scene, "vtkMRMLMarkupsFiducialNode", Path(path).name.split(".")[0])
        to_scene.set_points_list(node, marked)
        node.CreateDefaultDisplayNodes()
        return node

    def add(self, path: Path, cine: Cine) -> Any:
        node = to_scene.add_cine(self.scene, image_stem(path.name), cine)
        node.SetAttribute(_NOTES, "\n".join(cine.notes))
        return node

    def notes_on(self, node: Any) -> str:
        """What the reader left out of a loaded node, or resampled."""
        return node.GetAttribute(_NOTES) or ""
