"""Exporting a heart in the scene for a simulator."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from MedTetSlicerLib import stored
from organmotion.errors import InputError
from organmotion.io.meshes import points_of
from organmotion.io.results.json_csv import read_json, write_json
from organmotion.io.text.landmarks import TO_LPS
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import Job, Steps, aside
from organmotion.slicer_bridge.scene.record import Record

FORMATS = {"opencarp": "openCARP", "abaqus": "Abaqus", "gmsh": "Gmsh"}


@dataclass(frozen=True)
class ExportInputs:
    """What Export takes.

    `heart` is a result's `heart` node, and `out` a folder. `frames` adds those that it plays.
    """

    heart: Any
    out: str | Path
    format: str = "opencarp"
    size_mm: float = 1.5
    frames: bool = True
    helix_degrees: tuple[float, float] = (60, -60)
    overwrite: bool = False

    def check(self) -> None:
        stored.check(self.heart, stored.HEART)
        if not str(self.out).strip():
            raise InputError(_("Choose a folder for the export."))


def _write_frames(record: Record, sequence: Any, heart: Path, folder: Path) -> Steps[None]:
    """As a result of `heart track` holds them."""
    nodes = map(sequence.GetNthDataNode, range(sequence.GetNumberOfDataNodes()))
    frames = np.stack([points_of(node.GetMesh()) * TO_LPS["RAS"] for node in nodes])
    folder.mkdir()
    facts = record.facts
    write_json(folder / "report.json", {key: facts.get(key, []) for key in ("reasons", "repairs")})
    yield from aside(
        lambda: np.savez(folder / "playback.npz", frames=frames, rest=stored.mesh_in(heart).points)
    )


def export(inputs: ExportInputs, job: Job[dict[str, Any]]) -> Steps[dict[str, Any]]:
    """In the LPS coordinates in which the heart was built. Returns the report, with `out`."""
    record, out = stored.check(inputs.heart, stored.HEART), Path(inputs.out).absolute()
    browser = record.get("browser")
    sequence = browser and browser.GetSequenceNode(record.get("model"))
    heart = yield from stored.unpack(record, job.folder / "heart")
    options = [
        "--format",
        inputs.format,
        "--size",
        inputs.size_mm,
        "--helix",
        *inputs.helix_degrees,
    ]
    options += ["--overwrite"] * inputs.overwrite
    if inputs.frames and sequence is not None:
        yield from _write_frames(record, sequence, heart, job.folder / "frames")
        options += ["--frames", job.folder / "frames"]
    yield from job.command("heart", "export", heart, *options, "--out", out)
    return read_json(out / "report.json") | {"out": str(out)}
