"""`organmotion train shape` and `train motion`: the stages that make each model folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from organmotion.heart.motion_network import MotionNetwork, MotionSettings
from organmotion.heart.networks import Networks
from organmotion.heart.shape_network import ShapeNetwork, ShapeSettings
from organmotion.heart.unet import SliceUNet
from organmotion.io.outputs import result_folder
from organmotion.progress import Progress
from organmotion.training.acdc import Patient, generated_patients, patient_folders, read_patient
from organmotion.training.beats import Beat
from organmotion.training.examples import draw_example
from organmotion.training.loop import Schedule, fast_precision
from organmotion.training.motion_loss import motion_loss
from organmotion.training.shape_loss import grid_loss
from organmotion.training.slices import Batches, SliceBatches, segmentation_loss
from organmotion.training.trainer import Run, Trainer
from organmotion.training.views import StackView, View

LOCATOR, UNET, GRAPH = Schedule(4000), Schedule(15000), Schedule(800, rate=3e-3)
MOTION = Schedule(14000, rate=2e-3)
_SHAPE_PHANTOMS, _MOTION_PHANTOMS = 3, 5
_HEARTS_A_STEP = 2


def begin(
    data: Path, run: Run, progress: Progress, phantoms: int, depends_on: str = ""
) -> tuple[Trainer, list[Patient], dict[str, int]]:
    with progress.stage("read"):
        real = [read_patient(folder) for folder in patient_folders(data, "train")]
    arrays = (image.array for patient in real for image in patient.images + patient.labels)
    facts = {"patients": len(real), "phantoms": phantoms}
    return Trainer(run, progress, arrays, depends_on), real + generated_patients(phantoms), facts


def slice_loss(network: SliceUNet, batches: Batches, rng: np.random.Generator) -> Tensor:
    device = network.head.weight.device
    slices, linked, truth = (values.to(device) for values in batches.draw(rng))
    with fast_precision(device):
        scores, _ = network(slices, linked)
    return segmentation_loss(scores, truth)


def _graph_loss(network: ShapeNetwork, patients: list[Patient], rng: np.random.Generator) -> Tensor:
    return grid_loss(network, patients[rng.integers(len(patients))], rng)


def train_shape(data: Path, run: Run, progress: Progress) -> None:
    with result_folder(run.out, "train shape") as folder:
        stages = {"locator": LOCATOR, "unet": UNET, "graph": GRAPH}
        settings = run.recipe.settings(ShapeSettings(), stages)
        trainer, patients, facts = begin(data, run, progress, _SHAPE_PHANTOMS)
        torch.manual_seed(0)
        network = ShapeNetwork(settings).to(run.device)
        for stage, schedule, part in (
            ("locator", LOCATOR, network.locator),
            ("unet", UNET, network.unet),
        ):
            batches = SliceBatches(patients, overview=stage == "locator")
            trainer.fit(stage, schedule, part, partial(slice_loss, part, batches))
        trainer.fit("graph", GRAPH, network.graph, partial(_graph_loss, network, patients))
        trainer.save(folder, "shape", settings, network, **facts)


def beat_loss(
    network: MotionNetwork,
    settings: MotionSettings,
    view: Callable[[Beat, np.random.Generator], View],
    beats: list[Beat],
    rng: np.random.Generator,
) -> Tensor:
    device, losses = network.embed.weight.device, []
    for number in rng.integers(len(beats), size=_HEARTS_A_STEP):
        example = draw_example(beats[number], view(beats[number], rng), settings, rng, device)
        losses.append(motion_loss(network, example, settings.distillation))
    return torch.stack(losses).mean()


def prepared_beats(patients: list[Patient], unet: SliceUNet, progress: Progress) -> list[Beat]:
    beats = []
    with progress.stage("prepare"):
        for patient in patients:
            beats.append(Beat(patient, unet))
            progress.advance(len(beats) / len(patients))
    return beats


def train_motion(data: Path, run: Run, networks: Networks, progress: Progress) -> None:
    """The shape model stays frozen: its U-Net reads the slices that the motion network sees."""
    with result_folder(run.out, "train motion") as folder:
        settings = run.recipe.settings(MotionSettings(), {"motion": MOTION})
        unet, reader = networks.shape.unet, networks.hashes["shape"]
        trainer, patients, facts = begin(data, run, progress, _MOTION_PHANTOMS, reader)
        beats = prepared_beats(patients, unet, progress)
        torch.manual_seed(0)
        network = MotionNetwork(settings).to(run.device)
        loss = partial(beat_loss, network, settings, StackView, beats)
        trainer.fit("motion", MOTION, network, loss)
        trainer.save(folder, "motion", settings, network, **facts, shape_model_sha256=reader)
