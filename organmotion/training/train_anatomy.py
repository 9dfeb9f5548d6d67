"""`organmotion train anatomy`: from fine label maps of whole hearts, which it slices."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from organmotion.errors import InputError, blaming
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.heart.networks.anatomy_network import AnatomyNetwork, AnatomySettings
from organmotion.io.images import read_labels
from organmotion.progress import Progress
from organmotion.training.anatomy.anatomy_loss import anatomy_loss
from organmotion.training.anatomy.slicing import draw_anatomy
from organmotion.training.anatomy.true_hearts import TrueHeart
from organmotion.training.engine.loop import Task
from organmotion.training.engine.trainer import Run, training

_COARSEST_MM = 2.5
_LEAST_ML = 20.0


def _true_heart(path: Path) -> TrueHeart:
    labels = read_labels(path)
    with blaming(path):
        if (spacing := labels.grid.spacing.max()) > _COARSEST_MM:
            raise InputError(
                f"has {spacing:g} mm voxels; a true shape needs {_COARSEST_MM} or less."
            )
        if min(map(labels.label_ml, STRUCTURES.values())) < _LEAST_ML:
            raise InputError("should hold the RV cavity as 1, the myocardium as 2 and the LV as 3.")
        return TrueHeart.of(labels)


def train_anatomy(maps: Sequence[Path], run: Run, progress: Progress) -> None:
    with training(run, "train anatomy", progress, maps) as trainer:
        trainer.choose("anatomy")
        settings = trainer.settings(AnatomySettings)
        network = trainer.begin(AnatomyNetwork, settings)
        with progress.stage("read"):
            hearts = [_true_heart(path) for path in maps]
        trainer.depends_on(heart.fields for heart in hearts)
        draw, loss = partial(draw_anatomy, hearts), partial(anatomy_loss, network)
        trainer.fit("anatomy", Task(network, draw, loss, mixed=True))
        trainer.save(settings, network, hearts=len(hearts))
