"""After the network: fitting a series to its outlines and its texture, in all planes at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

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

_MODES, _SAMPLES, _ROUNDS, _STEPS = 160, 500, 2, 20
_PHYSICS = Physics(roughness=1e-4, swelling=0.5, wall=1000.0, uneven=1.2)
# Long-axis outlines measure the volumes, of which the network then gives only a first guess.
_CAVITIES_WITH_VIEWS = 10.0
# Of the RV's outline, the epicardium and the endocardium. In a long-axis view, the RV's often
# runs on into the atrium.
_FLAT_WEIGHTS, _STEEP_WEIGHTS = (3.0, 3.0, 3.0), (0.5, 2.0, 2.0)
# How firmly the network's result holds: its surfaces, its descent, and the rest.
_SURFACES, _DESCENT, _SLIDING = 0.7, 0.1, 0.01
_JITTER = 1.0
_MOST_SWELLING = 0.04


@dataclass(frozen=True)
class Sources:
    """What a series is fitted to. `outlines` are by frame.

    `slices` are one-slice cines of a single beat, each with its frame number for every frame.
    `built` is the frame on which the heart was built. Frames that are `successive` are one cine.
    """

    outlines: Mapping[int, Sequence[Planes]] = field(default_factory=dict)
    slices: Sequence[tuple[Cine, Array]] = ()
    built: int | None = None
    successive: bool = False


def _as_tracked(fit: TissueFit, steep: bool) -> list[Measurements]:
    """Surfaces stay near where the network put them. Sliding along them is nearly free."""
    places, normals = fit.places(), fit.normals()
    outlines, wall = np.arange(0, normals.shape[1], 2), np.flatnonzero(fit.kinds == MID_WALL)[::4]
    found = []
    for frame, (at, facing) in enumerate(zip(places, normals[:, outlines], strict=True)):
        # Long-axis views know more of the LV's caps than the network did.
        free = facing[:, 2] ** 2 * (steep & (fit.kinds[outlines] > 0))
        values, weights = (at[outlines] * facing).sum(axis=1), _SURFACES * (1 - free) ** 2
        found.append(Measurements.of(frame, outlines, facing, values, weights / len(outlines)))
        for axis, weight in enumerate((_SLIDING, _SLIDING, _SLIDING if steep else _DESCENT)):
            found.append(
                Measurements.of(frame, wall, np.eye(3)[axis], at[wall, axis], weight / len(wall))
            )
    return found


def _matches(tracker: Tracker, outlines: Mapping[int, Sequence[Planes]]) -> list[OutlineMatches]:
    """A user's labels may follow another convention than the outlines of a stack."""
    found = []
    for frame, parts in outlines.items():
        for planes in parts:
            weights = np.where(
                planes.steep, _STEEP_WEIGHTS, np.multiply(_FLAT_WEIGHTS, tracker.reads_as_built)
            )
            found += (
                [
                    OutlineMatches(
                        frame, planes, weights, caps=len(parts) == 1 and not tracker.heart.has_views
                    )
                ]
                if weights.any()
                else []
            )
    return found


def _pinned(frames: Array, rest: Array, built: int, lv_ml: Array) -> Array:
    """The frame that the heart was built on is that heart, and those that are like it nearly so."""
    unlike = np.abs(lv_ml - lv_ml[built])
    shares = (1 - unlike / max(unlike.max(), 1e-6)).astype(np.float32)
    return np.asarray(frames + shares[:, None, None] * (rest - frames[built]))


def refined(
    tracker: Tracker, frames: list[Array], samples: Sequence[Sample], sources: Sources
) -> list[Array]:
    """The frames' LPS vertices, with a wall that keeps its volume, and their measured volumes."""
    crop, mesh, volume_ml = tracker.heart.crop.grid, tracker.heart.mesh, tracker.surfaces.volume_ml
    mesh = mesh.moved_to(to_heart_frame(mesh.points, crop).astype(np.float32))
    local = np.stack([to_heart_frame(points, crop).astype(np.float32) for points in frames])
    lv_ml = np.array([volume_ml(points, LV) for points in frames])
    if sources.built is not None:
        local = _pinned(local, mesh.points, sources.built, lv_ml)
    fit = TissueFit(mesh, tracker.surfaces, local, _MODES, _SAMPLES)
    ratios, places = fit.volume_ratios(), fit.places()

    steep = any(planes.steep.any() for parts in sources.outlines.values() for planes in parts)
    physics = replace(_PHYSICS, jitter=_JITTER * sources.successive)
    physics = replace(physics, cavities=_CAVITIES_WITH_VIEWS) if steep else physics
    first = int(lv_ml.argmax()) if sources.built is None else sources.built
    centre = places[first, fit.kinds == LV - 1].mean(axis=0)
    found, matches = _as_tracked(fit, steep), _matches(tracker, sources.outlines)
    for cine, numbers in sources.slices:
        found += texture_measurements(cine, numbers, first, crop, fit.kinds, places, centre)
    for _ in range(_ROUNDS if matches else 1):
        # The samples only estimate the wall's volume, so the mesh itself says what must change.
        walls = np.array([volume_ml(points, MYOCARDIUM) for points in fit.frames()])
        walls /= volume_ml(mesh.points, MYOCARDIUM)
        wanted = walls.clip(1 - _MOST_SWELLING, 1 + _MOST_SWELLING)
        ratios[MYOCARDIUM - 1] = fit.volume_ratios()[MYOCARDIUM - 1] * wanted / walls
        now = fit.kinds, fit.places(), fit.normals()
        seen = [rows for each in matches for rows in each.measurements(*now)]
        fit.solve(Measurements.joined(found + seen), ratios, physics, _STEPS, sources.built)
    return [
        tracker.adjusted(tracked, from_heart_frame(points, crop), sample)
        for tracked, points, sample in zip(frames, fit.frames(), samples, strict=True)
    ]
