"""`train sequence` on generated shapes that bend, twist and inflate: python sequences.py [SEED]."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from organmotion.io.meshes import surface_to_vtk, write_mesh
from organmotion.phantoms.shapes import MOTIONS, shape_sequence
from organmotion.progress import Progress
from organmotion.training.engine.trainer import Run
from organmotion.training.train_sequence import train_sequence

from common import row

if __name__ == "__main__":
    row("Motion", "End-point error", "AccS, %", "AccR, %", "Seconds")
    for seed, motion in enumerate(MOTIONS, int(sys.argv[1]) if sys.argv[1:] else 10):
        frames, triangles = shape_sequence(motion, seed)
        with TemporaryDirectory() as name:
            files = [Path(name) / f"{number}.vtp" for number in range(len(frames))]
            for file, points in zip(files, frames, strict=True):
                write_mesh(file, surface_to_vtk(points, triangles))
            report = train_sequence(files, Run(Path(name) / "model"), Progress())
        error, seconds = f"{report['end_point_error']:.4f}", sum(report["seconds"].values())
        row(motion, error, report["acc_s"], report["acc_r"], seconds)
