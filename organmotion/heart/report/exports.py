"""The meshes, label maps and tables that the heart commands write."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from organmotion.geometry.image import Cine
from organmotion.geometry.mesh import Surfaces
from organmotion.heart.measures.function import Motion, structure_names
from organmotion.io.images import write_cine, write_image
from organmotion.io.meshes import surface_to_vtk, write_frames, write_mesh
from organmotion.meshing.label_map import Organ


def write_surfaces(folder: Path, organ: Organ, surfaces: Surfaces) -> None:
    (folder / "surfaces").mkdir()
    for name, label in structure_names(organ).items():
        surface = surface_to_vtk(organ.mesh.points, surfaces.of(label))
        write_mesh(folder / "surfaces" / f"{name}.stl", surface)


def write_labels(folder: Path, organ: Organ) -> None:
    write_image(folder / "labels.nii.gz", organ.drawn(organ.mesh.points), organ.grid)


def write_motion(folder: Path, motion: Motion) -> None:
    heart = motion.heart
    times = None if None in motion.times_s else np.array(motion.times_s)
    with ThreadPoolExecutor(1) as pool:
        meshes = pool.submit(write_frames, folder, heart.mesh, motion.frames, times)
        labels = np.stack([heart.drawn(points) for points in motion.frames])
        write_cine(folder / "labels.nii.gz", Cine(labels, heart.grid, times))
        meshes.result()


def write_playback(folder: Path, motion: Motion) -> None:
    """Every frame's vertices, and the strain of the wall around each vertex."""
    wall = motion.wall
    strains = np.stack([wall.local_strains(points) for points in motion.frames])
    strains[list(motion.left_out)] = np.nan
    strains = strains[..., : len(motion.strains) * motion.verdict.passed]
    carriers = wall.nearest_samples(wall.rest)
    path, frames = folder / "playback.npz", np.stack(motion.frames)
    np.savez(path, frames=frames, strains=strains, carriers=carriers, rest=wall.rest)
