"""After the network: fitting a series to the texture of all its planes, and to its views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM
from organmotion.geometry.image import Cine
from organmotion.heart.representation.crop import from_heart_frame, to_heart_frame
from organmotion.heart.representation.slice_planes import Planes
from organmotion.heart.tissue.fit import MID_WALL, Measurements, Physics, TissueFit
from organmotion.heart.tissue.outline_matches import OutlineMatches
from organmotion.heart.tissue.texture import texture_measurements
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.text.signals import Sample

_MODES, _SAMPLES, _STEPS = 90, 400, 25
_PHYSICS = Physics(roughness=3e-4, swelling=1.0, wall=300.0, jitter=1.0)
# With long-axis outlines, the network's volumes and its descent are only a first guess.
_WITH_VIEWS = Physics(roughness=3e-4, swelling=1.0, wall=100.0, cavities=10.0, jitter=1.0)
# How firmly the network's result holds: its surfaces, its descent, and the rest.
_SURFACES, _DESCENT, _SLIDING = 1.0, 0.05, 0.01
_VIEW_WEIGHT = 2.0
_MOST_SWELLING = 0.05


@dataclass(frozen=True)
class Sources:
    """What is known of a series beyond what the network saw.

    `slices` are one-slice cines of a single beat, each with its frame number for every frame.
    `views` are long-axis outlines by frame. `built` is the frame on which the heart was built.
    """

    slices: Sequence[tuple[Cine, Array]] = ()
    views: Mapping[int, Planes] = field(default_factory=dict)
    built: int | None = None


def _as_tracked(fit: TissueFit, sources: Sources, steep: bool) -> list[Measurements]:
    """Surfaces stay where the network put them. Sliding along them is nearly free."""
    places, normals = fit.places(), fit.normals()
    outlines, wall = np.arange(normals.shape[1]), np.flatnonzero(fit.kinds == MID_WALL)[::3]
    # Short-axis slices do not show the caps.
    weights = _SURFACES * (1 - normals[..., 2] ** 2 * steep) ** 2 / len(outlines)
    found = []
    for frame, own in enumerate(zip(places, normals, weights, strict=True)):
        values = np.einsum("na,na->n", own[0][outlines], own[1])
        found.append(Measurements.of(frame, outlines, own[1], values, own[2]))
        for axis, weight in enumerate((_SLIDING, _SLIDING, _SLIDING if steep else _DESCENT)):
            found.append(
                Measurements.of(
                    frame, wall, np.eye(3)[axis], own[0][wall, axis], weight / len(wall)
                )
            )
    return found


def _pinned(frames: Array, rest: Array, built: int, lv_ml: Array) -> Array:
    """The frame that the heart was built on is that heart, and those that are like it nearly so."""
    unlike = np.abs(lv_ml - lv_ml[built])
    return np.asarray(
        frames + (1 - unlike / max(unlike.max(), 1e-6))[:, None, None] * (rest - frames[built])
    )


def refined(
    tracker: Tracker, frames: list[Array], samples: Sequence[Sample], sources: Sources
) -> list[Array]:
    """The frames' LPS vertices, with a wall that keeps its volume, and their measured volumes."""
    crop, mesh = tracker.heart.crop.grid, tracker.heart.mesh
    mesh = mesh.moved_to(to_heart_frame(mesh.points, crop).astype(np.float32))
    local = to_heart_frame(np.stack(frames), crop).astype(np.float32)
    lv_ml = np.array([tracker.surfaces.volume_ml(points, LV) for points in frames])
    if sources.built is not None:
        local = _pinned(local, mesh.points, sources.built, lv_ml)
    walls = np.array([tracker.surfaces.volume_ml(points, MYOCARDIUM) for points in local])
    walls /= tracker.surfaces.volume_ml(mesh.points, MYOCARDIUM)
    if not sources.slices and not sources.views and np.abs(walls - 1).max() < _MOST_SWELLING:
        return frames
    fit = TissueFit(mesh, tracker.surfaces, local, _MODES, _SAMPLES)
    ratios, places = fit.volume_ratios(), fit.places()
    ratios[MYOCARDIUM - 1] *= walls.clip(1 - _MOST_SWELLING, 1 + _MOST_SWELLING) / walls

    first = int(lv_ml.argmax()) if sources.built is None else sources.built
    centre = places[first, fit.kinds == LV - 1].mean(axis=0)
    found = _as_tracked(fit, sources, bool(sources.views))
    for cine, numbers in sources.slices:
        found += texture_measurements(cine, numbers, first, crop, fit.kinds, places, centre)
    matches = {
        n: OutlineMatches(n, planes.weighted(_VIEW_WEIGHT)) for n, planes in sources.views.items()
    }
    for _ in range(3 if matches else 1):
        now = fit.places(), fit.normals()
        seen = [
            rows
            for n, each in matches.items()
            for rows in each.measurements(fit.kinds, now[0][n], now[1][n])
        ]
        physics = _WITH_VIEWS if matches else _PHYSICS
        fit.solve(Measurements.joined(found + seen), ratios, physics, _STEPS, sources.built)
    wanted = from_heart_frame(fit.frames(), crop)
    return [tracker.adjusted(*each) for each in zip(frames, wanted, samples, strict=True)]
