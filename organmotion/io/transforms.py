"""ITK transforms, and their files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.rigid import Rigid
from organmotion.geometry.transform import Transform
from organmotion.io.files import IMAGE_NAME, require_file
from organmotion.io.image.formats import DAMAGED, identify
from organmotion.io.image.itk import grid_of, to_itk
from organmotion.io.image.itk_paths import itk_reading, itk_writing
from organmotion.io.memory import allocating
from organmotion.io.transform_formats import check_field_header, transform_suffix, why_unread

_SAMPLING_MM = 2.5
_NOT_NUMBERS = "holds displacements that are not numbers (NaN or infinity)."
LEAST_COVERED = 0.5


def transform_to_itk(transform: Transform) -> sitk.Transform:
    if (matrix := transform.matrix) is not None:
        return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())
    field = to_itk(transform.displacement.astype(float), transform.grid, vector=True)
    return sitk.DisplacementFieldTransform(field)


def placement(grid: Grid) -> tuple[list[float], list[float], list[float]]:
    return grid.origin.tolist(), grid.spacing.tolist(), grid.direction.ravel().tolist()


def _sampled(transform: sitk.Transform, grid: Grid) -> sitk.Image:
    return sitk.TransformToDisplacementField(
        transform, sitk.sitkVectorFloat32, grid.size, *placement(grid)
    )


def itk_displacement_on(transform: sitk.Transform, grid: Grid) -> Array:
    return sitk.GetArrayFromImage(_sampled(transform, grid))


def displacement_on(transform: Transform, grid: Grid) -> Array:
    """(z, y, x, 3) LPS displacements at every voxel of a grid."""
    return itk_displacement_on(transform_to_itk(transform), grid)


def write_itk(path: Path, transform: sitk.Transform) -> None:
    try:
        with allocating(), itk_writing(path) as name:
            sitk.WriteTransform(transform, name)
    except RuntimeError:
        raise InputError(f"{path.name}: cannot be written. Is the disk full?") from None


def write_transform(path: Path, transform: Transform) -> None:
    write_itk(path, transform_to_itk(transform))


def _read_field(path: Path) -> sitk.Transform:
    """ITK gives the vectors in LPS: it flips those of a NIfTI file whose intent says RAS."""
    file, reader = identify(path), sitk.ImageFileReader()
    if file.nifti_header is not None and not file.nifti_header.is_whole(file.voxels):
        raise InputError(f"{path}: {DAMAGED}")
    reader.SetOutputPixelType(sitk.sitkVectorFloat64)
    try:
        with itk_reading(path, file.ending, file.beside) as name:
            reader.SetFileName(name)
            reader.ReadImageInformation()
            check_field_header(path, reader)
            return sitk.DisplacementFieldTransform(reader.Execute())
    except RuntimeError as error:
        raise file.failure(error) from None


def read_itk(path: Path) -> sitk.Transform:
    require_file(path)
    suffix = transform_suffix(path)
    if suffix is None and IMAGE_NAME.search(path.name):
        return _read_field(path)
    try:
        with allocating(), itk_reading(path, suffix or "") as name:
            return sitk.ReadTransform(name)
    except RuntimeError as error:
        raise InputError(f"{path}: {why_unread(error, suffix)}") from None


def write_rigid(path: Path, rigid: Rigid) -> None:
    write_itk(path, sitk.AffineTransform(rigid.rotation.ravel().tolist(), rigid.shift.tolist()))


def _matrix(linear: sitk.Transform) -> Array:
    origin, *ends = np.array([linear.TransformPoint(p) for p in np.eye(4, 3, -1).tolist()])
    return np.column_stack([*(ends - origin), origin])


def rigid_from_itk(transform: sitk.Transform) -> Rigid:
    rigid = None
    if transform.GetDimension() == 3 and transform.IsLinear():
        rigid = Rigid.of(_matrix(transform))
    if rigid is None:
        raise InputError("is not a rigid transform in 3D: it may only turn and shift.")
    return rigid


def read_rigid(path: Path) -> Rigid:
    transform = read_itk(path)
    with blaming(path):
        return rigid_from_itk(transform)


def read_transform(path: Path, fixed: Grid | None = None) -> Transform:
    transform = read_itk(path)
    with blaming(path):
        return transform_from_itk(transform, fixed)


def spread_over(grid: Grid) -> Array:
    """Some (n, 3) points that fill a grid's field of view evenly."""
    steps = grid.spacing * grid.size / 12
    return Grid.centred(grid.centre, (12, 12, 12), steps, grid.direction).points().reshape(-1, 3)


def _steps(transform: sitk.Transform) -> Iterator[sitk.Transform]:
    """A composite's parts in the order in which they act, or else the transform itself."""
    transform = transform.Downcast()
    if isinstance(transform, sitk.CompositeTransform):
        for number in reversed(range(transform.GetNumberOfTransforms())):
            yield from _steps(transform.GetNthTransform(number))
    else:
        yield transform


def _domain(step: sitk.Transform) -> Grid | None:
    """Beyond the grid of a field or a B-spline, ITK moves nothing."""
    if isinstance(step, sitk.DisplacementFieldTransform):
        return grid_of(step.GetDisplacementField())
    if isinstance(step, sitk.BSplineTransform):
        nodes = grid_of(step.GetCoefficientImages()[0])
        cells = step.GetTransformDomainMeshSize()
        return Grid.centred(nodes.centre, cells, nodes.spacing, nodes.direction)
    return None


def check_covers(domain: Grid, scan: Grid, points: Array, alone: bool = True) -> None:
    """Either the scan lies in a transform's grid, or the grid, of one region, lies in the scan.

    `points` fill the scan. Unless the transform is `alone`, others may have moved them.
    """
    own, whole = (grid.voxel_ml * np.prod(grid.size, dtype=float) for grid in (domain, scan))
    within = alone and scan.holds(spread_over(domain)).mean() >= LEAST_COVERED
    if not within and domain.holds(points).mean() < LEAST_COVERED * min(own / whole, 1):
        away = np.linalg.norm(domain.centre - points.mean(axis=0))
        raise InputError(
            f"its grid misses the fixed scan: their centres are {away:.0f} mm apart. "
            "Does it belong to this scan?"
        )


def _in_3d(transform: sitk.Transform) -> sitk.Transform:
    if transform.GetDimension() != 3:
        raise InputError(f"is a {transform.GetDimension()}D transform; 3D is needed.")
    return transform


def _from_field(field: sitk.Image) -> Transform:
    displacement = sitk.GetArrayViewFromImage(field).astype(np.float32)
    if min(field.GetSize()) < 2:
        raise InputError("is a field of one slice; a 3D transform is needed.")
    if not np.isfinite(displacement).all():
        raise InputError(_NOT_NUMBERS)
    return Transform(displacement, grid_of(field))


def _from_step(step: sitk.Transform) -> Transform:
    """A B-spline is sampled over its own domain, whose faces do not count as inside it."""
    if isinstance(step, sitk.DisplacementFieldTransform):
        return _from_field(step.GetDisplacementField())
    if step.IsLinear():
        if not np.isfinite(matrix := _matrix(step)).all():
            raise InputError(_NOT_NUMBERS)
        return Transform.linear(matrix)
    if (domain := _domain(step)) is None:
        raise InputError(f"holds a {step.GetName()}, which is not read.")
    extent = domain.spacing * domain.size - 0.01
    cells = np.ceil(extent / np.minimum(_SAMPLING_MM, domain.spacing / 4))
    nodes = Grid.centred(domain.centre, cells + 1, extent / cells, domain.direction)
    return _from_field(_sampled(step, nodes))


@allocating()
def steps_from_itk(transform: sitk.Transform) -> list[Transform]:
    """The linear maps and the fields that it is made of, in the order in which they act."""
    return [*map(_from_step, _steps(_in_3d(transform)))] or [Transform.linear(np.eye(4))]


@allocating()
def transform_from_itk(transform: sitk.Transform, fixed: Grid | None) -> Transform:
    """A displacement field or a linear map as it is. Any other is sampled over `fixed`."""
    steps = list(_steps(_in_3d(transform)))
    if fixed is not None:
        points = spread_over(fixed)
        for step in steps:
            if (domain := _domain(step)) is not None:
                check_covers(domain, fixed, points, len(steps) == 1)
            points = np.array([step.TransformPoint(point) for point in points.tolist()])
    if len(steps) == 1 and isinstance(steps[0], sitk.DisplacementFieldTransform):
        return _from_step(steps[0])
    if transform.IsLinear():
        return _from_step(transform)
    if fixed is None:
        kinds = " and ".join(step.GetName() for step in steps)
        raise InputError(f"holds a {kinds}, which needs --reference, the fixed scan.")
    nodes = Grid.around(fixed.corners(), _SAMPLING_MM, 4 * _SAMPLING_MM)
    return _from_field(_sampled(transform, nodes))
