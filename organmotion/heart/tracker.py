"""The tracking step: from observed slices to the mesh's new vertices."""

import numpy as np
import torch
from torch import Tensor

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.image import Image
from organmotion.geometry.mesh import tet_volumes
from organmotion.heart.crop import CROP_PIXELS, cropped, slice_step, to_heart_frame
from organmotion.heart.kernels import flattened
from organmotion.heart.motion_network import MotionNetwork
from organmotion.heart.outlines import Outlines
from organmotion.heart.planes import Planes, placement
from organmotion.heart.rig import Rig, Samples
from organmotion.heart.shape import Heart
from organmotion.heart.unet import SliceUNet

STEEPEST_TILT_DEGREES = 20.0
_LARGEST_MISFIT_MM = 5.0
_LEAST_VOLUME_SHARE = 0.01
_SMOOTHING_ROUNDS = 60


class Tracker:
    """Holds all that depends on the pre-operative heart alone, so that a step is quick."""

    def __init__(self, heart: Heart, unet: SliceUNet, network: MotionNetwork) -> None:
        self.heart, self._unet, self._network = heart, unet, network
        self.surfaces = heart.mesh.surfaces()
        self._mesh = mesh = heart.mesh.moved_to(to_heart_frame(heart.mesh.points, heart.crop.grid))
        self._rig = Rig(Samples.of(mesh, self.surfaces), mesh.points, unet.head.weight.device)
        heights = self._rig.probes[:, 2]
        self._middle = (heights - heights.mean()).abs() < (heights.max() - heights.min()) / 5
        self._ties = self._rig.tie(mesh.points)
        self._least = _LEAST_VOLUME_SHARE * tet_volumes(mesh.points, mesh.tets)

    def _window(self, stack: Grid, number: int) -> Grid:
        """The heart's crop, laid onto one observed slice."""
        crop = self.heart.crop.grid
        normal = stack.direction[:, 2] * np.sign(stack.direction[:, 2] @ crop.direction[:, 2])
        x_axis = crop.direction[:, 0] - normal * (crop.direction[:, 0] @ normal)
        x_axis /= np.linalg.norm(x_axis)
        direction = np.stack([x_axis, np.cross(normal, x_axis), normal], axis=1)
        centre = crop.centre + normal * ((stack.to_lps((0, 0, number)) - crop.centre) @ normal)
        spacing = (*crop.spacing[:2], stack.spacing[2])
        return Grid.centred(centre, (*CROP_PIXELS, 1), spacing, direction)

    def _depth(self, stack: Grid, window: Grid) -> float:
        """Where a slice cuts the heart: 0 at the base and 1 at the apex."""
        heights = self._mesh.points[:, 2]
        height = to_heart_frame(window.centre, self.heart.crop.grid)[2]
        middle = stack.to_index(window.centre)[:2]
        if (middle < 0).any() or (middle >= stack.size[:2]).any():
            return np.inf
        return float((height - heights.min()) / np.ptp(heights))

    def observe(self, image: Image, slices: list[int] | None = None) -> Planes:
        """Read the chosen slices of `image`, or all of them, wherever its geometry puts them."""
        stack, crop = image.as_stack(), self.heart.crop.grid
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
        return Planes.of(outlines, placements, thickness, self._rig.device)

    def _carry(self, displacement: Tensor) -> Array:
        """The mesh's shift. Wherever that would flatten a tetrahedron, it is smoothed first."""
        attempt = 0
        while True:
            shift = self._ties.interpolate(displacement).cpu().numpy()
            flat = flattened(self._mesh.points + shift, self._mesh.tets, self._least)
            if not flat.any():
                return shift
            attempt += 1
            if attempt > _SMOOTHING_ROUNDS:
                displacement = 0.97 * displacement
            nodes = self._ties.nodes[np.unique(self._mesh.tets[flat])].unique()
            around = displacement[self._rig.neighbours[nodes]].mean(dim=1)
            displacement[nodes] += 0.3 * (around - displacement[nodes])

    @torch.no_grad()
    def step(self, planes: Planes) -> Array:
        """The LPS positions of the mesh's vertices."""
        rig = self._rig
        displacement = self._network(rig, planes)[-1]
        probes = rig.probes + rig.probe_ties.interpolate(displacement)
        misfit = planes.misfit_mm(probes[self._middle], rig.outline[self._middle])
        if misfit > _LARGEST_MISFIT_MM:
            raise InputError(
                f"the heart cannot be fitted to its slices (they are {misfit:.0f} mm off). "
                "Are they of the same patient, in the heart scan's coordinates?"
            )
        shift = self._carry(displacement)
        return (self.heart.mesh.points + shift @ self.heart.crop.grid.direction.T).astype(
            np.float32
        )
