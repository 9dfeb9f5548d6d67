"""`organmotion train live`: the shape and motion models, taught every plane and real-time MRI."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from organmotion.heart.live_network import LiveNetwork, LiveSettings
from organmotion.heart.networks import Networks
from organmotion.heart.reader import GuidedReader
from organmotion.io.outputs import result_folder
from organmotion.progress import Progress
from organmotion.training.guided_slices import GuidedBatches, guided_loss
from organmotion.training.heart_models import beat_loss, begin, prepared_beats
from organmotion.training.loop import Schedule, fast_precision, start_from
from organmotion.training.trainer import Run
from organmotion.training.views import FeedView

READER, MOTION = Schedule(14000, rate=3e-3), Schedule(15000, rate=1.5e-3)
_PHANTOMS = 5


def _reader_loss(network: GuidedReader, batches: GuidedBatches, rng: np.random.Generator) -> Tensor:
    device = network.unet.head.weight.device
    batch = [values.to(device) for values in batches.draw(rng)]
    with fast_precision(device):
        return guided_loss(network, batch)


def train_live(data: Path, run: Run, networks: Networks, progress: Progress) -> None:
    with result_folder(run.out, "train live") as folder:
        settings = run.recipe.settings(LiveSettings(), {"reader": READER, "motion": MOTION})
        unet, motion = networks.shape.unet, networks.motion
        trainer, patients, facts = begin(data, run, progress, _PHANTOMS, str(networks.hashes))
        torch.manual_seed(0)
        network = LiveNetwork(settings).to(run.device)
        # Other widths would leave whole channels at zero, where they could never learn.
        if tuple(settings.reader_channels) == unet.channels:
            start_from(unet, network.reader.unet)
        if network.motion.context.weight.shape == motion.context.weight.shape:
            start_from(motion, network.motion)
        loss = partial(_reader_loss, network.reader, GuidedBatches(patients))
        trainer.fit("reader", READER, network.reader, loss)
        beats = prepared_beats(patients, unet, progress)
        loss = partial(beat_loss, network.motion, settings, FeedView, beats)
        trainer.fit("motion", MOTION, network.motion, loss)
        trainer.save(folder, "live", settings, network, **facts)
