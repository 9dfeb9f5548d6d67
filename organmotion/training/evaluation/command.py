"""`organmotion evaluate`, from labelled data to a folder of scores, for every kind of model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.progress import Progress
from organmotion.training.evaluation.evaluate import Trial, run_evaluate

HEART_TASKS, REGISTRATION_TASKS = ("heart", "live"), ("registration", "organs")
SPLITS = ("test", "validation", "train", "all")


@dataclass(frozen=True)
class EvaluationData:
    """What to score, and on which data. A heart's `task` takes one folder or manifest."""

    task: str
    paths: Sequence[Path]


@dataclass(frozen=True)
class EvaluationSettings:
    """`against` names the baseline's model folders, or `bundled`.

    `method` and `intensities` are for the registration tasks.
    """

    device: str = "cpu"
    models: Sequence[Path] = ()
    against: Sequence[str | Path] = ()
    split: str = "test"
    method: str = "optimise"
    intensities: bool = True
    overwrite: bool = False

    @property
    def baseline_folders(self) -> list[Path]:
        return [Path(name) for name in self.against if name != "bundled"]


def _heart_trial(
    data: EvaluationData, settings: EvaluationSettings, progress: Progress
) -> tuple[Trial[Any], dict[str, Any]]:
    from organmotion.heart.networks.loader import LIVE_MODELS, TRACKING_MODELS, Networks
    from organmotion.training.data.dataset import Dataset
    from organmotion.training.evaluation.heart_scores import patient_trial, score_patient
    from organmotion.training.evaluation.live_scores import score_live

    if len(data.paths) > 1:
        raise InputError(f"{data.paths[1]}: hearts are scored on one folder or manifest.")
    live = data.task == "live"
    chosen = Networks(settings.device, settings.models)
    baseline = Networks(settings.device, settings.baseline_folders) if settings.against else None
    dataset = Dataset(data.paths[0], progress, beat=live)
    score = score_live if live else score_patient
    trial = patient_trial(dataset, settings.split, score, chosen, baseline)
    kinds = LIVE_MODELS if live else TRACKING_MODELS if dataset.of_hearts else ("organ",)
    return trial, {
        "split": settings.split,
        "model_sha256": chosen.hashes(kinds),
        "baseline_sha256": baseline and baseline.hashes(kinds),
    }


def _registration_trial(
    data: EvaluationData, settings: EvaluationSettings, progress: Progress
) -> tuple[Trial[Any], dict[str, Any]]:
    from organmotion.registration.register import SolverSettings
    from organmotion.training.data.pair_sets import PairSet
    from organmotion.training.evaluation.registration_scores import landmark_trial, organ_trial

    common = settings.method, None, settings.intensities, settings.device
    chosen = SolverSettings(*common, settings.models)
    baseline = SolverSettings(*common, settings.baseline_folders) if settings.against else None
    found = PairSet.checked(data.paths, settings.split, progress, landmarks=data.task != "organs")
    if data.task == "organs":
        trial = organ_trial(found.maps, chosen, baseline)
    else:
        trial = landmark_trial(found.pairs, chosen, baseline)
    return trial, {"method": settings.method, "intensities": settings.intensities}


def run_evaluation(
    data: EvaluationData, out: Path, settings: EvaluationSettings, progress: Progress
) -> dict[str, Any]:
    """Score every case, and write the tables and the page. Returns the report."""
    prepare = _heart_trial if data.task in HEART_TASKS else _registration_trial
    trial, used = prepare(data, settings, progress)
    return run_evaluate(trial, out, used, settings.device, progress, data.paths, settings.overwrite)
