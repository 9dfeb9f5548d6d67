"""Registering the first phase of a scan to each of the others."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.registration.clouds.prepare import ScanInput, prepare, prepare_pair
from organmotion.registration.register import SolverSettings, register
from organmotion.threads import one_blas_thread
from organmotion.verdict import Verdict, numbered

Named = tuple[str, Image]
_SLAB_SLICES, _SLAB_MM, _FLAT_NODES_MM = 8, 6.0, 4.0
_FINEST_MM, _MOST_VOXELS = 2.0, 8_000_000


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


def _source(phase: Named, offset_hu: int = 0) -> ScanInput:
    volume = as_volume(phase[1])
    if volume.array.size > _MOST_VOXELS:
        volume = volume.binned_for(np.full(3, _FINEST_MM))
    return ScanInput(volume, name=phase[0], offset_hu=offset_hu)


def _registered(
    phases: Sequence[Named], device: str
) -> Generator[tuple[Transform, Verdict], None, None]:
    """From the first phase to each of the others. A CPU takes two at a time."""
    fixed, second = prepare_pair(_source(phases[0]), _source(phases[1]))

    def registered(phase: Named) -> tuple[Transform, Verdict]:
        moving = second
        if phase is not phases[1]:
            moving = prepare(_source(phase, second.source.offset_hu), fixed.cloud)
        result = register(fixed, moving, SolverSettings(device=device))
        return result.transform, result.verdict

    with ThreadPoolExecutor(2 if device == "cpu" else 1) as pool:
        yield from pool.map(registered, phases[1:])


def register_phases(
    phases: Sequence[Named], device: str, advance: Callable[[float], None]
) -> tuple[Array, Grid, Verdict]:
    """(phases, z, y, x, 3) displacements from the first phase, their grid, and the verdict."""
    transforms, failures, first = [], {}, phases[0][1]
    with one_blas_thread(), closing(_registered(phases, device)) as results:
        for number, (transform, own) in enumerate(results, 1):
            transforms.append(transform)
            if not own.passed:
                failures[number] = own.reasons[0]
            advance(number / (len(phases) - 1))
    if min(first.grid.size) == 1:
        fields, grid = _flat_fields(transforms, first.as_stack().grid)
    else:
        fields, grid = _on_one_grid(transforms, first.grid)
    verdict = Verdict()
    if failures:
        which, why = numbered("phase", failures), next(iter(failures.values()))
        verdict = Verdict((f"{which} could not be registered to phase 0 ({why})",))
    return np.concatenate([np.zeros_like(fields[:1]), fields], dtype=np.float32), grid, verdict
