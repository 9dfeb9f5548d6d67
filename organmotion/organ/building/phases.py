"""Registering the first phase of a scan to each of the others."""

from collections.abc import Callable, Sequence

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.prepare import ScanInput, prepare, prepare_pair
from organmotion.registration.register import SolverSettings, register
from organmotion.verdict import Verdict, numbered

Named = tuple[str, Image]
_SLAB_SLICES, _SLAB_MM, _FLAT_NODES_MM = 8, 6.0, 4.0
_FINEST_MM = 2.0


def as_volume(image: Image) -> Image:
    """A single slice is repeated into a slab. Any other image is left as it is."""
    if min(image.grid.size) > 1:
        return image
    image = image.as_stack()
    grid = image.grid
    size, spacing = (*grid.size[:2], _SLAB_SLICES), (*grid.spacing[:2], _SLAB_MM)
    slab = Grid.centred(grid.centre, size, spacing, grid.direction)
    return Image(np.repeat(image.array, _SLAB_SLICES, axis=0), slab)


def _flat_fields(transforms: Sequence[Transform], plane: Grid) -> tuple[Array, Grid]:
    """The motion within the plane, the same on it and to either side."""
    size = np.ceil(plane.spacing[:2] * plane.size[:2] / _FLAT_NODES_MM) + 1
    grid = Grid.centred(plane.centre, (*size, 3), _FLAT_NODES_MM, plane.direction)
    nodes = grid.slice(1).points()
    fields = np.stack([transform(nodes) - nodes for transform in transforms])
    fields -= (fields @ plane.normal)[..., None] * plane.normal
    return np.repeat(fields, 3, axis=1), grid


def _on_one_grid(transforms: Sequence[Transform], scan: Grid) -> tuple[Array, Grid]:
    grid = Grid.around(scan.corners(), min(each.grid.spacing.min() for each in transforms), 0)
    if transforms[0].grid.holds(scan.corners()).all():
        grid = transforms[0].grid
    nodes = grid.points()
    fields = [
        each.displacement if each.grid.same_as(grid) else each(nodes) - nodes for each in transforms
    ]
    return np.stack(fields), grid


def register_phases(
    phases: Sequence[Named], device: str, advance: Callable[[float], None]
) -> tuple[Array, Grid, Verdict]:
    """(phases, z, y, x, 3) displacements from the first phase, their grid, and the verdict.

    Each registration starts from the one before, so that the series is smooth.
    """

    def source(number: int, offset_hu: int = 0) -> ScanInput:
        name, image = phases[number]
        volume = as_volume(image)
        if volume.array.size > 8_000_000:
            volume = volume.binned_for(np.full(3, _FINEST_MM))
        return ScanInput(volume, name=name, offset_hu=offset_hu)

    fixed, moving = prepare_pair(source(0), source(1))
    transforms: list[Transform] = []
    failures: dict[int, str] = {}
    for number in range(1, len(phases)):
        if number > 1:
            moving = prepare(source(number, moving.source.offset_hu), fixed.cloud)
        initial = transforms[-1] if transforms and number - 1 not in failures else None
        result = register(fixed, moving, SolverSettings(initial=initial, device=device))
        transforms.append(result.transform)
        if not result.verdict.passed:
            failures[number] = result.verdict.reasons[0]
        advance(number / (len(phases) - 1))
    first = phases[0][1]
    if min(first.grid.size) == 1:
        fields, grid = _flat_fields(transforms, first.as_stack().grid)
    else:
        fields, grid = _on_one_grid(transforms, first.grid)
    verdict = Verdict()
    if failures:
        which, why = numbered("phase", failures), next(iter(failures.values()))
        verdict = Verdict((f"{which} could not be registered to phase 0 ({why})",))
    return np.concatenate([np.zeros_like(fields[:1]), fields], dtype=np.float32), grid, verdict
