"""The trained networks that a heart job uses."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import torch

from organmotion.devices import has_bfloat16
from organmotion.errors import InputError
from organmotion.heart.networks.anatomy_network import AnatomyNetwork, AnatomySettings
from organmotion.heart.networks.live_network import LiveNetwork, LiveSettings
from organmotion.heart.networks.motion_network import MotionNetwork, MotionSettings
from organmotion.heart.networks.organ_network import OrganNetwork, OrganSettings
from organmotion.heart.networks.quality_network import QualityNetwork, QualitySettings
from organmotion.heart.networks.shape_network import ShapeNetwork, ShapeSettings
from organmotion.models.folder import HEART_KINDS, Model, read_models

# The kinds of model that tracking uses: on short-axis slices or a signal, and on any other slices.
TRACKING_MODELS = ("shape", "anatomy", "quality", "motion")
LIVE_MODELS = ("shape", "anatomy", "quality", "live")


class Networks:
    """The bundled models, or the user's own in their place. Each loads when first needed.

    The live model reads slices in bfloat16 where the hardware has it, unless `float32` is set.
    """

    def __init__(
        self, device: str = "cpu", folders: Sequence[Path] = (), float32: bool = False
    ) -> None:
        self.device, self._float32 = device, float32
        self._own = read_models(folders, HEART_KINDS)
        self._models: dict[str, Model] = {}

    def _model(self, kind: str) -> Model:
        """Read once, so that a hash is always that of the weights in use."""
        if kind not in self._models:
            self._models[kind] = Model.of_kind(kind, self._own)
        return self._models[kind]

    def sha256(self, kind: str) -> str:
        """The hash of one model's weights."""
        return self._model(kind).sha256

    def hashes(self, kinds: Iterable[str]) -> dict[str, str]:
        """For a report: the hashes of the kinds of model that its job names."""
        return {kind: self.sha256(kind) for kind in kinds}

    @cached_property
    def shape(self) -> ShapeNetwork:
        if self.organ is not None:
            raise InputError("--model: this model knows no heart. It is for `heart shape` alone.")
        return self._model("shape").network(ShapeNetwork, ShapeSettings, self.device)

    @cached_property
    def anatomy(self) -> AnatomyNetwork:
        return self._model("anatomy").network(AnatomyNetwork, AnatomySettings, self.device)

    @cached_property
    def organ(self) -> OrganNetwork | None:
        """A user's model for another label set. None is bundled."""
        if all(model.kind != "organ" for model in self._own):
            return None
        return self._model("organ").network(OrganNetwork, OrganSettings, self.device)

    @cached_property
    def live(self) -> LiveNetwork:
        network = self._model("live").network(LiveNetwork, LiveSettings, self.device)
        quick = has_bfloat16(self.device) and not self._float32
        network.freeze(torch.bfloat16 if quick else torch.float32)
        return network

    @cached_property
    def quality(self) -> QualityNetwork:
        return self._model("quality").network(QualityNetwork, QualitySettings, self.device)

    @cached_property
    def motion(self) -> MotionNetwork:
        return self._model("motion").network(MotionNetwork, MotionSettings, self.device)
