"""`organmotion warp`: bring an image, label map, mesh or landmarks into the fixed scan's space."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.io.files import MESH_SUFFIXES, POINT_SUFFIXES
from organmotion.io.images import input_notes, read_image, write_image
from organmotion.io.memory import allocating
from organmotion.io.results.result_folder import result_file
from organmotion.io.text import landmarks
from organmotion.io.transforms import LEAST_COVERED, read_transform, spread_over
from organmotion.io.warping import Warping
from organmotion.progress import Progress
from organmotion.registration.solver.inverse import inverse_at

_LARGEST_MISS_MM = 0.5


@dataclass(frozen=True)
class WarpInputs:
    """The files of a warp. `source` is what is moved; `reference` and `moving` are the scans."""

    source: Path
    transform: Path
    reference: Path | None = None
    moving: Path | None = None
    landmark_space: str | None = None


@dataclass(frozen=True)
class WarpSettings:
    """The choices of a warp. `kind` and `interpolation` apply to images, as in `Warping`."""

    kind: str = "auto"
    interpolation: str = "auto"
    overwrite: bool = False


class _Warp:
    """One run of `warp`. It gathers what the user should know of its inputs and its result."""

    def __init__(self, inputs: WarpInputs, settings: WarpSettings) -> None:
        self._inputs, self._settings = inputs, settings
        self.input_notes: list[str] = []
        self.notes: list[str] = []

    def _read(self, role: str, path: Path) -> Image:
        image = read_image(path)
        self.input_notes += input_notes(**{role: image})["input_notes"]
        return image

    def _grid(self, role: str, path: Path | None) -> Grid | None:
        return None if path is None else self._read(role, path).grid

    def _points(self, transform: Transform, points: Array) -> Array:
        source, file = self._inputs.source, self._inputs.transform
        moved = inverse_at(transform, points)
        beyond = ~transform.grid.holds(moved)
        if beyond.sum() > (1 - LEAST_COVERED) * len(points):
            raise InputError(f"{file}: its grid misses {source}. Does it belong to this scan?")
        if (np.linalg.norm(transform(moved) - points, axis=1) > _LARGEST_MISS_MM).any():
            raise InputError(f"{file}: folds, so it cannot be inverted to move {source}.")
        if beyond.any():
            self.notes.append(
                f"{beyond.sum()} of {len(points)} points lie beyond the transform's grid, "
                "and moved as its edge does."
            )
        return moved

    def _image(self, transform: Transform, fixed: Grid | None) -> Image:
        inputs, settings = self._inputs, self._settings
        image = self._read("image", inputs.source)
        if fixed is None:
            raise InputError(f"{inputs.source}: an image needs --reference, the fixed scan.")
        warping = Warping.of(image, inputs.source.name, settings.kind, settings.interpolation)
        self.notes.append(f"{warping} --kind and --interpolation overrule this.")
        if (beyond := 1 - transform.grid.holds(spread_over(fixed)).mean()) > 0.01:
            self.notes.append(
                f"{beyond:.0%} of the reference lies beyond the transform's grid, "
                "where nothing is moved."
            )
        warped = warping.apply(image, transform, fixed)
        if warped.array.min() == warped.array.max() and image.array.min() < image.array.max():
            self.notes.append("The result is blank: nothing in the input lands on the reference.")
        return warped

    def write(self, target: Path) -> None:
        inputs, source = self._inputs, self._inputs.source
        fixed = self._grid("reference", inputs.reference)
        transform = read_transform(inputs.transform, fixed)
        if source.suffix.lower() in POINT_SUFFIXES:
            grid = self._grid("moving", inputs.moving)
            marks = landmarks.read_landmarks(source, inputs.landmark_space, grid)
            moved = landmarks.Landmarks(marks.names, self._points(transform, marks.points))
            landmarks.write_landmarks(target, moved)
        elif source.suffix.lower() in MESH_SUFFIXES:
            from organmotion.io import meshes

            mesh = meshes.read_mesh(source, inputs.landmark_space)
            meshes.set_points(mesh, self._points(transform, meshes.points_of(mesh)))
            mesh.GetPointData().SetNormals(None)
            meshes.write_mesh(target, mesh)
        else:
            warped = self._image(transform, fixed)
            write_image(target, warped.array, warped.grid)


@allocating()
def run_warp(
    inputs: WarpInputs, out: Path, settings: WarpSettings, progress: Progress
) -> dict[str, Any]:
    """Write the file `out`, and return a report of `input_notes` and `notes`.

    Images are pulled through the transform; points go the other way, through its inverse.
    """
    warp = _Warp(inputs, settings)
    with progress.stage("warp"), result_file(out, settings.overwrite) as target:
        warp.write(target)
    return {"input_notes": warp.input_notes, "notes": warp.notes}
