"""ITK transform files, and resampling through them."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.geometry.transform import Transform
from organmotion.io.files import require_file, silenced
from organmotion.io.itk import from_itk, grid_of, to_itk

_SAMPLING_MM, _EVERYWHERE_MM = 2.5, 8000.0


def transform_to_itk(transform: Transform) -> sitk.Transform:
    field = to_itk(transform.displacement.astype(float), transform.grid, vector=True)
    return sitk.DisplacementFieldTransform(field)


def _placement(grid: Grid) -> tuple[list[float], list[float], list[float]]:
    return grid.origin.tolist(), grid.spacing.tolist(), grid.direction.ravel().tolist()


def _sampled(transform: sitk.Transform, grid: Grid) -> sitk.Image:
    return sitk.TransformToDisplacementField(
        transform, sitk.sitkVectorFloat32, grid.size, *_placement(grid)
    )


def displacement_on(transform: Transform, grid: Grid) -> Array:
    """(z, y, x, 3) LPS displacements at every voxel of a grid."""
    return sitk.GetArrayFromImage(_sampled(transform_to_itk(transform), grid))


def _write(path: Path, transform: sitk.Transform) -> None:
    try:
        with silenced():
            sitk.WriteTransform(transform, str(path))
    except RuntimeError:
        raise InputError(f"{path.name}: cannot be written. Is the disk full?") from None


def write_transform(path: Path, transform: Transform) -> None:
    _write(path, transform_to_itk(transform))


def _read(path: Path) -> sitk.Transform:
    require_file(path)
    try:
        with TemporaryDirectory() as scratch, silenced():
            plain = Path(scratch, f"transform{path.suffix.lower()}")
            return sitk.ReadTransform(
                str(path if path.suffix.islower() else shutil.copy(path, plain))
            )
    except RuntimeError:
        raise InputError(f"{path}: is truncated, damaged or not an ITK transform.") from None


def write_rigid(path: Path, rigid: Rigid) -> None:
    _write(path, sitk.AffineTransform(rigid.rotation.ravel().tolist(), rigid.shift.tolist()))


def read_rigid(path: Path) -> Rigid:
    transform, rigid = _read(path), None
    if transform.GetDimension() == 3 and transform.IsLinear():
        origin, *ends = np.array([transform.TransformPoint(p) for p in np.eye(4, 3, -1).tolist()])
        rigid = Rigid.of(np.column_stack([*(ends - origin), origin]))
    if rigid is None:
        raise InputError(f"{path}: is not a rigid transform in 3D: it may only turn and shift.")
    return rigid


def read_transform(path: Path, fixed: Grid | None = None) -> Transform:
    transform = _read(path)
    with blaming(path):
        return transform_from_itk(transform, fixed)


def transform_from_itk(transform: sitk.Transform, fixed: Grid | None) -> Transform:
    """A displacement field or a linear map as it is. Any other is sampled over `fixed`."""
    if transform.GetDimension() != 3:
        raise InputError(f"is a {transform.GetDimension()}D transform; 3D is needed.")
    if isinstance(transform, sitk.DisplacementFieldTransform):
        field = transform.GetDisplacementField()
    elif transform.IsLinear():
        # Linear interpolation is exact for a linear map, so one huge cell holds it everywhere.
        field = _sampled(transform, Grid.centred((0, 0, 0), (2, 2, 2), _EVERYWHERE_MM))
    elif fixed is None:
        raise InputError("is neither linear nor a displacement field, so --reference is needed.")
    else:
        field = _sampled(transform, Grid.around(fixed.corners(), _SAMPLING_MM, 4 * _SAMPLING_MM))
    return Transform(sitk.GetArrayFromImage(field).astype(np.float32), grid_of(field))


def warp_image(moving: Image, transform: Transform, fixed: Grid, nearest: bool) -> Image:
    """`moving` on the fixed grid. Beyond its edges, labels are 0 and images at their least."""
    source = to_itk(moving.array, moving.grid)
    interpolator = sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear
    outside = 0.0 if nearest and moving.array.min() >= 0 else float(moving.array.min())
    warped = sitk.Resample(
        source, fixed.size, transform_to_itk(transform), interpolator, *_placement(fixed), outside
    )
    return from_itk(warped)
