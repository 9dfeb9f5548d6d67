"""The settings of a batch."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Orders:
    """A batch's job and settings.

    `weights` are the hashes of all models that the job may use.
    """

    job: str
    out: Path
    device: str = "auto"
    models: tuple[Path, ...] = ()
    weights: tuple[str, ...] = ()
    slices: str = ""
    align_slices: bool = True
    method: str = "optimise"
    cloud: str = "auto"
    landmark_space: str | None = None
    extras: tuple[str, ...] = ()
