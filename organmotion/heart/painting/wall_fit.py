"""Fitting the LV's wall to each slice of a bright-blood stack, after a registration.

Scar is about as bright as blood, so a free registration pushes the wall off it. Here each slice's
two contours keep the heart's own shape, and may only shift, swell and thicken as a whole. That also
follows slices from different breath-holds.
"""

import numpy as np
from scipy import ndimage

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, MYOCARDIUM
from organmotion.geometry.image import Image
from organmotion.geometry.transform import Transform
from organmotion.heart.painting.samples import STEP_MM, PointMap, WallSamples
from organmotion.heart.representation.heart import Heart
from organmotion.registration.solver.initialise import nearest_linear

_RAYS, _PIXELS, _RADIAL_MM, _FADING_MM = 48, 112, 0.5, 15.0
_ANGLES, _RADII = 2 * np.pi * np.arange(_RAYS) / _RAYS, np.arange(0, 65, _RADIAL_MM)
# How far the wall's place and its thickness may change, in mm, by harmonic around the slice.
_PLACE_SD, _THICKNESS_SD = (3, 3, 0.5, 0.1), (2.5, 0.3)
# How far from its contour a ray looks for an edge, in each round.
_REACHES_MM = (4, 4, 3, 3, 2, 2, 1.5)
_SHARPNESS, _EDGE_WEIGHT, _REGISTRATION_WEIGHT, _STRONGEST_OUTER_EDGE = 4, 0.5, 0.0125, 0.6
_THINNEST_SHARE, _LEAST_CAVITY_MM2, _THIN_SLICE_MM, _LEAST_COSINE = 0.7, 90, 3.0, 0.8


def _covariance() -> Array:
    """Of the radii of the endocardium, and then of the epicardium."""
    apart = _ANGLES[:, None] - _ANGLES
    place, thickness = (
        sum((1 + (n > 0)) * sd**2 * np.cos(n * apart) for n, sd in enumerate(sds))
        for sds in (_PLACE_SD, _THICKNESS_SD)
    )
    return np.kron([[1, 1], [1, 1]], place) + np.kron([[1, -1], [-1, 1]], thickness) / 4


def _planes(stack: Grid, places: Array, turn: Array) -> Grid | None:
    """The stack's short-axis slices through the wall, or such planes in a 3D image."""
    if stack.spacing.max() <= _THIN_SLICE_MM:
        stack = Grid((1, 1, 1), np.array([1, 1, 4]), stack.origin, turn)
    elif abs(stack.normal @ turn[:, 2]) < _LEAST_COSINE:
        return None
    indices = stack.to_index(places)
    first, last = np.floor(indices[:, 2].min()), np.ceil(indices[:, 2].max())
    centre = stack.to_lps([*indices[:, :2].mean(axis=0), (first + last) / 2])
    size, spacing = (_PIXELS, _PIXELS, last - first + 1), (STEP_MM, STEP_MM, stack.spacing[2])
    return Grid.centred(centre, size, spacing, stack.direction)


def _rays(pixels: Array, centre: Array) -> Array:
    """(rays, radii)."""
    steps = np.array([np.sin(_ANGLES), np.cos(_ANGLES)])[..., None] * _RADII / STEP_MM
    places = centre[:, None, None] + steps
    return np.asarray(ndimage.map_coordinates(pixels, places, float, order=1, mode="nearest"))


def _contours(labels: Array) -> tuple[Array, Array]:
    """The LV's centre in a slice, and (2, rays) radii of the endocardium and the epicardium."""
    cavity, whole = labels == LV, np.isin(labels, (LV, MYOCARDIUM))
    centre = np.array(ndimage.center_of_mass(whole))
    radii = [_rays(mask.astype(float), centre).sum(axis=1) for mask in (cavity, whole)]
    return centre, _RADIAL_MM * np.array(radii)


def _edges(contrast: Array) -> Array:
    """(2, rays, radii) evidence of either surface. `contrast` is 0 in blood and -1 in the wall.

    Blood ends at what is darker or brighter than itself, and the wall at an edge of either sign.
    """
    sigma = STEP_MM / _RADIAL_MM
    inner, outer = (
        sigma * np.sqrt(2 * np.pi) * ndimage.gaussian_filter1d(values, sigma, order=1)
        for values in (np.minimum(np.abs(contrast), 1), contrast)
    )
    return np.array([inner, np.minimum(np.abs(outer), _STRONGEST_OUTER_EDGE)])


def _fitted(edges: Array, registered: Array, own: Array) -> Array:
    """Radii that meet the `edges`, as a smooth change of the heart's `own`."""
    radii, covariance = registered, _covariance()
    thinnest = _THINNEST_SHARE * (registered[1] - registered[0])
    for reach in _REACHES_MM:
        scores = _SHARPNESS * edges - ((_RADII - radii[..., None]) / reach) ** 2 / 2
        scores[1] -= 50 * ((radii[0] + thinnest)[:, None] >= _RADII)
        chances = np.exp(scores - scores.max(axis=2, keepdims=True))
        chances /= chances.sum(axis=2, keepdims=True)
        sureness = _EDGE_WEIGHT * np.maximum((chances * edges).sum(axis=2), 0)
        weights = sureness + _REGISTRATION_WEIGHT
        wanted = (sureness * (chances @ _RADII) + _REGISTRATION_WEIGHT * registered) / weights
        misses = np.linalg.solve(covariance + np.diag(1 / weights.ravel()), (wanted - own).ravel())
        radii = own + (covariance @ misses).reshape(2, -1)
    inner = np.maximum(radii[0], 1)
    return np.array([inner, np.maximum(radii[1], inner + thinnest / 2)])


def _radial_moves(centre: Array, start: Array, end: Array) -> Array:
    """(y, x, 2) mm along x and y, which take one pair of contours to another and then fade."""
    y, x = STEP_MM * (np.indices((_PIXELS, _PIXELS)) - centre[:, None, None])
    angles, radii = np.arctan2(y, x), np.hypot(y, x) + 1e-6
    inner, outer, inner_move, outer_move = (
        np.interp(angles, _ANGLES, each, period=2 * np.pi) for each in (*start, *(end - start))
    )
    depths = np.clip((radii - inner) / np.maximum(outer - inner, 1), 0, 1)
    fading = np.minimum(radii / np.maximum(inner, 1), 1 - (radii - outer) / _FADING_MM).clip(0, 1)
    moves = fading * (inner_move + depths * (outer_move - inner_move))
    return np.stack([x, y], axis=-1) * (moves / radii)[..., None]


def fitted_wall(heart: Heart, wall: WallSamples, stack: Image, registered: Transform) -> PointMap:
    """`registered` with the fit after it, or alone if the stack has no such slices."""
    places = registered(wall.points)
    rigid = nearest_linear(wall.points[::20], places[::20], affine=False)
    grid = _planes(stack.grid, places, rigid.turn @ wall.grid.direction)
    if grid is None:
        return registered
    points = registered(heart.mesh.points)
    # The heart's own shape, at the heights that the registration found.
    unbent = rigid(heart.mesh.points)
    unbent += np.outer((points - unbent) @ grid.normal, grid.normal)
    labels, own = heart.drawn(points, grid), heart.drawn(unbent, grid)
    labels[~stack.grid.holds(grid.points())] = 0
    if not (labels == MYOCARDIUM).any():
        return registered
    pixels = stack.smoothed_for(grid.spacing).resampled(grid).array
    dark, moves = np.percentile(pixels[labels == MYOCARDIUM], 25), {}
    for number, (plane, drawn, shape) in enumerate(zip(pixels, labels, own, strict=True)):
        pool = ndimage.binary_erosion(drawn == LV, iterations=2)
        least = min(np.sum(drawn == LV), np.sum(shape == LV)) * STEP_MM**2
        if least < _LEAST_CAVITY_MM2 or not pool.any() or (blood := np.median(plane[pool])) <= dark:
            continue
        centre, start = _contours(drawn)
        if np.mean(start[1] - start[0] > 2) < 0.9:
            continue
        rays = _rays(ndimage.gaussian_filter(plane, 0.7), centre)
        rays = ndimage.gaussian_filter1d(rays, 0.6, axis=0, mode="wrap")
        end = _fitted(_edges((rays - blood) / (blood - dark)), start, _contours(shape)[1])
        moves[number] = _radial_moves(centre, start, end)
    if not moves:
        return registered
    nearest = [min(moves, key=lambda n: abs(n - number)) for number in range(len(pixels))]
    field = Transform(np.stack([moves[n] for n in nearest]) @ grid.direction[:, :2].T, grid)
    return lambda points: field(registered(points))
