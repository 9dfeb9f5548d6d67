"""Reading observed slices: where each cuts the heart, and which outlines it shows."""

import numpy as np

from organmotion.errors import InputError
from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.heart.crop import CROP_PIXELS, cropped, slice_step, to_heart_frame
from organmotion.heart.outlines import Outlines
from organmotion.heart.planes import Planes, placement
from organmotion.heart.shape import Heart
from organmotion.heart.unet import SliceUNet

STEEPEST_TILT_DEGREES = 20.0


class Observer:
    def __init__(self, heart: Heart, unet: SliceUNet) -> None:
        self._crop, self._unet = heart.crop.grid, unet
        heights = to_heart_frame(heart.mesh.points, self._crop)[:, 2]
        self._base, self._length = heights.min(), np.ptp(heights)

    def _window(self, stack: Grid, number: int) -> Grid:
        """The heart's crop, laid onto one observed slice."""
        crop = self._crop
        normal = stack.direction[:, 2] * np.sign(stack.direction[:, 2] @ crop.direction[:, 2])
        x_axis = crop.direction[:, 0] - normal * (crop.direction[:, 0] @ normal)
        x_axis /= np.linalg.norm(x_axis)
        direction = np.stack([x_axis, np.cross(normal, x_axis), normal], axis=1)
        centre = crop.centre + normal * ((stack.to_lps((0, 0, number)) - crop.centre) @ normal)
        spacing = (*crop.spacing[:2], stack.spacing[2])
        return Grid.centred(centre, (*CROP_PIXELS, 1), spacing, direction)

    def _depth(self, stack: Grid, window: Grid) -> float:
        """Where a slice cuts the heart: 0 at the base and 1 at the apex."""
        height = to_heart_frame(window.centre, self._crop)[2]
        middle = stack.to_index(window.centre)[:2]
        if (middle < 0).any() or (middle >= stack.size[:2]).any():
            return np.inf
        return float((height - self._base) / self._length)

    def observe(self, image: Image, slices: list[int] | None = None) -> Planes:
        """Read the chosen slices of `image`, or all of them, wherever its geometry puts them."""
        stack, crop = image.as_stack(), self._crop
        count = stack.grid.size[2]
        tilt = np.degrees(
            np.arccos(abs(stack.grid.direction[:, 2] @ crop.direction[:, 2]).clip(0, 1))
        )
        if tilt > STEEPEST_TILT_DEGREES:
            raise InputError(
                f"its slices are tilted {tilt:.0f} degrees from the heart's short-axis slices; "
                f"the limit is {STEEPEST_TILT_DEGREES:.0f}."
            )
        if slices is not None and not all(0 <= number < count for number in slices):
            raise InputError(f"has slices 0 to {count - 1}, but {slices} were asked for.")
        stride = round(slice_step(stack.grid) / stack.grid.spacing[2])
        numbers = range(0, count, stride) if slices is None else set(slices)
        windows = {number: self._window(stack.grid, number) for number in numbers}
        depths = {number: self._depth(stack.grid, window) for number, window in windows.items()}
        near = sorted((n for n in depths if -0.4 < depths[n] < 1.4), key=depths.__getitem__)
        if not any(0 <= depth <= 1 for depth in depths.values()):
            raise InputError("its slices miss the heart. Are they in the heart scan's coordinates?")

        pixels = np.concatenate([cropped(stack.slice(n), windows[n]) for n in near])
        linked = np.append(np.abs(np.diff(near)) == stride, False)
        outlines = Outlines.from_classes(self._unet.read(pixels, linked)[0])
        # Base and apex move out of their slices, but the middle of the heart never does.
        middle = np.array([0.3 < depths[n] < 0.7 for n in near])
        if middle.any() and not outlines.present()[middle, 1].any():
            raise InputError("no heart found where its slices cross the heart's scan.")
        placements = np.stack([placement(windows[n], crop) for n in near])
        thickness = stride * stack.grid.spacing[2] if count > 1 else crop.spacing[2]
        return Planes.of(outlines, placements, thickness, self._unet.head.weight.device)
