"""What `report.json` says of each heart job, for the commands and the Python API alike."""

from collections.abc import Sequence
from typing import Any

from organmotion.geometry.image import Cine
from organmotion.heart.building.build import Built
from organmotion.heart.measures.function import Motion
from organmotion.heart.networks.loader import LIVE_MODELS, TRACKING_MODELS, Networks
from organmotion.heart.representation.heart import Heart
from organmotion.heart.tracking.cine import Analysis
from organmotion.heart.tracking.tracker import Tracker
from organmotion.io.images import input_notes


def _origin(from_labels: bool) -> str:
    return "segmentation" if from_labels else "image"


def _view_models(report: dict[str, Any]) -> list[str]:
    """The live model reads long-axis views."""
    return ["live"] if report.get("long_axis_views") else []


def shape_settings(built: Built, from_labels: bool, networks: Networks) -> dict[str, Any]:
    """A user's labels need no model to find them, and only a heart has its scan inspected."""
    is_heart = isinstance(built.organ, Heart)
    if "structures" in built.notes:
        return {"built_from": _origin(from_labels), "model_sha256": {}}
    finders = [] if from_labels else ["shape" if is_heart else "organ"]
    kinds = [*finders, "anatomy", "quality", *_view_models(built.notes)] if is_heart else finders
    return {"built_from": _origin(from_labels), "model_sha256": networks.hashes(kinds)}


def cine_settings(analysis: Analysis, from_labels: bool, networks: Networks) -> dict[str, Any]:
    kinds = [*TRACKING_MODELS, *_view_models(analysis.notes)]
    return {"built_from": _origin(from_labels), "model_sha256": networks.hashes(kinds)}


def track_results(
    tracker: Tracker, motion: Motion, observations: Sequence[tuple[str, Cine]]
) -> dict[str, Any]:
    """`tracking_model` is `live` if any observation was steep, and otherwise `motion`."""
    facts = {
        "tracking_model": "live" if tracker.live else "motion",
        "own_beat": tracker.heart.beat is not None,
    }
    return motion.findings() | facts | input_notes(observation=[c for _, c in observations])


def track_settings(
    tracker: Tracker, slices: list[int] | None, with_signal: bool, networks: Networks
) -> dict[str, Any]:
    hashes = networks.hashes(LIVE_MODELS if tracker.live else TRACKING_MODELS)
    return {"slices": slices, "signal": with_signal, "model_sha256": hashes}
