"""A heart from a label map of any orientation, with the map's detail and all its structures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, NAMES, STRUCTURES
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import TetMesh
from organmotion.heart.building.chambers import Chambers
from organmotion.heart.representation.crop import CROP_PIXEL_MM, CROP_PIXELS, REACH_MM
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.label_picture import label_picture
from organmotion.io.image.labels import as_labels
from organmotion.meshing.label_map import mesh_to_volumes
from organmotion.verdict import Verdict

_SLICE_MM = 6.0
# Cells are this wide, unless that gives too few or too many.
_CELL_MM, _CUBES = 2.6, (15_000, 70_000)
_LEAST_LINING = 0.9
_LARGEST_VOLUME_MISS = 0.02
_TAKEN_AT_THEIR_WORD = "the labels were checked by their shapes, and not against a scan"


def _numbering(labels: Image, chambers: Chambers) -> Array:
    """A table from the map's values to ours: the ventricles, and then the rest in their order."""
    values, ventricles = labels.label_values(), [chambers.values[name] for name in STRUCTURES]
    table = np.zeros(values.max() + 1, np.min_scalar_type(len(values)))
    table[ventricles] = [*STRUCTURES.values()]
    others = np.setdiff1d(values, ventricles)
    table[others] = LV + 1 + np.arange(len(others))
    return table


def _ventricles_first(mesh: TetMesh) -> TetMesh:
    outer = np.ones(len(mesh.points), bool)
    outer[mesh.tets[mesh.labels <= LV]] = False
    order = np.argsort(outer, kind="stable")
    return TetMesh(mesh.points[order], np.argsort(order).astype(np.int32)[mesh.tets], mesh.labels)


def _crop_grid(mesh: TetMesh, axes: Array) -> Grid:
    local = mesh.points[mesh.tets[mesh.labels <= LV, 0]] @ axes
    centre = axes @ (local.min(axis=0) + local.max(axis=0)) / 2
    size = (*CROP_PIXELS, 2 * int(REACH_MM / _SLICE_MM) + 1)
    return Grid.centred(centre, size, (CROP_PIXEL_MM, CROP_PIXEL_MM, _SLICE_MM), axes)


def _verdict(mesh: TetMesh, labels: Image, structures: Mapping[str, int], lining: float) -> Verdict:
    surfaces = mesh.surfaces()
    open_wall = (
        f"the wall lines only {lining:.0%} of the LV below its base: "
        "the map is cut off, or its structures are misnamed"
    )
    verdict = Verdict.of([(lining < _LEAST_LINING, open_wall)])
    for name, label in structures.items():
        miss = surfaces.volume_ml(mesh.points, label) / labels.label_ml(label) - 1
        if abs(miss) > _LARGEST_VOLUME_MISS:
            words = (f"the volume of {name} is {miss:+.0%} off the map's, since it is so thin",)
            verdict += Verdict(words) if label <= LV else Verdict(warnings=words)
    return verdict + Verdict(warnings=(_TAKEN_AT_THEIR_WORD,))


def whole_heart(
    image: Image, given: Image, chambers: Chambers, names: Mapping[int, str]
) -> tuple[Heart, dict[str, Any]]:
    """The heart, and what its report says of the labels. `names` are the user's, by their value."""
    table = _numbering(given, chambers)
    labels = Image(table[given.array], given.grid)
    volume = 1000 * labels.grid.voxel_ml * np.count_nonzero(labels.array)
    cube = np.clip(_CELL_MM**3, volume / _CUBES[1], volume / _CUBES[0])
    mesh = _ventricles_first(mesh_to_volumes(labels, float(np.cbrt(cube))))
    meshed = np.unique(mesh.labels).tolist()
    for label in NAMES.keys() - meshed:
        raise InputError(f"its {NAMES[label]} is too thin to mesh.")

    value_of = {int(table[value]): int(value) for value in np.flatnonzero(table)}
    known = {value: name for name, value in chambers.values.items()}
    others = {known.get(value_of[n], f"label{n}"): n for n in meshed if n > LV}
    grid, structures = _crop_grid(mesh, chambers.axes), STRUCTURES | others
    verdict = _verdict(mesh, labels, structures, chambers.left.lining)
    blank = Image(np.zeros(grid.shape, np.float32), grid)
    heart = Heart(mesh, image.grid, blank, None, verdict=verdict, by_shape=True, others=others)
    if image is given or as_labels(image) is not None:
        crop = Image(label_picture(heart), grid)
    else:
        crop = image.binned_for(np.full(3, CROP_PIXEL_MM)).resampled(grid)
    values = {name: value_of[label] for name, label in structures.items()}
    notes = {
        "structures": structures,
        "segmentation_labels": values,
        "segment_names": {name: names[value] for name, value in values.items() if value in names},
        "left_out": [value for label, value in value_of.items() if label not in meshed],
        "long_axis_lps": chambers.left.axis.tolist(),
    }
    return replace(heart, crop=crop), notes
