"""`organmotion register`, from files to a result folder."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from organmotion.devices import resolve_device
from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.io.images import as_labels, read_image, read_labels, write_image
from organmotion.io.landmarks import Landmarks, read_landmark_pairs
from organmotion.io.outputs import result_folder
from organmotion.io.records import write_report
from organmotion.io.transforms import warp_image, write_transform
from organmotion.progress import Progress
from organmotion.registration import metrics
from organmotion.registration.register import Registration, prepare, register

_LANDMARK_SLACK_MM = 20.0


@dataclass(frozen=True)
class Inputs:
    """Masks confine the clouds. Landmarks only score the result."""

    fixed: Path
    moving: Path
    fixed_mask: Path | None = None
    moving_mask: Path | None = None
    fixed_landmarks: Path | None = None
    moving_landmarks: Path | None = None
    landmark_space: str | None = None


def _check_inside(landmarks: Landmarks, grid: Grid, path: Path) -> None:
    offsets = np.abs((landmarks.points - grid.centre) @ grid.direction)
    outside = (offsets > grid.spacing * grid.size / 2 + _LANDMARK_SLACK_MM).any(axis=1)
    if outside.mean() > 0.5:
        raise InputError(
            f"{path}: most landmarks lie outside their image. Are RAS and LPS mixed up?"
        )


def _landmarks(inputs: Inputs, images: list[Image]) -> tuple[Landmarks, Landmarks] | None:
    first, second = inputs.fixed_landmarks, inputs.moving_landmarks
    if first is None and second is None:
        return None
    if first is None or second is None:
        raise InputError(f"{first or second}: needs the other image's landmarks to go with it.")
    lists = read_landmark_pairs(first, second, inputs.landmark_space)
    for landmarks, image, path in zip(lists, images, (first, second), strict=True):
        _check_inside(landmarks, image.grid, path)
    return lists


def _scores(result: Registration, landmarks: tuple[Landmarks, Landmarks] | None) -> dict[str, Any]:
    scores: dict[str, Any] = {"folding": metrics.folding(result.transform, result.structures)}
    if landmarks is not None:
        fixed, moving = (each.points for each in landmarks)
        errors = metrics.landmark_errors(result.transform, fixed, moving)
        scores["tre_mm"] = metrics.summary(errors)
        scores["tre_before_mm"] = metrics.summary(np.linalg.norm(fixed - moving, axis=1))
        scores["landmark_errors_mm"] = errors.round(3).tolist()
    return scores


def run_register(
    inputs: Inputs,
    out: Path,
    warped: bool = False,
    device: str = "auto",
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write `transform.h5`, `report.json` and on request `warped.nii.gz`; return the report."""
    progress, device = progress or Progress(), resolve_device(device)
    paths, mask_paths = (inputs.fixed, inputs.moving), (inputs.fixed_mask, inputs.moving_mask)
    with result_folder(out, "register") as folder:
        with progress.stage("read"):
            images = [read_image(path) for path in paths]
            masks = [None if path is None else read_labels(path) for path in mask_paths]
            landmarks = _landmarks(inputs, images)
        with progress.stage("clouds"), ThreadPoolExecutor(2) as pool:
            fixed, moving = pool.map(prepare, images, masks, map(str, paths))
        result = register(fixed, moving, device, progress)
        with progress.stage("write"):
            write_transform(folder / "transform.h5", result.transform)
            if warped:
                nearest = as_labels(images[1]) is not None
                image = warp_image(images[1], result.transform, fixed.grid, nearest)
                write_image(folder / "warped.nii.gz", image.array, image.grid)
            results = {"input": fixed.kind, "labels": result.labels, "left_out": result.left_out}
            results |= _scores(result, landmarks)
        return write_report(folder, results, {"method": "optimise"}, device, progress.seconds)
