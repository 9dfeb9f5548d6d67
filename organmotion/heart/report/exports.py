"""The arrays from which Slicer plays a heart."""

from pathlib import Path

import numpy as np

from organmotion.heart.measures.function import Motion


def write_playback(folder: Path, motion: Motion) -> None:
    """Every frame's vertices, and the strain of the wall around each vertex."""
    wall = motion.wall
    strains = np.stack([wall.local_strains(points) for points in motion.frames])
    strains[list(motion.left_out)] = np.nan
    strains = strains[..., : len(motion.strains) * motion.verdict.passed]
    carriers = wall.nearest_samples(wall.rest)
    path, frames = folder / "playback.npz", np.stack(motion.frames)
    np.savez(path, frames=frames, strains=strains, carriers=carriers, rest=wall.rest)
