"""Random examples for the motion network: a heart at one phase, observed at another."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from organmotion.geometry.grid import Array
from organmotion.heart.networks.motion_network import MotionSettings
from organmotion.heart.representation.heart_grid import HeartGrid, MeshSamples, probe_count
from organmotion.heart.representation.slice_planes import Planes
from organmotion.training.motion.observations import Scene, SliceChoice
from organmotion.training.motion.prepared_patient import Beat, Start

# For each kind of start: its odds, and those of observing ED, a phase between, and ES.
_START_ODDS = (0.76, 0.11, 0.13)
_PHASE_ODDS = ((0.1, 0.3, 0.6), (0.55, 0.25, 0.2), (0.15, 0.6, 0.25))
# Which of RV, myocardium and LV a signal measures.
_SIGNALS, _SIGNAL_ODDS = np.array([(0, 0, 1), (1, 0, 1), (1, 0, 0)], bool), (0.7, 0.2, 0.1)


@dataclass(frozen=True)
class Example:
    """One training example for the motion network.

    `surface` (structure, n, 3), `volumes_ml` and `shift` are the answer.

    `whole` holds every slice, to distil from. `tissue` is where the probes go.
    """

    control: HeartGrid
    planes: Planes
    signal: Tensor
    whole: Planes | None
    surface: Tensor
    volumes_ml: Tensor
    tissue: Tensor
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


def _squeeze(view: SliceChoice, rng: np.random.Generator) -> Array:
    """A heart moves a little otherwise than it did, wherever the slices would show that."""
    squeeze = np.eye(3)
    if not view.blind:
        squeeze[:2, :2] += rng.normal(0, 0.015) * np.eye(2) + rng.normal(0, 0.012, (2, 2))
    if view.along_the_axis:
        squeeze[2] += rng.normal(0, (0.03, 0.02, 0.055))
    return squeeze


def _tissue(scene: Scene, start: Start, probes: Array, normals: Array) -> Array:
    """Where the probes go. The twist slides them along their surfaces, and is never mirrored."""
    beat, carriers = scene.beat, start.carriers[:, probes]
    ed, before, after = (beat.truths[phase] for phase in (0, start.phase, scene.phase))
    moves = (after.points[carriers] - before.points[carriers]).mean(axis=2)
    places = scene.place(start.samples.surface[:, probes] + moves)
    ejected = (before.volumes_ml[2] - after.volumes_ml[2]) / ed.volumes_ml[2]
    turns = beat.physiology.turns(ed.points[carriers[..., 0]], ejected)
    arms = (places - places[2].mean(axis=0)) * (1, 1, 0)
    fading = np.clip(1.6 - np.linalg.norm(arms, axis=2) / (1.6 * beat.physiology.radius), 0, 1)
    slides = np.cross((0, 0, 1), arms) * (turns * fading)[..., None]
    return np.asarray(places + slides - normals * (slides * normals).sum(axis=2, keepdims=True))


def draw_example(
    beat: Beat, view: SliceChoice, settings: MotionSettings, rng: np.random.Generator
) -> Example:
    kind, last = rng.choice(len(_START_ODDS), p=_START_ODDS), len(beat.truths) - 1
    kind *= kind < len(beat.starts)
    start = beat.starts[kind][rng.integers(len(beat.starts[kind]))]
    phase = int(rng.choice([0, int(rng.integers(1, last)), last], p=_PHASE_ODDS[kind]))
    heart, warp, spacing = start.samples, _distortion(rng), settings.node_spacing_mm
    probes = rng.permutation(heart.outline.shape[1])[: probe_count(spacing)]
    samples = _distorted(heart, probes, warp)
    control = HeartGrid(samples, heart.tissue[:0], spacing, torch.device("cpu"))

    squeeze, apex = _squeeze(view, rng), warp[:, 2] * beat.physiology.apex
    shift, reading = view.shift * (not view.blind), beat.readings[rng.integers(len(beat.readings))]
    scene = Scene(beat, reading, phase, squeeze @ warp, shift + apex - squeeze @ apex)

    # What the U-Net got wrong at the start is no motion: volumes change by the true ratio.
    truth = beat.truths[phase]
    ratios = truth.volumes_ml / beat.truths[start.phase].volumes_ml * np.linalg.det(squeeze)
    measured = _SIGNALS[rng.choice(3, p=_SIGNAL_ODDS)] & (view.blind or rng.random() < 0.12)
    planes = view.planes(scene)
    taught = settings.distillation > 0 and len(planes.layers) < len(beat.placements)
    tensor = control.nodes.new_tensor
    return Example(
        control,
        planes,
        tensor(ratios * measured),
        scene.whole() if taught else None,
        tensor(scene.place(heart.surface if phase == start.phase else truth.surface)),
        tensor(ratios) * control.volumes_ml,
        tensor(_tissue(scene, start, probes, samples.normals).reshape(-1, 3)),
        tensor(shift),
    )
