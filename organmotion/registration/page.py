"""A registration's part of a report: overlays, clouds, volume change, and the scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.io.results.html import picture, section
from organmotion.io.results.registration_words import figures
from organmotion.io.text.landmarks import Landmarks
from organmotion.registration.clouds.cloud import Cloud, joined
from organmotion.registration.clouds.lungs import is_ct
from organmotion.registration.clouds.prepare import Scan
from organmotion.registration.outputs import jacobian_map
from organmotion.registration.register import Registration
from organmotion.registration.solver.inverse import inverse_at

_PIXELS = 360
_ORANGE, _BLUE = np.array([255, 140, 0]), np.array([0, 115, 255])
# Each plane's rightward and downward direction in LPS, as radiologists view them.
_PLANES = {
    "Axial": ((1, 0, 0), (0, 1, 0)),
    "Coronal": ((1, 0, 0), (0, 0, -1)),
    "Sagittal": ((0, 1, 0), (0, 0, -1)),
}


def _planes(structures: Cloud, with_wall: bool = False) -> list[Grid]:
    """Three square views through the structures. The sagittal one cuts the right side."""
    low, high = structures.bounds()
    through = np.percentile(structures.points, [25, 50], axis=0)[[0, 1, 1], [0, 1, 2]]
    grids = []
    for right, down in _PLANES.values():
        direction = np.column_stack([right, down, np.cross(right, down)]).astype(float)
        centre = np.where(direction[:, 2], through, (low + high) / 2)
        grids.append(
            Grid.centred(
                centre,
                (_PIXELS, _PIXELS, 1),
                (1.2 + 0.2 * with_wall) * max(high - low) / _PIXELS,
                direction,
            )
        )
    return grids


def _brightness(scan: Scan, points: Array) -> Array:
    """From 0 to 1. Labels get a shade each, so that different organs do not look aligned."""
    image, labels = scan.source.image, scan.source.labels
    if labels is not None:
        voxels = np.clip(np.rint(labels.grid.to_index(points)), 0, np.array(labels.grid.size) - 1)
        values = labels.array[tuple(np.moveaxis(voxels.astype(int), -1, 0)[::-1])]
        shade = (values > 0) * (1 if len(scan.clouds) == 1 else 0.5 + 0.5 * (values * 0.618 % 1))
    else:
        low, high = np.percentile(image.array[::2, ::3, ::3], [1, 99.5])
        if is_ct(image):
            low, high = (-1000, 500) if scan.cloud == "vessels" else (-200, 300)
        shade = np.clip((image.sample(points) - low) / max(high - low, 1e-12), 0, 1)
    return np.asarray(shade * image.grid.holds(points))


def _shadow(cloud: Cloud, plane: Grid) -> Array:
    """The cloud seen through, from the plane's side."""
    size, spacing = (_PIXELS // 2, _PIXELS // 2, 5), plane.spacing * (2, 2, 1e4)
    density = cloud.density(Grid.centred(plane.centre, size, spacing, plane.direction)).sum(axis=0)
    return np.minimum(density / max(np.percentile(density, 99), 1e-12), 1) ** 0.7


def _mixed(fixed: Array, moving: Array) -> Array:
    return np.asarray(fixed[..., None] * _ORANGE + moving[..., None] * _BLUE)


def _blend(fixed: Array, moving: Array) -> str:
    return picture(_mixed(fixed, moving))


def overlay(result: Registration) -> Array:
    """Two aligned images in three planes, side by side."""
    problem = result.problem
    points = np.hstack([plane.points()[0] for plane in _planes(problem.structures)])
    return _mixed(
        _brightness(problem.fixed, points), _brightness(problem.moving, result.transform(points))
    )


def _volume_change(result: Registration, plane: Grid) -> str:
    points = plane.points()[0]
    doublings = np.log2(np.maximum(jacobian_map(result.transform, plane).array[0], 1e-3))
    colours = np.array([(33, 102, 172), (247, 247, 247), (178, 24, 43)])
    rgb = np.stack([np.interp(doublings, (-1, 0, 1), channel) for channel in colours.T], axis=-1)
    # Far from every point of the cloud the map is a guess, and is dimmed.
    around = Grid.around(result.problem.extent, 11, 30)
    near = Image(result.problem.structures.density(around), around).sample(points)
    return picture(rgb * np.where(near > 0.01 * near.max(), 1, 0.25)[..., None])


def _estimated_error(result: Registration, plane: Grid) -> str:
    points, fixed = plane.points()[0], result.problem.fixed
    errors = result.error.sample(points)
    if isinstance(fixed.source.data, Image):
        grey = 255 * _brightness(fixed, points)[..., None]
    else:
        grey = 255 * _shadow(result.problem.structures, plane).repeat(2, 0).repeat(2, 1)[..., None]
    colours = np.array([(255, 215, 0), (255, 215, 0), (255, 120, 0), (200, 0, 30)])
    rgb = np.stack([np.interp(errors, (2, 3, 5, 10), channel) for channel in colours.T], axis=-1)
    share = (np.interp(errors, (2, 3), (0, 0.55)) * fixed.grid.holds(points))[..., None]
    return picture(grey + share * (rgb - grey))


def registration_section(
    result: Registration, report: Mapping[str, Any], landmarks: tuple[Landmarks, Landmarks] | None
) -> Markup:
    problem, transform = result.problem, result.transform
    planes, rows = _planes(problem.structures, problem.fixed.texture is not None), {}
    if isinstance(problem.fixed.source.data, Image):
        points = [plane.points()[0] for plane in planes]
        fixed = [_brightness(problem.fixed, each) for each in points]
        for name, places in (("before", points), ("after", map(transform, points))):
            moving = (_brightness(problem.moving, each) for each in places)
            rows[f"Images {name}"] = list(map(_blend, fixed, moving))
    before = joined([cloud for _, cloud in problem.pairs])
    after = Cloud(inverse_at(transform, before.points), before.weights)
    for name, cloud in (("before", before), ("after", after)):
        rows[f"Clouds {name}"] = [
            _blend(_shadow(problem.structures, p), _shadow(cloud, p)) for p in planes
        ]

    errors = []
    if landmarks is not None:
        starts = np.linalg.norm(landmarks[0].points - landmarks[1].points, axis=1)
        errors = sorted(
            zip(report["landmark_errors_mm"], starts, landmarks[0].names, strict=True), reverse=True
        )
    volume = [_volume_change(result, plane) for plane in planes]
    return section(
        "registration.html",
        report=report,
        planes=list(_PLANES),
        rows=rows,
        volume=volume,
        estimated=[_estimated_error(result, plane) for plane in planes],
        figures=figures(report),
        errors=errors,
    )
