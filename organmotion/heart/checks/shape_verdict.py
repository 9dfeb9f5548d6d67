"""The verdict on a heart as built: is its scan legible and whole, and does the mesh match it?"""

import numpy as np
from scipy import ndimage

from organmotion.errors import InputError
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import LV, RV
from organmotion.heart.checks.second_opinion import compare_readings
from organmotion.heart.networks.quality_network import ILLEGIBLE, Inspection
from organmotion.heart.representation.crop import slice_numbers, stack_grid
from organmotion.heart.representation.heart import Heart
from organmotion.verdict import Verdict, numbered

_MOST_TILT_DEGREES = 18.0
# The shares of the RV and the LV that may seem to lie beyond each end. Many sound stacks start
# within the LV, so the base is less plain.
_MOST_BEYOND = {"base": (0.35, 0.22), "apex": (0.15, 0.06)}
_WIDEST_SPACING_MM, _WIDEST_GAP_MM = 19.0, 25.0
_MOST_AT_THE_EDGE = 0.03
# How far the RV's and the LV's volumes may be from the second opinion.
_MOST_DISAGREEMENT = (0.25, 0.09)
_LEAST_DICE = 0.5
_SAME_PICTURE = 0.7
UNCHECKED = Verdict(warnings=("the labels were not checked, since the scan is no cine MRI",))


def _drawn(heart: Heart, inspection: Inspection) -> Array:
    """The mesh's labels on the inspection's pixels."""
    crop, shape = heart.crop.grid, inspection.labels.shape
    spacing = crop.spacing * crop.size / shape[::-1]
    return heart.drawn(
        heart.mesh.points, Grid.centred(crop.centre, shape[::-1], spacing, crop.direction)
    )


def is_legible(heart: Heart, inspection: Inspection) -> bool:
    """Whether its scan is a cine MRI that the networks can read. A user's labels need none."""
    holding = _drawn(heart, inspection).max(axis=(1, 2)) > 0
    return bool(inspection.is_legible(holding) and inspection.damaged[holding].mean() < 0.5)


def _refuse_one_plane(heart: Heart, labels: Array) -> None:
    """Around the heart, the frames of one slice are the same picture, and slices never are."""
    around = ~ndimage.binary_dilation(labels.any(axis=0), iterations=2)
    pixels = heart.crop.binned_for(2 * heart.crop.grid.spacing * (1, 1, 0)).array[:, around]
    pixels = pixels[np.ptp(pixels, axis=1) > 0]
    if (labels == LV).any(axis=(1, 2)).all() and np.corrcoef(pixels).min() > _SAME_PICTURE:
        raise InputError("its slices all show one plane. Are they the frames of a single slice?")


def _coverage(heart: Heart, inspection: Inspection, labels: Array) -> Verdict:
    crop, scan = heart.crop.grid, stack_grid(heart.grid)
    areas = np.count_nonzero(labels | inspection.labels, axis=(1, 2))
    beyond = inspection.beyond_the_base(0, areas), (areas[-1] > 0) * inspection.beyond[-1, 1]
    ends = zip(_MOST_BEYOND, slice_numbers(crop, heart.grid)[[0, -1]], beyond, strict=True)
    index = scan.to_index(heart.mesh.points)[:, :2]
    at_the_edge = ((index < 0.5) | (index > np.subtract(scan.size[:2], 1.5))).any(axis=1).mean()
    return Verdict.of(
        [
            *(
                (
                    (shares > _MOST_BEYOND[end]).any(),
                    f"the stack ends at slice {n}, short of the {end}",
                )
                for end, n, shares in ends
            ),
            (at_the_edge > _MOST_AT_THE_EDGE, "the edge of the picture cuts off part of the heart"),
            (
                crop.spacing[2] > _WIDEST_SPACING_MM,
                f"slices that are {crop.spacing[2]:.0f} mm apart give no volumes",
            ),
        ]
    )


def _lost_slices(heart: Heart, labels: Array, lost: Array) -> Verdict:
    if not len(lost):
        return Verdict()
    numbers = slice_numbers(heart.crop.grid, heart.grid)
    filled = np.isin(numbers, lost) & labels.any(axis=(1, 2))
    runs, step = np.bincount(ndimage.label(filled)[0])[1:], heart.crop.grid.spacing[2]
    too_many = len(runs) and (
        step * (runs.max() + 1) > _WIDEST_GAP_MM or step * runs.sum() > _WIDEST_GAP_MM
    )
    words = f"blank or corrupt, and left out: {numbered('slice', lost.tolist())}"
    return Verdict.of(
        [(too_many, "too much of the heart is in blank or corrupt slices")]
    ) + Verdict(repairs=(words,))


def _legibility(heart: Heart, inspection: Inspection, labels: Array) -> Verdict:
    holding = labels.max(axis=(1, 2)) > 0
    tilt = np.degrees(np.arcsin(np.median(inspection.tilt[holding])))
    damaged = slice_numbers(heart.crop.grid, heart.grid)[holding & inspection.damaged].tolist()
    return Verdict.of(
        [
            (not inspection.is_legible(holding), f"the scan {ILLEGIBLE}"),
            (tilt > _MOST_TILT_DEGREES, "the slices do not lie across the heart's long axis"),
            (damaged, f"the heart is blank or corrupt in {damaged and numbered('slice', damaged)}"),
        ]
    )


def _second_opinion(inspection: Inspection, labels: Array) -> Verdict:
    verdict = Verdict()
    for name, label, most in zip(("RV", "LV"), (RV, LV), _MOST_DISAGREEMENT, strict=True):
        ours, theirs = (np.sum(each == label, axis=(1, 2)) for each in (labels, inspection.labels))
        verdict += compare_readings(
            ours, theirs, max(ours.sum(), theirs.sum()), most, f"the {name}"
        )
    return verdict


def judge_heart(heart: Heart, inspection: Inspection, lost: Array | None = None) -> Verdict:
    """`lost` are the scan's slices that were left out of the crop.

    A user's labels are taken at their word, unless the scan shows the heart elsewhere.
    """
    labels = _drawn(heart, inspection)
    if heart.reader is not None:
        _refuse_one_plane(heart, labels)
        verdict = _legibility(heart, inspection, labels)
        if lost is not None:
            verdict += _lost_slices(heart, labels, lost)
        if verdict.passed:
            verdict += _coverage(heart, inspection, labels)
        return verdict + _second_opinion(inspection, labels) if verdict.passed else verdict
    if not is_legible(heart, inspection):
        return UNCHECKED
    agreed = np.count_nonzero((labels > 0) & (labels == inspection.labels))
    if 2 * agreed < _LEAST_DICE * (np.count_nonzero(labels) + np.count_nonzero(inspection.labels)):
        raise InputError("misses the heart in the scan. Do the two belong together?")
    return _coverage(heart, inspection, labels)
