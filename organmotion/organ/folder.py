"""The core of an organ folder: `organ.json`, `reference.nrrd`, `modes.npy` and a mesh."""

from pathlib import Path

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.io.images import read_image, write_image
from organmotion.io.meshes import read_tet_mesh, to_vtk, write_mesh
from organmotion.io.results.json_csv import read_versioned, write_json
from organmotion.organ.model import NO_MESH, BreathingOrgan
from organmotion.organ.modes import MOST_MODES, Modes
from organmotion.verdict import Verdict

FORMAT_VERSION = 1


def write_organ(folder: Path, organ: BreathingOrgan) -> None:
    modes, has_mesh = organ.modes, bool(len(organ.mesh.tets))
    if has_mesh:
        write_mesh(folder / "organ.vtu", to_vtk(organ.mesh))
    write_image(folder / "reference.nrrd", organ.scan.array, organ.scan.grid)
    np.save(folder / "modes.npy", modes.fields)
    record = {
        "format_version": FORMAT_VERSION,
        "image_grid": organ.grid.as_dict(),
        "mode_grid": modes.grid.as_dict(),
        "phase_weights": modes.weights.tolist(),
        "has_mesh": has_mesh,
        "reasons": organ.verdict.reasons,
    }
    write_json(folder / "organ.json", record)


def _read_modes(path: Path, grid: Grid, weights: np.ndarray) -> Modes:
    try:
        fields = np.load(path, allow_pickle=False).astype(np.float32)
    except (OSError, ValueError, EOFError):
        raise InputError(f"{path}: is missing or damaged.") from None
    if fields.shape != (1 + weights.shape[1], *grid.shape, 3) or not np.isfinite(fields).all():
        raise InputError(f"{path}: does not belong to organ.json.")
    return Modes(fields, grid, weights)


def read_organ(folder: Path) -> BreathingOrgan:
    record = read_versioned(folder / "organ.json", "organ folder", FORMAT_VERSION)
    try:
        grid, mode_grid = Grid(**record["image_grid"]), Grid(**record["mode_grid"])
        weights, has_mesh = np.array(record["phase_weights"], float), record["has_mesh"]
        verdict = Verdict(tuple(map(str, record["reasons"])))
        _, count = weights.shape
        if not (0 < count <= MOST_MODES and np.ptp(weights[:, 0]) > 0 and min(mode_grid.size) > 1):
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{folder / 'organ.json'}: is damaged.") from None
    modes = _read_modes(folder / "modes.npy", mode_grid, weights)
    mesh = read_tet_mesh(folder / "organ.vtu") if has_mesh else NO_MESH
    scan = read_image(folder / "reference.nrrd")
    if min(scan.grid.size) < 2:
        raise InputError(f"{folder / 'reference.nrrd'}: does not belong to organ.json.")
    return BreathingOrgan(mesh, grid, scan, modes, verdict)
