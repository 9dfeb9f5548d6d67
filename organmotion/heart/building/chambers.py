"""Which label of a map is which structure of the heart, and where its long axis runs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from organmotion.geometry.grid import Array, Grid, cross
from organmotion.geometry.heart_names import (
    AORTA,
    LEFT_ATRIUM,
    PULMONARY_ARTERY,
    RIGHT_ATRIUM,
    RV_WALL,
)
from organmotion.geometry.image import Image
from organmotion.heart.representation.outlines import largest_piece
from organmotion.io.image.segmentation import label_masks

_VOXEL_MM, _MARGIN_MM = 2.0, 12.0
_CAVITY_ML = (4.0, 900.0)
# The share of a cavity's surface that its wall lines. The rest is its valves.
_LEAST_LINING, _LEAST_RV_LINING = 0.55, 0.2
_WALL_MM = (3.0, 35.0)
# Of the RV's volume to the LV's.
_RV_RATIO = (0.15, 8.0)
# The map may leave a gap of this width at a valve or at the septum.
_GAP_MM = 8.0
_LEAST_SEPTUM_MM2, _LEAST_VALVE_SHARE, _LEAST_VALVE_MM2 = 400.0, 0.2, 150.0
# A sheet, such as the RV's wall, is thinner than this.
_SHEET_MM = 7.0
# The aortic valve lies towards the RV from the LV's axis, and the pulmonary valve beside it.
_AORTA_ASIDE_MM, _PULMONARY_DEGREES = 12.0, 50.0


def _around(labels: Image, corners: Array, margin_mm: float) -> Image:
    return labels.nearest(Grid.around(corners, _VOXEL_MM, margin_mm))


def _surface(mask: Array) -> Array:
    return np.asarray(mask & ~ndimage.binary_erosion(mask))


def _lined(cavity: Array, wall: Array) -> Array:
    return np.asarray(_surface(cavity) & ndimage.binary_dilation(wall, iterations=2))


def _roundness(points: Array) -> float:
    """1 for an ellipsoid, and less for a crescent."""
    ellipsoid = 4 / 3 * np.pi * np.sqrt(np.abs(np.linalg.det(5 * np.cov(points.T))))
    return min(len(points) * _VOXEL_MM**3 / max(ellipsoid, 1), 1)


def _thickness_mm(mask: Array) -> float:
    """Of a sheet: its volume over half of its surface."""
    faces = sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in range(3))
    # Voxels' faces overstate an area by a half.
    return float(3 * _VOXEL_MM * mask.sum() / max(faces, 1))


def _left_ventricle(
    labels: Image, masks: Mapping[int, Image], known: Mapping[str, int]
) -> tuple[int, int] | None:
    """The cavity and its wall: the roundest label that a thick one lines the most."""
    if "lv" in known and "myocardium" in known:
        return known["lv"], known["myocardium"]
    free, scores = masks.keys() - known.values(), {}
    for value in [known["lv"]] if "lv" in known else sorted(free):
        if not _CAVITY_ML[0] < masks[value].label_ml(1) < _CAVITY_ML[1]:
            continue
        box = _around(labels, masks[value].grid.corners(), 2 * _MARGIN_MM)
        cavity, walls = box.array == value, {known["myocardium"]} if "myocardium" in known else free
        near = box.array[ndimage.binary_dilation(cavity, iterations=2) & ~cavity]
        for wall in walls.intersection(near.tolist()):
            lining = _lined(cavity, box.array == wall).sum() / _surface(cavity).sum()
            thickness = _thickness_mm(box.array == wall)
            shell = box.label_ml(wall) > 0.4 * masks[wall].label_ml(1)
            if lining > _LEAST_LINING and shell and _WALL_MM[0] < thickness < _WALL_MM[1]:
                roundness = _roundness(box.points_where(cavity))
                scores[value, wall] = lining * roundness**2 * min(thickness / _SHEET_MM, 1)
    return max(scores, key=scores.__getitem__, default=None)


@dataclass(frozen=True, eq=False)
class LeftVentricle:
    """The middle of the cavity, the unit `axis` towards the apex, and the valves' `opening`.

    `lining` is the share of the cavity's surface that the wall covers, below its basal third.
    """

    centre: Array
    axis: Array
    opening: Array
    lining: float

    @classmethod
    def of(cls, box: Image, cavity: Array, wall: Array) -> "LeftVentricle":
        """The axis leaves the opening, and runs through the middles of the slices across it."""
        surface, lined = _surface(cavity), _lined(cavity, wall)
        bare = surface & ~lined
        opening = box.points_where(bare & largest_piece(ndimage.binary_dilation(bare)))
        blood = box.points_where(cavity)
        solid = box.points_where(cavity | wall & (_distances(cavity) < 1.5 * _MARGIN_MM))
        centre = blood.mean(axis=0)
        if len(opening) * _VOXEL_MM**2 > _LEAST_VALVE_MM2:
            axis = centre - opening.mean(axis=0)
        else:
            # A closed cavity tapers towards its apex.
            axis = np.linalg.eigh(np.cov(blood.T))[1][:, 2]
            axis *= np.copysign(1, np.sum(((blood - centre) @ axis) ** 3))
        for _ in range(3):
            heights, (base, apex) = solid @ axis, np.percentile(blood @ axis, (1, 99))
            middle = np.abs((heights - base) / (apex - base) - 0.6) < 0.35
            axis = np.polyfit(heights[middle], solid[middle], 1)[0]
        axis /= np.linalg.norm(axis)
        base, apex = np.percentile(blood @ axis, (1, 99))
        below = box.points_where(surface) @ axis > base + (apex - base) / 3
        return cls(centre, axis, opening, float(lined[surface][below].mean()))


def _distances(mask: Array) -> Array:
    return np.asarray(ndimage.distance_transform_edt(~mask, _VOXEL_MM))


def _right_ventricle(
    box: Image, masks: Mapping[int, Image], found: Mapping[str, int], left: LeftVentricle
) -> int | None:
    """The bulky label of a ventricle's size that faces the most of the LV's wall."""
    wall = box.array == found["myocardium"]
    points = box.points_where(_surface(wall))
    points = points[(points - left.centre) @ left.axis > -_MARGIN_MM]
    areas = {}
    for value in set(box.label_values().tolist()) - set(found.values()):
        mask, ratio = box.array == value, masks[value].label_ml(1) / box.label_ml(found["lv"])
        if _RV_RATIO[0] < ratio < _RV_RATIO[1] and _thickness_mm(mask) > _SHEET_MM:
            areas[value] = len(_facing(points, box.points_where(_surface(mask)))) * _VOXEL_MM**2
    best = max(areas, key=areas.__getitem__, default=None)
    return best if best and areas[best] > _LEAST_SEPTUM_MM2 else None


def _facing(points: Array, others: Array) -> Array:
    """The points that are no further from the others than a gap is wide."""
    return np.asarray(points[KDTree(others).query(points, distance_upper_bound=_GAP_MM)[0] < 99])


def _at_the_valves(box: Image, values: set[int], opening: Array, share: float) -> dict[int, Array]:
    """The middle of the opening at each bulky label that covers enough of it: the largest two."""
    masks = {value: box.array == value for value in sorted(values)}
    valves = {
        value: _facing(opening, box.points_where(_surface(mask)))
        for value, mask in masks.items()
        if _thickness_mm(mask) > _SHEET_MM
    }
    least = max(share * len(opening), _LEAST_VALVE_MM2 / _VOXEL_MM**2)
    largest = sorted(valves, key=lambda value: -len(valves[value]))[:2]
    return {value: valves[value].mean(axis=0) for value in largest if len(valves[value]) > least}


def _pair(scores: Mapping[int, float], bound: float, names: tuple[str, str]) -> dict[str, int]:
    """The lower score is the first name's. A lone label goes by the `bound`."""
    if len(scores) == 1:
        return {names[int(score > bound)]: value for value, score in scores.items()}
    return dict(zip(names, sorted(scores, key=scores.__getitem__), strict=False))


@dataclass(frozen=True, eq=False)
class Chambers:
    """The map's own value for each structure that was found, and the axes of the heart's frame."""

    values: dict[str, int]
    axes: Array
    left: LeftVentricle


def _with_the_others(box: Image, chambers: Chambers) -> None:
    """The RV's wall lines its cavity. Atria and arteries are told by where their valves lie."""
    found, axes, left = chambers.values, chambers.axes, chambers.left

    def free() -> set[int]:
        return set(box.label_values().tolist()) - set(found.values())

    def add(named: Mapping[str, int]) -> None:
        found.update({name: value for name, value in named.items() if name not in found})

    right = box.array == found["rv"]
    sheets = [value for value in sorted(free()) if _thickness_mm(box.array == value) < _SHEET_MM]
    linings = {value: _lined(right, box.array == value).sum() for value in sheets}
    if linings and max(linings.values()) > _LEAST_RV_LINING * _surface(right).sum():
        add({RV_WALL: max(linings, key=linings.__getitem__)})

    valves = _at_the_valves(box, free(), left.opening, _LEAST_VALVE_SHARE)
    aside = {value: float((left.centre - at) @ axes[:, 0]) for value, at in valves.items()}
    add(_pair(aside, _AORTA_ASIDE_MM, (LEFT_ATRIUM, AORTA)))

    base = box.points_where(_surface(right))
    valves = _at_the_valves(box, free(), base[(base - left.centre) @ left.axis < 0], 0)
    places = {value: (left.centre - at) @ axes for value, at in valves.items()}
    angles = {value: np.degrees(np.arctan2(abs(y), x)) for value, (x, y, _) in places.items()}
    add(_pair(angles, _PULMONARY_DEGREES, (RIGHT_ATRIUM, PULMONARY_ARTERY)))


def find_chambers(labels: Image, named: Mapping[str, int]) -> Chambers | None:
    """None unless the map holds both ventricles and the LV's wall. Shape tells what has no name."""
    masks = label_masks(labels)
    if len(masks) < 3 or (pair := _left_ventricle(labels, masks, named)) is None:
        return None
    found = {**named, "lv": pair[0], "myocardium": pair[1]}
    box = _around(labels, masks[pair[0]].grid.corners(), 5 * _MARGIN_MM)
    cavity, wall = (box.array == value for value in pair)
    if min(map(box.label_ml, pair)) < _CAVITY_ML[0]:
        return None
    left = LeftVentricle.of(box, cavity, wall)
    right = found.get("rv") or _right_ventricle(box, masks, found, left)
    if right is None or not box.label_ml(right):
        return None
    across = left.centre - box.points_where(box.array == right).mean(axis=0)
    across -= left.axis * (across @ left.axis)
    across /= np.linalg.norm(across)
    axes = np.column_stack([across, cross(left.axis, across), left.axis])
    chambers = Chambers(found | {"rv": right}, axes, left)
    _with_the_others(box, chambers)
    return chambers
