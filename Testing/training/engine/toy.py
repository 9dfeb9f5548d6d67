"""A small training run by the product's own trainer: python toy.py OUT [SEED]."""

import sys
from pathlib import Path

import torch

from organmotion.heart.networks.organ_network import OrganNetwork, OrganSettings
from organmotion.progress import Progress
from organmotion.training.engine.trainer import Run, training
from organmotion.training.shape.slices import slice_task


def draw(rng):
    pixels = torch.randn(2, 8, 8) * rng.uniform(0.5, 2)
    return pixels, torch.tensor([True, False]), torch.stack([pixels < 0, pixels >= 0], 1).float()


if __name__ == "__main__":
    out, seed = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    run = Run(out, recipe=out.parent / "recipe.toml", seed=seed, mixed_precision=False)
    with training(run, "toy", Progress(lambda *event: print(*event, flush=True))) as trainer:
        trainer.choose("organ")
        settings = trainer.settings(OrganSettings, labels=[1], pixel_mm=1, slice_mm=1)
        network = trainer.begin(OrganNetwork, settings)
        trainer.fit("unet", slice_task(network, draw, None))
        trainer.save(settings, network, cases=1)
