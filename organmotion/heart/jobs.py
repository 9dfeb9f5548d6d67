"""`organmotion heart shape`, `track` and `cine`, from files to a result folder."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.image import Cine, Image
from organmotion.heart.folder import read_heart, write_heart
from organmotion.heart.locate import check_stack
from organmotion.heart.motion import Motion, follow, fullest_frame, volumes_ml
from organmotion.heart.networks import Networks
from organmotion.heart.page import heart_section
from organmotion.heart.shape import build_heart, heart_from_labels
from organmotion.heart.tracker import Tracker
from organmotion.io.html import write_page
from organmotion.io.images import read_cine, read_image, read_labels, write_cine, write_image
from organmotion.io.meshes import to_vtk, write_mesh
from organmotion.io.outputs import result_folder
from organmotion.io.records import write_report, write_table
from organmotion.progress import Progress


def _report(
    folder: Path, results: dict[str, Any], networks: Networks, progress: Progress, **settings: Any
) -> dict[str, Any]:
    settings["model_sha256"] = networks.hashes
    return write_report(folder, results, settings, networks.device, progress.seconds)


def _write_motion(folder: Path, motion: Motion) -> None:
    heart, times = motion.heart, motion.times_s
    (folder / "frames").mkdir()

    def write_frame(number: int) -> None:
        mesh = to_vtk(heart.mesh.moved_to(motion.frames[number]))
        write_mesh(folder / "frames" / f"{number:03d}.vtu", mesh)

    with ThreadPoolExecutor(4) as pool:
        written = pool.map(write_frame, range(len(times)))
        labels = np.stack([heart.drawn(points) for points in motion.frames])
        known = None if None in times else np.array(times)
        write_cine(folder / "labels.nii.gz", Cine(labels, heart.grid, known))
        write_table(folder / "measures.csv", motion.measures)
        list(written)


def run_shape(
    image_file: Path,
    out: Path,
    segmentation: Path | None = None,
    networks: Networks | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write a heart folder, and return its report."""
    networks, progress = networks or Networks(), progress or Progress()
    with result_folder(out, "heart shape", [image_file, segmentation]) as folder:
        with progress.stage("read"):
            image = read_image(image_file)
            with blaming(image_file):
                check_stack(image.as_stack())
            source = networks.shape if segmentation is None else read_labels(segmentation)
        with progress.stage("shape"), blaming(segmentation or image_file):
            if isinstance(source, Image):
                heart = heart_from_labels(image, source)
            else:
                heart = build_heart(image, source)
        with progress.stage("write"):
            write_heart(folder, heart, networks.hashes)
            write_image(folder / "labels.nii.gz", heart.drawn(heart.mesh.points), heart.grid)
            results = volumes_ml(heart.mesh.surfaces(), heart.mesh.points)
            results["tetrahedra"] = len(heart.mesh.tets)
        origin = "image" if segmentation is None else "segmentation"
        return _report(folder, results, networks, progress, built_from=origin)


def run_track(
    heart_folder: Path,
    observations: Sequence[Path],
    out: Path,
    slices: list[int] | None = None,
    networks: Networks | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Move a heart to every frame of the observations, in order, and return the report."""
    networks, progress = networks or Networks(), progress or Progress()
    with result_folder(out, "heart track", observations) as folder:
        with progress.stage("read"):
            cines = [(str(path), read_cine(path)) for path in observations]
            tracker = Tracker(read_heart(heart_folder), networks.shape.unet, networks.motion)
        with progress.stage("track"):
            motion = follow(tracker, cines, slices, progress.advance)
        with progress.stage("write"):
            _write_motion(folder, motion)
        return _report(folder, {"frames": len(motion.frames)}, networks, progress, slices=slices)


def analyse_cine(cine: Cine, name: str, networks: Networks, progress: Progress) -> Motion:
    """Build the heart at end-diastole, and follow it through every frame."""
    if len(cine) < 2:
        raise InputError(f"{name}: has one frame, and a cine needs several. Use `heart shape`.")
    shape = networks.shape
    with progress.stage("shape"), blaming(name):
        heart = build_heart(cine.frames()[fullest_frame(cine, shape)], shape)
    with progress.stage("track"):
        tracker = Tracker(heart, shape.unet, networks.motion)
        return follow(tracker, [(name, cine)], advance=progress.advance)


def run_cine(
    source: Path, out: Path, networks: Networks | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    """Write a heart folder with every frame and `report.html`, and return the report."""
    networks, progress = networks or Networks(), progress or Progress()
    with result_folder(out, "heart cine", [source]) as folder:
        with progress.stage("read"):
            cine = read_cine(source)
        motion = analyse_cine(cine, str(source), networks, progress)
        with progress.stage("write"):
            write_heart(folder, motion.heart, networks.hashes)
            _write_motion(folder, motion)
            write_page(folder / "report.html", "Cine report", [heart_section(motion, cine)])
        return _report(folder, {"frames": len(cine), **motion.function()}, networks, progress)
