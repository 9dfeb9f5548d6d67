"""A moving heart's strain as arrays, with NaN wherever a table would be blank."""

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import MYOCARDIUM
from organmotion.heart.measures.aha import SEGMENTS
from organmotion.heart.measures.function import Motion
from organmotion.heart.measures.strain import STRAINS, TetStrain


def _measured_frames(motion: Motion) -> list[int]:
    return motion.seen if motion.verdict.passed else []


def _wall_elements(motion: Motion) -> tuple[Array, TetStrain]:
    mesh, wall = motion.heart.mesh, motion.wall
    numbers = np.flatnonzero(mesh.labels == MYOCARDIUM)
    return numbers, TetStrain(wall.rest, mesh.tets[numbers], wall.ventricle)


def element_segments(motion: Motion) -> Array:
    """Each tetrahedron's AHA segment, or 0 if it is not of the wall."""
    numbers, elements = _wall_elements(motion)
    segments = np.zeros(len(motion.heart.mesh.tets), np.uint8)
    segments[numbers] = elements.segments
    return segments


def strain_by_element(motion: Motion) -> Array:
    """(frames, tetrahedra, STRAINS), in percent."""
    numbers, elements = _wall_elements(motion)
    shape = len(motion.frames), len(motion.heart.mesh.tets), len(STRAINS)
    strains, known = np.full(shape, np.nan, np.float32), len(motion.strains)
    for frame in _measured_frames(motion):
        strains[frame, numbers, :known] = elements.at(motion.frames[frame])[:, :known]
    return strains


def strain_by_segment(motion: Motion) -> Array:
    """(frames, SEGMENTS, STRAINS), in percent."""
    strains = np.full((len(motion.frames), SEGMENTS, len(STRAINS)), np.nan)
    for frame in _measured_frames(motion):
        columns = motion.wall.by_segment(motion.frames[frame])
        reported = [columns[f"{name}_strain_percent"] for name in motion.strains]
        strains[frame, :, : len(reported)] = np.array(reported, float).T
    return strains
