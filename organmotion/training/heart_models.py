"""`organmotion train shape` and `train motion`: the stages that make each model folder."""

import hashlib
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from organmotion.heart.motion_network import MotionNetwork, MotionSettings
from organmotion.heart.networks import Networks
from organmotion.heart.shape_network import ShapeNetwork, ShapeSettings
from organmotion.heart.unet import SliceUNet
from organmotion.io.outputs import result_folder
from organmotion.models.folder import write_model
from organmotion.progress import Progress
from organmotion.training.acdc import Patient, generated_patients, patient_folders, read_patient
from organmotion.training.beats import Beat
from organmotion.training.card import write_card
from organmotion.training.loop import Loss, Schedule, fit
from organmotion.training.motion_loss import motion_loss
from organmotion.training.shape_loss import grid_loss
from organmotion.training.slices import SliceBatches, segmentation_loss

SCHEDULES = {
    "locator": Schedule(4000),
    "unet": Schedule(15000),
    "graph": Schedule(800, rate=3e-3),
    "motion": Schedule(14000, rate=3e-3),
}
_PHANTOMS = 3
_HEARTS_A_STEP = 2


@dataclass(frozen=True)
class Run:
    """`effort` multiplies every stage's steps."""

    data: Path
    out: Path
    effort: float = 1.0
    device: str = "cpu"


class _Trainer:
    """Fits stage after stage. A checkpoint is resumed only by a run with the same inputs."""

    def __init__(self, run: Run, progress: Progress, depends_on: str = "") -> None:
        self.run, self.progress = run, progress
        with progress.stage("read"):
            real = [read_patient(folder) for folder in patient_folders(run.data, "train")]
            self.patients = real + generated_patients(_PHANTOMS)
        digest = hashlib.sha256(f"{run.effort} {depends_on}".encode())
        for image in (image for patient in real for image in patient.images + patient.labels):
            digest.update(image.array.tobytes())
        self.checkpoints = run.out / "checkpoints" / digest.hexdigest()[:12]
        self.record: dict[str, Any] = {"patients": len(real), "phantoms": _PHANTOMS, "stages": {}}

    def fit(self, stage: str, network: nn.Module, loss: Loss) -> None:
        steps = max(round(self.run.effort * SCHEDULES[stage].steps), 1)
        schedule, checkpoint = (
            replace(SCHEDULES[stage], steps=steps),
            self.checkpoints / f"{stage}.pt",
        )
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        with self.progress.stage(stage):
            seconds = fit(network, loss, schedule, checkpoint, self.progress.advance)
        self.record["stages"][stage] = {**asdict(schedule), "seconds": round(seconds)}

    def save(self, folder: Path, kind: str, settings: Any, network: nn.Module) -> dict[str, Any]:
        training = {**self.record, "device": self.run.device}
        record = {"kind": kind, "settings": asdict(settings), "training": training}
        write_model(folder, record, network)
        write_card(folder / "README.md", record)
        return record


def _slice_loss(network: SliceUNet, batches: SliceBatches, rng: np.random.Generator) -> Tensor:
    device = network.head.weight.device
    slices, linked, truth = (values.to(device) for values in batches.draw(rng))
    if device.type == "cuda":
        fast = torch.cuda.is_bf16_supported()
    else:
        fast = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    with torch.autocast(device.type, torch.bfloat16, enabled=fast):
        scores, _ = network(slices, linked)
    return segmentation_loss(scores, truth)


def _graph_loss(network: ShapeNetwork, patients: list[Patient], rng: np.random.Generator) -> Tensor:
    return grid_loss(network, patients[rng.integers(len(patients))], rng)


def train_shape(run: Run, progress: Progress) -> dict[str, Any]:
    with result_folder(run.out, "train shape") as folder:
        trainer, settings = _Trainer(run, progress), ShapeSettings()
        torch.manual_seed(0)
        network = ShapeNetwork(settings).to(run.device)
        for stage, part in (("locator", network.locator), ("unet", network.unet)):
            batches = SliceBatches(trainer.patients, overview=stage == "locator")
            trainer.fit(stage, part, partial(_slice_loss, part, batches))
        trainer.fit("graph", network.graph, partial(_graph_loss, network, trainer.patients))
        return trainer.save(folder, "shape", settings, network)


def _beat_loss(network: MotionNetwork, beats: list[Beat], rng: np.random.Generator) -> Tensor:
    device = network.embed.weight.device
    examples = [beats[n].draw(rng, device) for n in rng.integers(len(beats), size=_HEARTS_A_STEP)]
    return torch.stack([motion_loss(e, network(e.rig, e.planes)) for e in examples]).mean()


def train_motion(run: Run, networks: Networks, progress: Progress) -> dict[str, Any]:
    """The shape model stays frozen: its U-Net reads the slices that the motion network sees."""
    with result_folder(run.out, "train motion") as folder:
        unet = networks.shape.unet
        trainer, settings = _Trainer(run, progress, networks.hashes["shape"]), MotionSettings()
        beats = []
        with progress.stage("prepare"):
            for patient in trainer.patients:
                beats.append(Beat(patient, unet))
                progress.advance(len(beats) / len(trainer.patients))
        torch.manual_seed(0)
        network = MotionNetwork(settings).to(run.device)
        trainer.fit("motion", network, partial(_beat_loss, network, beats))
        trainer.record["shape_model_sha256"] = networks.hashes["shape"]
        return trainer.save(folder, "motion", settings, network)
