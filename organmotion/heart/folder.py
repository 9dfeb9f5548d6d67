"""A heart folder: `heart.vtu`, and in `heart.json` and `crop.nrrd` the rest that tracking needs."""

from collections.abc import Mapping
from pathlib import Path

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.heart.shape import Heart
from organmotion.io.images import read_image, write_image
from organmotion.io.meshes import read_tet_mesh, to_vtk, write_mesh
from organmotion.io.records import read_versioned, write_json

FORMAT_VERSION = 1


def write_heart(folder: Path, heart: Heart, model_hashes: Mapping[str, str]) -> None:
    write_mesh(folder / "heart.vtu", to_vtk(heart.mesh))
    write_image(folder / "crop.nrrd", heart.crop.array, heart.crop.grid)
    record = {
        "format_version": FORMAT_VERSION,
        "image_grid": heart.grid.as_dict(),
        "shape_model_sha256": model_hashes.get("shape"),
    }
    write_json(folder / "heart.json", record)


def read_heart(folder: Path) -> Heart:
    record = read_versioned(folder / "heart.json", "heart folder", FORMAT_VERSION)
    try:
        grid = Grid(**record["image_grid"])
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{folder / 'heart.json'}: is damaged.") from None
    return Heart(read_tet_mesh(folder / "heart.vtu"), read_image(folder / "crop.nrrd"), grid)
