"""From what the user gave to what registration needs: the kind of cloud, and the clouds."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.io.image.kinds import ct_offset
from organmotion.io.image.labels import as_labels
from organmotion.io.images import input_notes
from organmotion.registration.clouds import extract, lungs
from organmotion.registration.clouds.appearance import Appearance
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.clouds.texture import Texture, around_mask
from organmotion.registration.kernels.filters import rescaled

WIDEST_MM, NARROWEST_MM = 2500.0, 10.0
CLOUDS = ("auto", "vessels", "edges", "solids", "surfaces")
MOST_LABELS = 500
_FEWEST_POINTS = 20
_SHORTEST_LUNG_MM = 120.0
_EDGES_MM = 3.2


def _on_grid(mask: Image, grid: Grid) -> Array:
    """Where a mask is, on another grid. Beyond its own grid it is not."""
    inside = np.pad(mask.array > 0, 1).view("u1")
    own = mask.grid
    padded = Image(inside, Grid.centred(own.centre, inside.shape[::-1], own.spacing, own.direction))
    if np.allclose(own.direction, grid.direction) and inside.size < 2 * np.prod(grid.size):
        return rescaled(padded, grid).array > 0.5
    return padded.resampled(grid).array > 0.5


@dataclass(frozen=True, eq=False)
class ScanInput:
    """An image, or the user's own (n, 3) LPS points. `name` starts every message about it.

    `offset_hu` is what a CT's voxels hold above their Hounsfield units.
    """

    data: Image | Array
    mask: Image | None = None
    name: str = "image"
    offset_hu: int = 0

    @cached_property
    def image(self) -> Image:
        """The image to align: a CT is in Hounsfield units."""
        assert isinstance(self.data, Image)
        if not self.offset_hu:
            return self.data
        return Image(np.subtract(self.data.array, self.offset_hu, dtype=np.float32), self.data.grid)

    @cached_property
    def labels(self) -> Image | None:
        return as_labels(self.data) if isinstance(self.data, Image) else None

    @cached_property
    def lungs(self) -> Image | None:
        """The user's mask if it holds air, or else the lungs that a CT shows."""
        if not isinstance(self.data, Image) or not lungs.is_ct(self.image):
            return None
        if self.mask is None:
            return lungs.find_lungs(self.image)
        coarse = around_mask(self.mask, 5, 0)
        values = self.image.resampled(coarse).array[_on_grid(self.mask, coarse)]
        return self.mask if np.sum(values < lungs.AERATED_HU) > len(values) / 2 else None

    def _shows_whole_lungs(self) -> bool:
        """An abdominal CT that catches the lungs' bases is not a lung CT."""
        if self.lungs is None or self.mask is not None:
            return self.lungs is not None
        height = np.ptp(around_mask(self.lungs, 3, 0).corners()[:, 2])
        return bool(height > min(_SHORTEST_LUNG_MM, 0.7 * np.ptp(self.lungs.grid.corners()[:, 2])))

    def natural_cloud(self) -> str:
        with blaming(self.name):
            self._check()
        if not isinstance(self.data, Image):
            return "points"
        if self.labels is not None:
            return "solids"
        return "vessels" if self._shows_whole_lungs() else "edges"

    def _check(self) -> None:
        if isinstance(self.data, Image):
            extent = self.data.grid.spacing * self.data.grid.size
            if min(self.data.grid.size) < 2:
                raise InputError("has only one slice; a 3D volume is needed.")
            if self.data.array.min() == self.data.array.max():
                raise InputError("is empty: all its voxels have the same value.")
        elif len(self.data) < _FEWEST_POINTS or not np.isfinite(self.data).all():
            raise InputError(
                f"needs at least {_FEWEST_POINTS} points, all with finite coordinates."
            )
        else:
            extent = np.ptp(self.data, axis=0)
        if not NARROWEST_MM < extent.max() < WIDEST_MM:
            raise InputError(f"is {extent.max():.4g} mm across. Is it in millimetres?")


def pair_notes(fixed: ScanInput, moving: ScanInput) -> dict[str, list[str]]:
    """The report's `input_notes`."""
    return input_notes(
        fixed=fixed.data, moving=moving.data, fixed_mask=fixed.mask, moving_mask=moving.mask
    )


@dataclass(frozen=True, eq=False)
class Scan:
    """A scan as point clouds, one a label, made in the way that `cloud` names.

    `grid` is the field of view. An image has an `appearance`, and a chest CT its lungs' `texture`.
    """

    source: ScanInput
    cloud: str
    clouds: dict[int, Cloud]
    grid: Grid
    appearance: Appearance | None = None
    texture: Texture | None = None


def _from_points(source: ScanInput, points: Array) -> Scan:
    if source.mask is not None:
        inside = Image((source.mask.array > 0).view("u1"), source.mask.grid).sample(points) > 0.5
        points = points[inside & source.mask.grid.holds(points)]
        if len(points) < _FEWEST_POINTS:
            raise InputError("is empty inside its mask.")
    return Scan(
        source, "points", {1: Cloud(points, np.ones(len(points)))}, Grid.around(points, 2, 60)
    )


def _from_labels(source: ScanInput, labels: Image, cloud: str) -> Scan:
    if source.mask is not None:
        labels = Image(labels.array * _on_grid(source.mask, labels.grid), labels.grid)
    clouds = extract.label_clouds(extract.label_surfaces(labels) if cloud == "surfaces" else labels)
    if not clouds:
        raise InputError("is empty inside its mask.")
    if len(clouds) > MOST_LABELS:
        raise InputError(f"has {len(clouds)} labels; the limit is {MOST_LABELS}.")
    return Scan(source, cloud, clouds, labels.grid)


def _from_vessels(source: ScanInput, ct: Image) -> Scan:
    if source.lungs is None:
        raise InputError("shows no lungs. Vessel clouds need a chest CT in Hounsfield units.")
    window = lungs.lung_window(ct, source.lungs)
    cloud = lungs.vessel_cloud(window, source.lungs)
    texture = Texture.of(window, _on_grid(source.lungs, window.grid))
    return Scan(source, "vessels", {1: cloud}, ct.grid, Appearance.of(ct), texture)


def _from_edges(source: ScanInput, image: Image) -> Scan:
    appearance = Appearance.of(image, source.mask)
    voxel_mm = min(_EDGES_MM, np.ptp(image.grid.corners(), axis=0).max() / 30)
    return Scan(
        source, "edges", {1: extract.edge_cloud(appearance, voxel_mm)}, image.grid, appearance
    )


def prepare(source: ScanInput, cloud: str) -> Scan:
    with blaming(source.name):
        if not isinstance(source.data, Image):
            if cloud != "points":
                raise InputError(f"is a point cloud already, so --cloud {cloud} does not apply.")
            return _from_points(source, source.data)
        if cloud == "vessels":
            return _from_vessels(source, source.image)
        if cloud == "edges":
            return _from_edges(source, source.image)
        if source.labels is None:
            raise InputError(f"is not a mask or label map, which --cloud {cloud} needs.")
        return _from_labels(source, source.labels, cloud)


def _with_offsets(*sources: ScanInput) -> list[ScanInput]:
    """Only if both scans are CTs, since an MRI can look like one that is stored with an offset."""
    offsets = [ct_offset(each.data) if isinstance(each.data, Image) else None for each in sources]
    if None in offsets or not any(offsets) or any(each.labels is not None for each in sources):
        return list(sources)
    return [replace(each, offset_hu=n or 0) for each, n in zip(sources, offsets, strict=True)]


def prepare_pair(fixed: ScanInput, moving: ScanInput, cloud: str = "auto") -> tuple[Scan, Scan]:
    """Both scans, with the kind of cloud that suits the two of them unless one is named."""
    if cloud not in CLOUDS:
        raise InputError(f"There is no cloud {cloud!r}. Choose from {', '.join(CLOUDS)}.")
    fixed, moving = _with_offsets(fixed, moving)
    what = {"points": "a point cloud", "solids": "a mask or label map"}
    with ThreadPoolExecutor(2) as pool:
        natural = list(pool.map(ScanInput.natural_cloud, (fixed, moving)))
        first, second = (what.get(kind, "an image") for kind in natural)
        if first != second and (cloud == "auto" or "points" in natural):
            raise InputError(f"{fixed.name} is {first}, but {moving.name} is {second}.")
        if cloud == "auto":
            cloud = natural[0] if natural[0] == natural[1] else "edges"
        own, other = pool.map(prepare, (fixed, moving), (cloud, cloud))
    return own, other
