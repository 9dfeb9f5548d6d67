"""`organmotion train live`: the shape and motion models, taught every plane and real-time MRI."""

from functools import partial
from pathlib import Path

from torch import Tensor

from organmotion.geometry.grid import Array
from organmotion.heart.networks.guided_unet import GuidedReader
from organmotion.heart.networks.live_network import LiveNetwork, LiveSettings
from organmotion.heart.networks.loader import Networks
from organmotion.progress import Progress
from organmotion.training import train_heart
from organmotion.training.data.dataset import Dataset
from organmotion.training.engine.loop import Task
from organmotion.training.engine.tensorboard import overlays
from organmotion.training.engine.trainer import Run, start_like, training
from organmotion.training.motion.guided_slices import GuidedBatches, guided_loss
from organmotion.training.motion.observations import FeedView


def _picture(reader: GuidedReader, batch: list[Tensor]) -> Array:
    pixels, guides, truth, _ = batch
    return overlays(pixels, reader(pixels, guides)[0], truth)


def train_live(data: Path, run: Run, networks: Networks, progress: Progress) -> None:
    with training(run, "train live", progress) as trainer:
        trainer.choose("live")
        settings, unet, motion = (
            trainer.settings(LiveSettings),
            networks.shape.unet,
            networks.motion,
        )
        network = trainer.begin(LiveNetwork, settings)
        # Other widths would leave whole channels at zero, where they could never learn.
        if trainer.start is None and tuple(settings.reader_channels) == unet.channels:
            start_like(unet, network.reader.unet)
        if (
            trainer.start is None
            and network.motion.context.weight.shape == motion.context.weight.shape
        ):
            start_like(motion, network.motion)
        dataset, reader = Dataset(data, progress, beat=True), network.reader
        patients, facts = train_heart.training_patients(
            dataset, trainer, train_heart.MOTION_PHANTOMS
        )
        trainer.depends_on([], networks.sha256("shape"), networks.sha256("motion"))
        held_out = train_heart.held_out_patients(dataset)
        unseen = GuidedBatches(held_out).draw if held_out else None
        loss, picture = partial(guided_loss, reader), partial(_picture, reader)
        draw = GuidedBatches(patients).draw
        trainer.fit("reader", Task(reader, draw, loss, True, unseen, picture, regular=True))
        trainer.depends_on([], networks.sha256("anatomy"))
        beats, cines = train_heart.prepared_beats(dataset, patients, networks, trainer)
        trainer.fit("motion", train_heart.motion_task(network.motion, settings, FeedView, beats))
        trainer.save(settings, network, **facts, cines=cines)
