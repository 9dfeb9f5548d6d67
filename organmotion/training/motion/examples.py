"""Random examples for the motion network: a heart at one phase, observed at another."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from organmotion.geometry.grid import Array
from organmotion.heart.networks.motion_network import MotionSettings
from organmotion.heart.representation.crop import from_heart_frame, to_heart_frame
from organmotion.heart.representation.heart_grid import HeartGrid, MeshSamples, probe_count
from organmotion.heart.representation.slice_planes import Planes
from organmotion.training.motion.observations import Scene, SliceChoice
from organmotion.training.motion.prepared_patient import PHASES, STARTS, Beat

_START_ODDS = (0.73, 0.09, 0.18)
_PHASE_ODDS = {
    0.0: (0.13, 0.06, 0.06, 0.06, 0.07, 0.62),
    0.6: (0.15, 0.05, 0.15, 0.35, 0.15, 0.15),
    1.0: (0.55, 0.05, 0.05, 0.05, 0.1, 0.2),
}
# Which of RV, myocardium and LV a signal measures.
_SIGNALS, _SIGNAL_ODDS = np.array([(0, 0, 1), (1, 0, 1), (1, 0, 0)], bool), (0.7, 0.2, 0.1)


@dataclass(frozen=True)
class Example:
    """One training example for the motion network.

    `surface` (structure, n, 3), `volumes_ml` and `shift` are the answer.

    `whole` holds every slice, to distil from. `tissue` is where the probes go, if known.
    """

    control: HeartGrid
    planes: Planes
    signal: Tensor
    whole: Planes | None
    surface: Tensor
    volumes_ml: Tensor
    tissue: Tensor | None
    shift: Tensor


def _distortion(rng: np.random.Generator) -> Array:
    """Another heart of much the same build. Planes across z stay across z."""
    turn = Rotation.from_euler("z", rng.normal(0, 0.2)).as_matrix()
    shear = np.eye(3)
    shear[:2] += rng.normal(0, 0.05, (2, 3))
    scale = np.exp(rng.normal(0, 0.06) + np.array([0, 0, rng.normal(0, 0.08)]))
    return turn @ shear * scale * (1, rng.choice([-1, 1]), 1)


def _distorted(heart: MeshSamples, probes: Array, warp: Array) -> MeshSamples:
    normals = heart.normals[:, probes] @ np.linalg.inv(warp)
    return replace(
        heart,
        surface=heart.surface[:, probes] @ warp.T,
        normals=normals / np.linalg.norm(normals, axis=2, keepdims=True),
        outline=heart.outline[:, probes],
        tissue=heart.tissue @ warp.T,
        tissue_ml=heart.tissue_ml * abs(np.linalg.det(warp)),
    )


def draw_example(
    beat: Beat, view: SliceChoice, settings: MotionSettings, rng: np.random.Generator
) -> Example:
    reading = beat.readings[rng.integers(len(beat.readings))]
    start = rng.choice(STARTS, p=_START_ODDS)
    phase = rng.choice(PHASES, p=_PHASE_ODDS[start])
    heart, warp, spacing = reading.hearts[start], _distortion(rng), settings.node_spacing_mm
    probes = rng.permutation(heart.outline.shape[1])[: probe_count(spacing)]
    control = HeartGrid(
        _distorted(heart, probes, warp), heart.tissue[:0], spacing, torch.device("cpu")
    )

    # A heart that slices show is also squeezed a little.
    squeeze = np.eye(3)
    if not view.blind:
        squeeze[:2, :2] += rng.normal(0, 0.02) * np.eye(2) + rng.normal(0, 0.012, (2, 2))
    scene = Scene(beat, reading, phase, squeeze @ warp, view.shift * (not view.blind))

    # What the U-Net got wrong at the start is no motion: volumes change by the true ratio.
    truth = beat.truths[phase]
    ratios = truth.volumes_ml / beat.truths[start].volumes_ml * np.linalg.det(squeeze)
    measured = _SIGNALS[rng.choice(3, p=_SIGNAL_ODDS)] & (view.blind or rng.random() < 0.12)
    tissue = heart.surface[:, probes] if phase == start else None
    if tissue is None and beat.phantom is not None:
        points = from_heart_frame(heart.surface[:, probes], beat.crop)
        tissue = to_heart_frame(beat.phantom.move(points, start, phase), beat.crop)
    planes = view.planes(scene)
    taught = settings.distillation > 0 and len(planes.layers) < len(beat.placements)
    tensor = control.nodes.new_tensor
    return Example(
        control,
        planes,
        tensor(ratios * measured),
        scene.whole() if taught else None,
        tensor(scene.place(heart.surface if phase == start else truth.surface)),
        tensor(ratios) * control.volumes_ml,
        None if tissue is None else tensor(scene.place(tissue).reshape(-1, 3)),
        tensor(scene.shift),
    )
