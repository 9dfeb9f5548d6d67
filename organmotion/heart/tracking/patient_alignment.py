"""Finding where the patient lies now, by matching localiser slices to the pre-operative scan."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy import ndimage
from scipy.stats import rankdata
from torch import Tensor

from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV
from organmotion.geometry.image import Image
from organmotion.geometry.rigid import Rigid
from organmotion.heart.reading.outline_alignment import OutlineAlignment
from organmotion.heart.representation.crop import cropped, to_heart_frame
from organmotion.heart.representation.heart import Heart
from organmotion.heart.representation.label_picture import label_picture
from organmotion.heart.representation.outlines import sample_crop
from organmotion.heart.tracking.simulated_phases import other_phases, scan_at_phases
from organmotion.heart.tracking.tracker import Tracker
from organmotion.live.localiser import chosen_slices, crossing_point, planes_cross
from organmotion.live.protocol import Localised

# How far around the heart its scan is compared. Its labels tell nothing of what is around.
_SURROUNDINGS_MM, _OUTLINE_MM = 28.0, 4.0
_SEARCH_MM, _SEARCH_STEP_MM = 48.0, 12.0
# Pixel size in mm, poses kept, steps and first step in mm, from coarse to fine.
_STAGES = ((8.0, 16, 25, 3.0), (5.0, 5, 25, 1.5), (2.5, 1, 30, 0.7))
# A picture of labels fits in more places, so several that lie apart are put to the reader.
_SHAPE_STAGES, _APART_MM = ((6.0, 32, 25, 3.0), (4.0, 6, 25, 1.5)), 15.0
_TURN_ARM_MM = 50.0
_LEAST_MATCH, _LEAST_AGREEMENT, _LEAST_SHOWN = 0.4, 0.65, 0.6


def _ranks(values: Array) -> Array:
    """Brightness by rank, which depends little on the sequence."""
    return np.asarray(rankdata(values) / values.size, np.float32).reshape(values.shape)


class _Match:
    """Scores poses at one pixel size: a shift and a turn, both in mm, in the heart's frame.

    Each slice is compared with whichever of the `phases` suits it best.
    """

    def __init__(
        self, crop: Grid, phases: list[Array], near: Array, slices: list[Image], pixel_mm: float
    ) -> None:
        sigma = (0, *(0.45 * pixel_mm / crop.spacing[:2]))
        scans = [ndimage.gaussian_filter(scan, sigma, mode="nearest") for scan in phases]
        # Zero padding makes points outside the scan add nothing to the correlation.
        self._layers = torch.from_numpy(
            np.stack([*(np.pad(scan, 1, "edge") for scan in scans), np.pad(near, 1)])
        ).float()
        self._grid = Grid.centred((0, 0, 0), np.add(crop.size, 2), crop.spacing)
        points, values = [], []
        for image in slices:
            grid = image.grid
            size = np.maximum(np.array(grid.size[:2]) * grid.spacing[:2] // pixel_mm, 1)
            spacing = (pixel_mm, pixel_mm, grid.spacing[2])
            coarse = Grid.centred(grid.centre, (*size.astype(int), 1), spacing, grid.direction)
            values.append(cropped(Image(_ranks(image.array), grid), coarse).ravel())
            points.append(to_heart_frame(coarse.points().reshape(-1, 3), crop))
        owner = np.repeat(np.arange(len(slices)), [len(each) for each in values])
        self._owners = torch.eye(len(slices))[owner]
        self._points = torch.from_numpy(np.concatenate(points)).float()
        self._values = torch.from_numpy(np.concatenate(values))
        self._area = pixel_mm**2

    def __call__(self, poses: Tensor, reach_mm: float = 125) -> tuple[Tensor, Tensor]:
        """Each pose's correlation, and the mm² of slices on which it rests."""
        kept = (torch.cdist(self._points, poses[:, :3].detach()) < reach_mm).any(dim=1)
        local = (self._points[kept] - poses[:, None, :3]) @ _rotations(poses)
        layers = sample_crop(self._layers, local.flatten(0, 1), self._grid)
        layers = layers.T.reshape(len(self._layers), len(poses), -1)
        scans, weight = layers[:-1], layers[-1].detach()
        seen, owners = self._values[kept, None], self._owners[kept]
        by_slice, weighed = torch.cat([owners, owners * seen], dim=1), scans * weight
        total, b, bb = (weight @ torch.cat([by_slice, owners * seen**2], dim=1)).chunk(3, dim=-1)
        a, ab = (weighed @ by_slice).chunk(2, dim=-1)
        sums = a, b, (weighed * scans) @ owners, bb, ab
        a, b, aa, bb, ab = (each / (total + 1e-3) for each in sums)
        correlation = ((ab - a * b) / (((aa - a**2) * (bb - b**2)).relu() + 1e-6).sqrt()).amax(0)
        return (correlation * total).sum(dim=1) / (total.sum(dim=1) + 1), self._area * total.sum(1)


def _rotations(poses: Tensor) -> Tensor:
    axes = torch.eye(3).expand(len(poses), 3, 3)
    turns = (poses[:, None, 3:] / _TURN_ARM_MM).expand_as(axes)
    return torch.linalg.matrix_exp(torch.linalg.cross(axes, turns))


def _best(match: _Match, poses: Tensor, count: int, apart_mm: float) -> Tensor:
    """A good match on a sliver of the heart is worth less than one across it."""
    with torch.no_grad():
        correlation, area = map(torch.cat, zip(*map(match, poses.split(81)), strict=True))
    poses = poses[(correlation * (area / (0.7 * area.max() + 1)).clamp_max(1).sqrt()).argsort()]
    kept: list[Tensor] = []
    while len(poses) and len(kept) < count:
        kept.append(poses[-1])
        poses = poses[:-1][(poses[:-1] - poses[-1]).norm(dim=1) >= apart_mm]
    return torch.stack(kept[::-1])


def _refined(match: _Match, poses: Tensor, steps: int, step_mm: float) -> Tensor:
    poses = poses.clone().requires_grad_()
    optimiser = torch.optim.Adam([poses], betas=(0.7, 0.9))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = step_mm * (1 - step / steps)
        optimiser.zero_grad()
        (-match(poses)[0].sum()).backward()
        optimiser.step()
    return poses.detach()


def _search(
    heart: Heart,
    phases: list[Array],
    slices: list[Image],
    stages: Sequence[tuple[float, int, int, float]],
) -> list[tuple[Rigid, float]]:
    """The poses that the last stage keeps, each with its correlation."""
    crop = heart.crop.grid
    away = ndimage.distance_transform_edt(
        heart.drawn(heart.mesh.points, crop) == 0, crop.spacing[::-1]
    )
    near = np.clip(1.5 - away / (_OUTLINE_MM if heart.by_shape else _SURROUNDINGS_MM), 0, 1)
    offsets = Grid.around(np.zeros((1, 3)), _SEARCH_STEP_MM, _SEARCH_MM).points().reshape(-1, 3)
    # The heart is sought where it was, and where the slices were aimed.
    aim = np.round(to_heart_frame(crossing_point(slices), crop) / _SEARCH_STEP_MM) * _SEARCH_STEP_MM
    shifts = np.unique(np.concatenate([offsets, offsets + aim]).round(), axis=0)
    poses = torch.from_numpy(np.pad(shifts, ((0, 0), (0, 3)))).float()
    for pixel_mm, count, steps, step_mm in stages:
        match = _Match(crop, phases, near, slices, pixel_mm)
        poses = _refined(
            match, _best(match, poses, count, _APART_MM * heart.by_shape), steps, step_mm
        )
    rotations = crop.direction @ _rotations(poses).double().numpy() @ crop.direction.T
    centres = crop.centre + poses[:, :3].double().numpy() @ crop.direction.T
    found = map(Rigid, rotations, centres - rotations @ crop.centre)
    return list(zip(found, match(poses)[0].tolist(), strict=True))


def _shown(tracker: Tracker, slices: list[Image], alignment: Rigid) -> tuple[list[Image], int]:
    """The slices in which the reader finds the heart, and how many cross it."""
    shown, crossing = [], len(slices)
    for image in slices:
        try:
            tracker.observe(Image(image.array, alignment.inverse().grid(image.grid)))
            shown.append(image)
        except UselessSlicesError as error:
            crossing -= error.cause == "misses_heart"
    return shown, crossing


def _finder(tracker: Tracker) -> Callable[[list[Image]], tuple[Rigid, float]]:
    """By the scan's intensities, or else by a picture of the labels and then by their outlines."""
    heart, phases = tracker.organ, other_phases(tracker)
    if not heart.by_shape:
        scans = [*map(_ranks, scan_at_phases(tracker, heart.crop, phases))]
        return lambda slices: _search(heart, scans, slices, _STAGES)[0]
    pictures = scan_at_phases(tracker, Image(label_picture(heart), heart.crop.grid), phases)
    poses = sorted(
        [tracker.heart.mesh.points, *phases],
        key=lambda points: tracker.surfaces.volume_ml(points, LV),
    )
    poses += [(emptier + fuller) / 2 for emptier, fuller in pairwise(poses)]
    meshes = [*map(tracker.heart.mesh.moved_to, poses)]
    outlines = OutlineAlignment(tracker.observer, heart.crop.grid, meshes, tracker.surfaces)
    return lambda slices: outlines.best(
        slices, [start for start, _ in _search(heart, pictures, slices, _SHAPE_STAGES)]
    )


@torch.enable_grad()
def localise(tracker: Tracker, images: Sequence[Image]) -> Localised:
    """Both the intensities and the reader must agree that the heart is there."""
    slices = chosen_slices(images)
    find = _finder(tracker)
    alignment, match = find(slices)
    shown, crossing = _shown(tracker, slices, alignment)
    if 2 <= len(shown) < crossing:
        # Phase images and the like only blur the match.
        slices = shown
        alignment, match = find(slices)
        shown, crossing = _shown(tracker, slices, alignment)
    least = _LEAST_AGREEMENT if tracker.heart.by_shape else _LEAST_MATCH
    if match < least or len(shown) < max(_LEAST_SHOWN * crossing, 2):
        raise InputError("the heart was not found in the localiser. Do its slices cross the heart?")
    # By outlines alone, a contraction looks like parallel slices that lie nearer the apex.
    if tracker.heart.by_shape and not planes_cross(shown):
        raise InputError("a heart that is built from labels needs a localiser whose planes cross.")
    return Localised(alignment, match, shown)
