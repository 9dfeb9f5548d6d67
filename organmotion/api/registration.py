"""Registration for Python programs, on SimpleITK objects."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from organmotion.api.images import ImageLike, as_image, is_image
from organmotion.devices import resolve_device
from organmotion.errors import AlignmentFailedError, InputError, blaming
from organmotion.io import transforms
from organmotion.io.image.itk import to_itk
from organmotion.io.image.labels import as_labels
from organmotion.io.memory import allocating
from organmotion.io.segments import numbered_masks, read_segments
from organmotion.io.warping import Warping
from organmotion.registration import metrics, outputs
from organmotion.registration import register as engine
from organmotion.registration.clouds.prepare import Scan, ScanInput, pair_notes, prepare_pair
from organmotion.registration.contours import Masks, contour_scores
from organmotion.registration.guidance import both_or_none, steering_of


def _source(data: ImageLike | ArrayLike, mask: ImageLike | None, name: str) -> ScanInput:
    inside = None if mask is None else as_image(mask, f"{name}_mask")
    if inside is not None and not (inside.array > 0).any():
        raise InputError(f"{name}_mask: is empty.")
    if is_image(data):
        return ScanInput(as_image(cast(ImageLike, data), name), inside, name)
    points = np.asarray(data, float)
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"{name}: must be a SimpleITK image, a path, or (n, 3) points in LPS mm.")
    return ScanInput(points, inside, name)


def _masks(drawn: ImageLike, scan: Scan, name: str) -> Masks:
    """Of a label map or, in a file, of an RTSTRUCT, a SEG or a segmentation too."""
    if isinstance(drawn, str | PathLike):
        return read_segments(Path(drawn), scan.grid)
    if (labels := as_labels(as_image(drawn, name))) is None:
        raise InputError(f"{name}: is not a mask or label map.")
    return numbered_masks(labels)


class Alignment:
    """The result of `register`.

    `transform` takes a fixed point to its moving position. `report` holds the verdict.
    """

    def __init__(self, result: engine.Registration) -> None:
        self._result = result
        self.transform: sitk.Transform = transforms.transform_to_itk(result.transform)
        self.report: dict[str, Any] = result.report

    def inverse(self) -> sitk.Transform:
        """Takes a moving point to its fixed position."""
        return transforms.transform_to_itk(outputs.inverse(self._result))

    def warp(self, image: ImageLike, kind: str = "auto", interpolation: str = "auto") -> sitk.Image:
        """Any image of the moving scan, on the fixed grid, as `organmotion warp` moves it.

        `kind` may be `ct`, `image`, `dose` or `labels`, and `interpolation` `linear` or `nearest`.
        """
        moving, grid = as_image(image, "image"), self._result.problem.fixed.grid
        name = "" if isinstance(image, sitk.Image) else Path(image).name
        warping = Warping.of(moving, name, kind, interpolation)
        return to_itk(warping.apply(moving, self._result.transform, grid).array, grid)

    def jacobian(self) -> sitk.Image:
        """Moving volume over fixed volume, on the fixed grid."""
        grid = self._result.problem.fixed.grid
        return to_itk(outputs.jacobian_map(self._result.transform, grid).array, grid)

    def error_map(self) -> sitk.Image:
        """The estimated error in mm, on the fixed grid."""
        error = outputs.error_map(self._result)
        return to_itk(error.array, error.grid)

    def contour_scores(self, fixed: ImageLike, moving: ImageLike) -> dict[str, Any]:
        """By structure: `dice`, `mean_distance_mm` and `hd95_mm`."""
        problem = self._result.problem
        masks = _masks(fixed, problem.fixed, "fixed"), _masks(moving, problem.moving, "moving")
        return contour_scores(*masks, self._result.transform)

    def landmark_errors(self, fixed: ArrayLike, moving: ArrayLike) -> Any:
        """The error in mm of each pair of (n, 3) LPS points."""
        first, second = np.asarray(fixed, float), np.asarray(moving, float)
        if first.shape != second.shape or first.shape[1:] != (3,):
            raise InputError("The landmarks must be two (n, 3) lists of equal length.")
        return metrics.landmark_errors(self._result.transform, first, second)


@allocating()
def register(
    fixed: ImageLike | ArrayLike,
    moving: ImageLike | ArrayLike,
    *,
    fixed_mask: ImageLike | None = None,
    moving_mask: ImageLike | None = None,
    initial_transform: sitk.Transform | None = None,
    fixed_guides: ArrayLike | None = None,
    moving_guides: ArrayLike | None = None,
    fixed_labels: ImageLike | None = None,
    moving_labels: ImageLike | None = None,
    rigid_region: ImageLike | None = None,
    stiffness: float = 1.0,
    method: str = "optimise",
    cloud: str = "auto",
    intensities: bool = True,
    device: str = "auto",
    models: Sequence[str | Path] = (),
) -> Alignment:
    """Align two images, label maps or point clouds, as `organmotion register` does.

    Raises `InputError` for bad input, and `AlignmentFailedError` if the verdict is a failure.
    """
    sources = _source(fixed, fixed_mask, "fixed"), _source(moving, moving_mask, "moving")
    scans, initial = prepare_pair(*sources, cloud), None
    if initial_transform is not None:
        with blaming("initial_transform"):
            initial = transforms.transform_from_itk(initial_transform, scans[0].grid)
    points = both_or_none("guides", fixed_guides, moving_guides)
    guides = points and (np.asarray(points[0], float), np.asarray(points[1], float))
    drawn = both_or_none("labels", fixed_labels, moving_labels)
    labels = drawn and (
        _masks(drawn[0], scans[0], "fixed_labels"),
        _masks(drawn[1], scans[1], "moving_labels"),
    )
    rigid = None if rigid_region is None else _masks(rigid_region, scans[0], "rigid_region")
    steering = steering_of(scans, guides, labels, rigid, stiffness)
    folders, device = [Path(folder) for folder in models], resolve_device(device)
    settings = engine.SolverSettings(method, initial, intensities, device, folders, steering)
    alignment = Alignment(engine.register(*scans, settings))
    alignment.report |= pair_notes(*sources)
    if alignment.report["verdict"] == "failed":
        raise AlignmentFailedError("; ".join(alignment.report["reasons"]), alignment)
    return alignment
