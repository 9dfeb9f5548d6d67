"""The heart's own frame: a crop of the acquired slices, turned the same way for every patient."""

import numpy as np

from organmotion.geometry.grid import Array, Grid, cross
from organmotion.geometry.heart_labels import MYOCARDIUM, RV
from organmotion.geometry.image import Image

CROP_PIXEL_MM = 1.5
CROP_PIXELS = (128, 112)
OVERVIEW_PIXEL_MM = 4.0
THINNEST_SLICE_MM = 4.5
REACH_MM = 90.0


def slice_step(grid: Grid) -> float:
    """The acquired slice spacing, or the first multiple of it that the networks know."""
    return float(grid.spacing[2] * np.ceil(THINNEST_SLICE_MM / grid.spacing[2]))


def stack_grid(scan: Grid) -> Grid:
    """The grid of `Image.as_stack`."""
    return Image(np.broadcast_to(0, scan.shape), scan).as_stack().grid


def slice_numbers(crop: Grid, scan: Grid) -> Array:
    """Each slice of the crop, as the user counts them along the scan's slice axis."""
    origins = crop.to_lps(np.outer(np.arange(crop.size[2]), (0, 0, 1)))
    return np.rint(stack_grid(scan).to_index(origins)[:, 2]).astype(int)


def overview_grid(stack: Grid) -> Grid:
    """The whole field of view in coarse pixels."""
    spacing = np.array([OVERVIEW_PIXEL_MM, OVERVIEW_PIXEL_MM, slice_step(stack)])
    size = np.ceil(np.array(stack.size) * stack.spacing / spacing - 1e-6)
    size[:2] = np.ceil(size[:2] / 8) * 8
    return Grid.centred(stack.centre, size.astype(int), spacing, stack.direction)


def crop_grid(labels: Image, stack: Grid) -> Grid:
    """A crop on the planes of `stack`: x runs from RV to LV, and z from base to apex."""
    heart = labels.points_where(labels.array > 0)
    normal = stack.direction[:, 2]
    left = labels.points_where(labels.array >= MYOCARDIUM).mean(axis=0)
    x_axis = left - labels.points_where(labels.array == RV).mean(axis=0)

    # The heart tapers towards its apex, and the LV reaches further that way than the RV.
    height = (heart - heart.mean(axis=0)) @ normal
    skew = np.mean(height**3) / max(height.std() ** 3, 1e-6)
    z_axis = normal if skew + x_axis @ normal / 80 > 0 else -normal
    x_axis -= normal * (x_axis @ normal)
    x_axis /= np.linalg.norm(x_axis)
    direction = np.stack([x_axis, cross(z_axis, x_axis), z_axis], axis=1)

    local = heart @ direction
    centre = (local.min(axis=0) + local.max(axis=0)) / 2
    step = slice_step(stack)
    ends = stack.corners() @ z_axis
    planes = np.arange(ends.min(), ends.max() + 0.01 * step, step)
    planes = planes[np.abs(planes - centre[2]) <= REACH_MM]
    centre[2] = planes.mean()
    spacing = (CROP_PIXEL_MM, CROP_PIXEL_MM, step)
    return Grid.centred(direction @ centre, (*CROP_PIXELS, len(planes)), spacing, direction)


def facing(normal: Array) -> Array:
    """The axes, in the heart's frame, in which the networks see a plane with this normal.

    A short-axis slice has the RV on the left. A steep one also has the base on top.
    """
    x_axis, _, z_axis = np.eye(3) - np.outer(normal, normal)
    if abs(normal[2]) > np.sqrt(0.5):
        across = x_axis / np.linalg.norm(x_axis)
        down = cross(normal * np.sign(normal[2]), across)
    else:
        down = z_axis / np.linalg.norm(z_axis)
        across = cross(down, normal)
        across *= np.copysign(1, across[0])
    return np.stack([across, down, cross(across, down)], axis=1)


def window(crop: Grid, plane: Grid, shift: Array) -> Grid:
    """The crop, moved by `shift` in the heart's frame and laid onto a one-slice grid."""
    direction = crop.direction @ facing(plane.normal @ crop.direction)
    middle, normal = crop.centre + crop.direction @ shift, direction[:, 2]
    centre = middle + normal * ((plane.origin - middle) @ normal)
    return Grid.centred(centre, (*CROP_PIXELS, 1), (*crop.spacing[:2], plane.spacing[2]), direction)


def cropped(stack: Image, grid: Grid) -> Array:
    """The pixels of `stack` on a grid that is parallel to its slices."""
    return stack.smoothed_for(grid.spacing).resampled(grid).array


def to_heart_frame(points_lps: Array, crop: Grid) -> Array:
    """Millimetres from the crop's centre, along its axes."""
    return (points_lps - crop.centre) @ crop.direction


def from_heart_frame(points: Array, crop: Grid) -> Array:
    return points @ crop.direction.T + crop.centre
