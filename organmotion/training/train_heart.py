"""`organmotion train shape` and `train motion`: the stages that make each model folder."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from organmotion.heart.networks.loader import Networks
from organmotion.heart.networks.motion_network import MotionNetwork, MotionSettings
from organmotion.heart.networks.shape_network import ShapeNetwork, ShapeSettings
from organmotion.progress import Progress
from organmotion.training.data.dataset import Dataset
from organmotion.training.data.patients import Patient, generated_patients
from organmotion.training.engine.loop import Task
from organmotion.training.engine.trainer import Run, Trainer, training
from organmotion.training.motion.examples import Example, draw_example
from organmotion.training.motion.motion_loss import motion_loss
from organmotion.training.motion.observations import SliceChoice, StackView
from organmotion.training.motion.prepared_patient import Beat, loans
from organmotion.training.shape.slices import SliceBatches, slice_task
from organmotion.training.train_organ import train_organ

_SHAPE_PHANTOMS, MOTION_PHANTOMS = 3, 5
_MOST_HELD_OUT = 10


def training_patients(
    dataset: Dataset, trainer: Trainer, phantoms: int
) -> tuple[list[Patient], dict[str, int]]:
    """With generated ones, and how many there are of each."""
    with trainer.progress.stage("read"):
        real = list(dataset.patients("train"))
    trainer.depends_on(image.array for each in real for image in each.images + each.labels)
    return real + generated_patients(phantoms), {"patients": len(real), "phantoms": phantoms}


def held_out_patients(dataset: Dataset) -> list[Patient]:
    return list(islice(map(dataset.patient, dataset.names("validation")), _MOST_HELD_OUT))


def train_shape(data: Path, run: Run, progress: Progress) -> None:
    """For hearts, or else for whatever the labels are."""
    with training(run, "train shape", progress) as trainer:
        dataset = Dataset(data, progress)
        if not dataset.of_hearts:
            train_organ(dataset, trainer)
            return
        trainer.choose("shape")
        settings = trainer.settings(ShapeSettings)
        network = trainer.begin(ShapeNetwork, settings)
        patients, facts = training_patients(dataset, trainer, _SHAPE_PHANTOMS)
        held_out = held_out_patients(dataset)
        for stage, part in (("locator", network.locator), ("unet", network.unet)):
            seen, unseen = (SliceBatches(each, stage == "locator") for each in (patients, held_out))
            trainer.fit(stage, slice_task(part, seen.draw, unseen.draw if held_out else None))
        trainer.save(settings, network, **facts)


def _draw(
    beats: list[Beat],
    view: Callable[[Beat, np.random.Generator], SliceChoice],
    settings: MotionSettings,
    rng: np.random.Generator,
) -> Example:
    beat = beats[rng.integers(len(beats))]
    return draw_example(beat, view(beat, rng), settings, rng)


def motion_task(
    network: MotionNetwork,
    settings: MotionSettings,
    view: Callable[[Beat, np.random.Generator], SliceChoice],
    beats: list[Beat],
) -> Task:
    loss = partial(motion_loss, network, distillation=settings.distillation)
    return Task(network, partial(_draw, beats, view, settings), loss, mixed=True)


def prepared_beats(
    dataset: Dataset, patients: list[Patient], networks: Networks, trainer: Trainer
) -> tuple[list[Beat], int]:
    """And how many of them follow a real cine."""
    beats, cines = [], 0
    with trainer.progress.stage("prepare"):
        for patient in patients:
            cine = dataset.cine(patient.name) if patient.name in dataset.splits else None
            trainer.depends_on([cine.array] if cine else [])
            beats.append(Beat(patient, cine, networks))
            cines += cine is not None
            trainer.progress.advance(len(beats) / len(patients))
    with trainer.progress.stage("borrow"):
        borrowed = [beats[borrower].borrowing(beats[lender]) for borrower, lender in loans(beats)]
    # A patient's own beat is drawn about two times in five.
    return beats * max(round(2 * len(borrowed) / (3 * len(beats))), 1) + borrowed, cines


def train_motion(data: Path, run: Run, networks: Networks, progress: Progress) -> None:
    """The shape and anatomy models stay frozen: they read the slices, and build the hearts."""
    with training(run, "train motion", progress) as trainer:
        trainer.choose("motion")
        settings, reader = trainer.settings(MotionSettings), networks.sha256("shape")
        network, dataset = (
            trainer.begin(MotionNetwork, settings),
            Dataset(data, progress, beat=True),
        )
        patients, facts = training_patients(dataset, trainer, MOTION_PHANTOMS)
        trainer.depends_on([], reader, networks.sha256("anatomy"))
        beats, cines = prepared_beats(dataset, patients, networks, trainer)
        trainer.fit("motion", motion_task(network, settings, StackView, beats))
        trainer.save(settings, network, **facts, cines=cines, shape_model_sha256=reader)
