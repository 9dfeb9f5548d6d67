"""The motion that the networks are taught: a patient's outlines, joined by physiology."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.geometry.mesh import Surfaces, TetMesh
from organmotion.heart.tissue.fit import MID_WALL, Measurements, Physics, TissueFit
from organmotion.heart.tissue.outline_matches import OutlineMatches
from organmotion.training.motion.physiology import Physiology

_PHYSICS = Physics(roughness=1e-4, swelling=1.5)
_DESCENT_WEIGHTS, _SPIN_WEIGHT = (0.02, 0.25), 0.03
_SAMPLES, _MODES = 900, 300
# Labels count trabeculae as wall once they have packed together, so the wall may seem to grow.
_SWELLING_A_STROKE = 0.05


def _priors(fit: TissueFit, heart: Physiology, descents: Array) -> list[Measurements]:
    """The valve plane descends, and the wall does not spin."""
    right, wall = (np.flatnonzero(fit.kinds == kind) for kind in (RV - 1, MID_WALL))
    around = np.cross((0, 0, 1), fit.rest[wall] - heart.centre) / heart.radius
    still = np.einsum("na,na->n", around, fit.rest[wall])
    return [
        Measurements.of(0, wall, around, still, _SPIN_WEIGHT / _SAMPLES),
        *(
            Measurements.of(
                0, own, np.eye(3)[2], (fit.rest[:, 2] + descents)[own], weight / _SAMPLES
            )
            for own, weight in zip((right, wall), _DESCENT_WEIGHTS, strict=True)
        ),
    ]


def _settle(
    fit: TissueFit,
    seen: Sequence[OutlineMatches],
    priors: list[Measurements],
    ratios: Array,
    physics: Physics,
    rounds: int,
) -> None:
    for _ in range(rounds):
        now = fit.kinds, fit.places(), fit.normals()
        found = [rows for each in seen for rows in each.measurements(*now)]
        fit.solve(Measurements.joined(found + priors), ratios, physics, steps=25)


def end_systole(mesh: TetMesh, surfaces: Surfaces, seen: OutlineMatches, ratios: Array) -> Array:
    """The vertices of the ED `mesh` at ES. `ratios` are the labels' volumes, over those at ED."""
    heart, points = Physiology.of(mesh), mesh.points
    strokes = [surfaces.volume_ml(points, label) * (1 - ratios[label - 1]) for label in (LV, RV)]
    start = points + np.outer(heart.descents(points, *strokes), (0, 0, 1))
    # The RV's free wall starts part of its way in, so that it finds its own outline.
    beyond = np.logaddexp(0, (heart.centre[0] - heart.radius - points[:, 0]) / 5) * 5
    start[:, 0] += beyond * np.clip(0.7 * (0.85 - ratios[RV - 1]), 0, 0.5)
    fit = TissueFit(mesh, surfaces, start[None], modes=_MODES, count=_SAMPLES)
    wanted = np.array(
        [ratios[RV - 1], 1 + _SWELLING_A_STROKE * (1 - ratios[LV - 1]), ratios[LV - 1]]
    )
    priors = _priors(fit, heart, heart.descents(fit.rest, *strokes))
    _settle(fit, [seen], priors, wanted[:, None], _PHYSICS, rounds=6)
    return fit.frames()[0]


def other_phases(
    mesh: TetMesh, surfaces: Surfaces, es: Array, shares: Array, seen: Sequence[OutlineMatches]
) -> Array:
    """The vertices in frames that have gone about these `shares` of the way from ED to ES."""
    start = mesh.points + shares[:, None, None] * (es - mesh.points)
    if not seen:
        return start
    fit = TissueFit(mesh, surfaces, start, modes=120, count=_SAMPLES)
    ratios, wall = fit.volume_ratios(), np.flatnonzero(fit.kinds == MID_WALL)
    ratios[1] = 1
    priors = [
        Measurements.of(frame, wall, np.eye(3)[2], places[wall, 2], _DESCENT_WEIGHTS[1] / _SAMPLES)
        for frame, places in enumerate(fit.places())
    ]
    _settle(fit, seen, priors, ratios, Physics(roughness=3e-4, swelling=1, cavities=10), rounds=2)
    return fit.frames()


def borrowed_systole(mesh: TetMesh, surfaces: Surfaces, lender: TetMesh, lender_es: Array) -> Array:
    """The vertices of `mesh` at ES, if it moved as the `lender` does."""
    ours, theirs, lent = Physiology.of(mesh), Physiology.of(lender), lender.surfaces()
    fit = TissueFit(mesh, surfaces, mesh.points[None], modes=_MODES // 2, count=_SAMPLES // 2)
    source = TissueFit(lender, lent, lender_es[None], modes=1, count=_SAMPLES)
    moves = (source.places()[0] - source.rest) * ours.size / theirs.size
    wanted = fit.rest.copy()
    for kind in range(MID_WALL + 1):
        own, other = fit.kinds == kind, source.kinds == kind
        nearest = KDTree(theirs.relative(source.rest[other])).query(
            ours.relative(fit.rest[own]), 3
        )[1]
        wanted[own] += moves[other][nearest].mean(axis=1)
    samples = np.arange(len(wanted))
    found = [
        Measurements.of(0, samples, np.eye(3)[a], wanted[:, a], 0.5 / len(samples))
        for a in range(3)
    ]
    ratios = [
        [lent.volume_ml(lender_es, n) / lent.volume_ml(lender.points, n)]
        for n in (RV, MYOCARDIUM, LV)
    ]
    fit.solve(Measurements.joined(found), np.array(ratios), _PHYSICS, steps=60)
    return np.asarray(fit.frames()[0])
