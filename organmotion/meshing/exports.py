"""The surfaces, meshes and label maps that are written of any organ."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Cine
from organmotion.geometry.mesh import Surfaces
from organmotion.io.images import write_cine, write_image
from organmotion.io.limits import MOST
from organmotion.io.meshes import surface_to_vtk, write_frames, write_mesh
from organmotion.meshing.label_map import Organ


def write_surfaces(folder: Path, organ: Organ, surfaces: Surfaces) -> None:
    (folder / "surfaces").mkdir()
    for name, label in organ.structures.items():
        surface = surface_to_vtk(organ.mesh.points, surfaces.of(label))
        write_mesh(folder / "surfaces" / f"{name}.stl", surface)


def write_labels(folder: Path, organ: Organ) -> None:
    write_image(folder / "labels.nii.gz", organ.drawn(organ.mesh.points), organ.grid)


def write_moving_mesh(
    folder: Path, organ: Organ, frames: Sequence[Array], times_s: Sequence[float | None]
) -> None:
    """A mesh a frame, and the labels of all frames unless they are too many to be read again."""
    times = None if None in times_s else np.array(times_s)
    with ThreadPoolExecutor(1) as pool:
        meshes = pool.submit(write_frames, folder, organ.mesh, frames, times)
        if len(frames) * np.prod(organ.grid.size) <= MOST["voxels"]:
            labels = np.stack([organ.drawn(points) for points in frames])
            write_cine(folder / "labels.nii.gz", Cine(labels, organ.grid, times))
        meshes.result()
