"""A model folder: `model.json`, `weights.safetensors` and a card. Loading one runs no code."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from organmotion.errors import InputError
from organmotion.io.results.json_csv import read_versioned, write_json

if TYPE_CHECKING:
    from torch import nn

FORMAT_VERSION = 1
N = TypeVar("N", bound="nn.Module")
HEART_KINDS = ("shape", "anatomy", "motion", "live", "quality", "organ")
REGISTRATION_KINDS = ("lung-multistep", "lung-two-step", "abdomen-multistep", "abdomen-two-step")
BUNDLED = Path(__file__).parent


@dataclass(frozen=True)
class Model:
    folder: Path
    kind: str
    settings: dict[str, Any]
    weights: bytes

    @classmethod
    def read(cls, folder: Path) -> Model:
        record = read_versioned(folder / "model.json", "model folder", FORMAT_VERSION)
        weights = folder / "weights.safetensors"
        if not weights.is_file() or not {"kind", "settings"} <= record.keys():
            raise InputError(f"{folder}: this model folder is incomplete.")
        model = cls(folder, record["kind"], record["settings"], weights.read_bytes())
        return _without_its_graph(model) if model.kind == "shape" else model

    @classmethod
    def of_kind(cls, kind: str, chosen: Sequence[Model] = ()) -> Model:
        """The user's model of this kind, if one is among `chosen`, or else the bundled one."""
        own = [model for model in chosen if model.kind == kind]
        if len(own) > 1:
            raise InputError(f"{own[1].folder}: is a second {kind} model; give only one.")
        return own[0] if own else cls.read(BUNDLED / kind)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.weights).hexdigest()

    def network(self, make: Callable[[Any], N], settings: type, device: str) -> N:
        """`make` builds it from an instance of the dataclass `settings`."""
        try:
            network = make(settings(**self.settings))
        except (IndexError, RuntimeError, TypeError, ValueError):
            raise InputError(f"{self.folder / 'model.json'}: its settings are damaged.") from None
        self.load_into(network, device)
        return network

    def load_into(self, network: nn.Module, device: str) -> None:
        from safetensors import SafetensorError
        from safetensors.torch import load

        try:
            network.load_state_dict(load(self.weights))
        except (SafetensorError, RuntimeError):
            raise InputError(f"{self.folder}: the weights are damaged or do not fit.") from None
        network.to(device).eval()


def _without_its_graph(model: Model) -> Model:
    """Before release 0.4, a shape model held a graph network. The anatomy model has its job."""
    from safetensors import SafetensorError
    from safetensors.numpy import load, save

    with suppress(SafetensorError, TypeError):
        if "graph_channels" in model.settings:
            weights = {k: v for k, v in load(model.weights).items() if not k.startswith("graph.")}
            settings = {k: v for k, v in model.settings.items() if k != "graph_channels"}
            return replace(model, settings=settings, weights=save(weights))
    return model


def read_models(folders: Sequence[Path], kinds: Sequence[str]) -> list[Model]:
    """The user's models. One that the job cannot use is refused, not passed over."""
    models = [Model.read(folder) for folder in folders]
    for model in models:
        if model.kind not in kinds:
            wanted = " or ".join(kinds)
            raise InputError(f"{model.folder}: is a {model.kind} model; this job uses {wanted}.")
    return models


def write_model(folder: Path, record: dict[str, Any], network: nn.Module) -> None:
    """`record` holds at least `kind` and `settings`. Weights are stored in half precision."""
    from safetensors.torch import save

    weights = {
        name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    (folder / "weights.safetensors").write_bytes(save(weights))
    write_json(folder / "model.json", {"format_version": FORMAT_VERSION, **record})
