"""What only one scan has: consolidation, a new tumour, contrast, gas."""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array
from organmotion.geometry.image import Image
from organmotion.registration.body.search import ImagePair
from organmotion.registration.kernels.filters import blurred
from organmotion.registration.solver.initialise import PointMap, moved

_VOXEL_MM, _THICKNESS = 4.0, 3
_LEAST_CHANGE, _USUAL_CHANGES, _LEAST_CORRELATION = 0.13, 5.0, 0.8


def unshared(pair: ImagePair, mapping: PointMap) -> Image | None:
    """A fixed mask of the bodies, 12 mm thick or more, whose shade differs in the aligned scans.

    It reaches a little past their edges. There is none unless the scans are otherwise alike.
    """
    (ours, seen), (theirs, shown) = (scan.at(_VOXEL_MM) for scan in (pair.fixed, pair.moving))
    grid, points = ours.grid, moved(mapping, ours.grid.points().reshape(-1, 3))
    found = Image(np.where(shown, theirs.array, np.float32(np.nan)), theirs.grid).sample(points)
    found = found.reshape(grid.shape)
    seen = seen & np.isfinite(found)
    own, other = ours.array[seen][::5], found[seen][::5]
    if (
        len(own) < 100
        or min(own.std(), other.std()) == 0
        or np.corrcoef(own, other)[0, 1] < _LEAST_CORRELATION
    ):
        return None
    gain = np.ptp(np.quantile(own, (0.02, 0.9))) / max(
        np.ptp(np.quantile(other, (0.02, 0.9))), 1e-6
    )
    change: Array = ours.array - gain * np.nan_to_num(found)
    change = np.abs(change - np.median(change[seen][::5])) * seen
    least = max(_LEAST_CHANGE, _USUAL_CHANGES * np.median(change[seen & (ours.array > 0.1)][::5]))
    cores = ndimage.minimum_filter(change > least, _THICKNESS)
    if not cores.any():
        return None
    bodies = ndimage.binary_dilation(cores, np.ones((3, 3, 3)), 3, mask=change > least)
    return Image(blurred(bodies, 0.8), grid)
