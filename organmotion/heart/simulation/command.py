"""`organmotion heart export`, from a heart folder to a simulation's input."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array
from organmotion.heart.building.folder import read_heart
from organmotion.heart.representation.heart import Heart
from organmotion.heart.simulation.formats import checked_format, write_model
from organmotion.heart.simulation.model import MeshSettings, Model, TrackedFrames, model_of
from organmotion.io.meshes import read_tet_mesh
from organmotion.io.results.json_csv import read_json, write_report
from organmotion.io.results.result_folder import result_folder
from organmotion.progress import Progress
from organmotion.verdict import Verdict


@dataclass(frozen=True)
class ExportFiles:
    """A heart folder, and a result of `heart track` or `heart cine` for that heart."""

    heart: Path
    frames: Path | None = None


@dataclass(frozen=True)
class ExportSettings:
    """With `overwrite`, a result of other inputs is replaced."""

    format: str
    mesh: MeshSettings = field(default_factory=MeshSettings)
    overwrite: bool = False


def _vertices(folder: Path, heart: Heart) -> list[Array]:
    if (path := folder / "playback.npz").is_file():
        try:
            with np.load(path, allow_pickle=False) as arrays:
                frames, ours = (
                    list(arrays["frames"]),
                    np.array_equal(arrays["rest"], heart.mesh.points),
                )
        except (BadZipFile, EOFError, KeyError, ValueError):
            raise InputError(f"{path}: is damaged.") from None
    else:
        frames, ours = [], True
        while ours and (path := folder / "frames" / f"{len(frames):03d}.vtu").is_file():
            mesh = read_tet_mesh(path)
            frames.append(mesh.points)
            ours = np.array_equal(mesh.tets, heart.mesh.tets)
    if not frames:
        raise InputError(f"{folder}: holds no frames. Give a result of heart track or heart cine.")
    if not ours:
        raise InputError(f"{folder}: holds the frames of another heart.")
    return frames


def tracked_frames(vertices: list[Array], report: dict[str, Any]) -> TrackedFrames:
    """With what their tracking's report says against them."""
    reasons, repairs = (tuple(map(str, report.get(key, ()))) for key in ("reasons", "repairs"))
    return TrackedFrames(vertices, Verdict(reasons, repairs))


def write_export(
    folder: Path, model: Model, settings: ExportSettings, progress: Progress
) -> dict[str, Any]:
    with progress.stage("write"):
        write_model(folder, model, checked_format(settings.format))
    used = {"format": checked_format(settings.format), **asdict(settings.mesh)}
    return write_report(folder, model.results, used, "cpu", progress.seconds)


def run_export(
    inputs: ExportFiles, out: Path, settings: ExportSettings, progress: Progress
) -> dict[str, Any]:
    """Mesh a stored heart's wall afresh, and write it for a simulator. Returns the report."""
    checked_format(settings.format)
    files = [inputs.heart / "heart.vtu", inputs.frames and inputs.frames / "measures.csv"]
    with result_folder(out, "heart export", files, overwrite=settings.overwrite) as folder:
        with progress.stage("read"):
            heart, tracked = read_heart(inputs.heart), TrackedFrames()
            if inputs.frames is not None:
                vertices = _vertices(inputs.frames, heart)
                tracked = tracked_frames(vertices, read_json(inputs.frames / "report.json"))
        with blaming(str(inputs.heart)):
            model = model_of(heart, settings.mesh, tracked, progress)
        return write_export(folder, model, settings, progress)
