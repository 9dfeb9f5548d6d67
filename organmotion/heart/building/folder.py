"""A heart folder: `heart.vtu`, and in `heart.json`, `crop.nrrd` and `beat.npy` the rest."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.geometry.mesh import TetMesh
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.slice_shifts import Shift
from organmotion.io.images import read_image, write_image
from organmotion.io.meshes import read_tet_mesh, to_vtk, write_mesh
from organmotion.io.painted import read_paint, write_paint
from organmotion.io.results.json_csv import read_versioned, write_json
from organmotion.meshing.label_map import Organ
from organmotion.verdict import Verdict

# Version 2 adds `other_structures`. A heart without them is still written as version 1.
FORMAT_VERSION = 2
NOT_A_HEART = "cannot be tracked. That needs labels of the RV, the myocardium and the LV."


def write_heart(folder: Path, organ: Organ) -> None:
    write_mesh(folder / "heart.vtu", to_vtk(organ.mesh))
    record = {"format_version": 1, "image_grid": organ.grid.as_dict(), "kind": "organ"}
    if isinstance(organ, Heart):
        write_image(folder / "crop.nrrd", organ.crop.array, organ.crop.grid)
        has_beat = organ.beat is not None
        record |= {"kind": "heart", "shape_model_sha256": organ.reader, "has_beat": has_beat}
        if organ.verdict is not None:
            record["reasons"] = organ.verdict.reasons
        if organ.has_views:
            record["has_views"] = True
        if organ.by_shape:
            record["by_shape"] = True
        if organ.others:
            record |= {"format_version": FORMAT_VERSION, "other_structures": dict(organ.others)}
        if organ.shifts:
            record["slice_shifts_mm"] = {each.slice: each.lps_mm.tolist() for each in organ.shifts}
        if organ.beat is not None:
            np.save(folder / "beat.npy", organ.beat)
    if organ.mesh.paint is not None:
        write_paint(folder, organ.mesh.paint)
    write_json(folder / "heart.json", record)


def _read_beat(path: Path, mesh: TetMesh) -> Array:
    try:
        beat = np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError):
        raise InputError(f"{path}: is missing or damaged.") from None
    if beat.shape[1:] != mesh.points.shape:
        raise InputError(f"{path}: does not belong to heart.vtu.")
    return beat


def read_heart(folder: Path) -> Heart:
    record = read_versioned(folder / "heart.json", "heart folder", FORMAT_VERSION)
    if record.get("kind") == "organ":
        raise InputError(f"{folder}: {NOT_A_HEART}")
    try:
        grid, reader = Grid(**record["image_grid"]), record["shape_model_sha256"]
        verdict = Verdict(tuple(map(str, record["reasons"]))) if "reasons" in record else None
        moved = dict(record.get("slice_shifts_mm", {})).items()
        shifts = tuple(Shift(int(n), np.array(mm, float).reshape(3)) for n, mm in moved)
        others = {name: int(n) for name, n in dict(record.get("other_structures", {})).items()}
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{folder / 'heart.json'}: is damaged.") from None
    mesh = replace(read_tet_mesh(folder / "heart.vtu"), paint=read_paint(folder))
    if mesh.paint is not None and len(mesh.paint) != len(mesh.points):
        raise InputError(f"{folder / 'paint.npy'}: does not belong to heart.vtu.")
    unnamed = set(np.unique(mesh.labels).tolist()) ^ {*STRUCTURES.values(), *others.values()}
    if unnamed or not all(re.fullmatch(r"[a-z0-9_]+", name) for name in others):
        raise InputError(f"{folder / 'heart.json'}: does not name the structures of heart.vtu.")
    beat = _read_beat(folder / "beat.npy", mesh) if record.get("has_beat") else None
    return Heart(
        mesh,
        grid,
        read_image(folder / "crop.nrrd"),
        reader,
        beat,
        verdict,
        shifts,
        bool(record.get("has_views")),
        bool(record.get("by_shape")),
        others,
    )
