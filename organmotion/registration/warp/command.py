"""`organmotion warp`: bring anything of the moving scan into the fixed scan's space."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.io.files import MESH_SUFFIXES, POINT_SUFFIXES
from organmotion.io.images import input_notes, read_image, write_image
from organmotion.io.memory import allocating
from organmotion.io.results.result_folder import result_file
from organmotion.io.text import landmarks
from organmotion.io.transforms import itk_displacement_on, read_itk, write_itk
from organmotion.progress import Progress
from organmotion.registration.warp.chain import Chain
from organmotion.registration.warp.volumes import read_volume, warp_volume, write_volume

_TRANSFORM_SUFFIXES = (".h5", ".hdf5", ".tfm", ".mat")


@dataclass(frozen=True)
class WarpInputs:
    """The files of a warp. `source` is what is moved; `reference` and `moving` are the scans.

    If a transform is to be written, `source` is the first of the chain.
    """

    source: Path
    transforms: Sequence[Path]
    reference: Path | None = None
    moving: Path | None = None
    landmark_space: str | None = None


@dataclass(frozen=True)
class WarpSettings:
    """The choices of a warp. `kind` and `interpolation` apply to images, as in `Warping`.

    `invert` and `invert_links` are as in `Chain`. `field` writes the chain as an image of vectors.
    """

    kind: str = "auto"
    interpolation: str = "auto"
    overwrite: bool = False
    invert: bool = False
    invert_links: Sequence[int] = ()
    field: bool = False


class _Warp:
    """One run of `warp`. It gathers what the user should know of its inputs."""

    def __init__(self, inputs: WarpInputs, settings: WarpSettings) -> None:
        self._inputs, self._settings = inputs, settings
        self.input_notes: list[str] = []

    def _grid(self, role: str, path: Path | None) -> Grid | None:
        if path is None:
            return None
        image = read_image(path)
        self.input_notes += input_notes(**{role: image})["input_notes"]
        return image.grid

    def _chain(self, paths: Sequence[Path]) -> Chain:
        links = [(str(path), read_itk(path)) for path in paths]
        return Chain(links, self._settings.invert, self._settings.invert_links)

    def _transform(self, target: Path, fixed: Grid | None) -> list[str]:
        chain = self._chain([self._inputs.source, *self._inputs.transforms])
        if self._settings.field and fixed is None:
            raise InputError("--field needs --reference, the fixed scan.")
        transform = chain.to_itk(fixed)
        if self._settings.field and fixed is not None:
            write_image(target, itk_displacement_on(transform, fixed), fixed)
        elif transform.IsLinear() or target.suffix.lower() in (".h5", ".hdf5"):
            write_itk(target, transform)
        else:
            raise InputError(f"{target.name}: can hold only a linear transform. Use .h5.")
        return chain.notes

    def _points(self, target: Path, chain: Chain) -> list[str]:
        inputs = self._inputs
        if inputs.source.suffix.lower() in POINT_SUFFIXES:
            grid = self._grid("moving", inputs.moving)
            marks = landmarks.read_landmarks(inputs.source, inputs.landmark_space, grid)
            moved = landmarks.Landmarks(marks.names, chain.move(marks.points))
            landmarks.write_landmarks(target, moved)
        else:
            from organmotion.io import meshes

            mesh = meshes.read_mesh(inputs.source, inputs.landmark_space)
            meshes.set_points(mesh, chain.move(meshes.points_of(mesh)))
            mesh.GetPointData().SetNormals(None)
            meshes.write_mesh(target, mesh)
        return chain.notes

    def write(self, target: Path) -> list[str]:
        """Returns what the user should know of the result."""
        inputs, settings = self._inputs, self._settings
        fixed = self._grid("reference", inputs.reference)
        if settings.field or target.suffix.lower() in _TRANSFORM_SUFFIXES:
            return self._transform(target, fixed)
        if not inputs.transforms:
            raise InputError(
                f"Give a transform to move {inputs.source} by. "
                "If that is itself a transform, end --out in .h5, or add --field."
            )
        chain = self._chain(inputs.transforms)
        if inputs.source.suffix.lower() in (*POINT_SUFFIXES, *MESH_SUFFIXES):
            return self._points(target, chain)
        volume = read_volume(inputs.source, self._grid("moving", inputs.moving), settings.kind)
        self.input_notes += [f"image: {note}" for note in volume.held.notes]
        if fixed is None:
            raise InputError(f"{inputs.source}: an image needs --reference, the fixed scan.")
        warped = warp_volume(volume, chain, fixed, settings.interpolation)
        return [*warped.notes, *write_volume(target, warped, fixed)]


@allocating()
def run_warp(
    inputs: WarpInputs, out: Path, settings: WarpSettings, progress: Progress
) -> dict[str, Any]:
    """Write the file `out`, and return a report of `input_notes` and `notes`.

    Images are pulled through the transforms; points go the other way, through their inverses.
    """
    warp = _Warp(inputs, settings)
    with progress.stage("warp"), result_file(out, settings.overwrite) as target:
        notes = warp.write(target)
    return {"input_notes": warp.input_notes, "notes": notes}
