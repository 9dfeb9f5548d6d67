"""Painting a heart: aligning an image, reading it in the wall, and measuring the scar."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from organmotion.errors import InputError
from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import MYOCARDIUM
from organmotion.geometry.image import Image
from organmotion.heart.painting.alignment import Alignment, aligned, as_placed, without_padding
from organmotion.heart.painting.samples import Reading, WallSamples
from organmotion.heart.painting.scar import Remote, Rule, scar_measures, scar_of, threshold_of
from organmotion.heart.representation.heart import Heart
from organmotion.io.image.labels import as_labels
from organmotion.io.images import input_notes
from organmotion.progress import Progress
from organmotion.threads import one_blas_thread
from organmotion.verdict import Verdict

Named = tuple[str, Image]
_HIGHEST_CLASS, _LEAST_SEEN, _NEARLY_ALL = 32, 0.05, 0.9
_LEAST_BLOOD_SD, _IMPLAUSIBLE_SHARE = 1.0, 0.6


@dataclass(frozen=True)
class PaintChoices:
    """How scar is told from the rest, and whether the image is aligned or taken as placed."""

    rule: Rule = field(default_factory=Rule)
    align: bool = True


@dataclass(frozen=True, eq=False)
class Painted:
    """`heart` has no paint if the verdict has failed. `labels` and `scar` are on `image`'s grid."""

    heart: Heart
    image: Image
    labels: Array
    scar: Array | None
    results: dict[str, Any]
    segments: list[dict[str, Any]]


def _classes(image: Image) -> Array:
    """The values above 0 of a mask or label map, and none for an image."""
    labels = as_labels(image)
    values = np.empty(0) if labels is None else labels.label_values()
    return values if len(values) == 1 or values.max(initial=0) <= _HIGHEST_CLASS else values[:0]


def _alignment(
    heart: Heart, wall: WallSamples, guide: Named, choices: PaintChoices, progress: Progress
) -> Alignment:
    if not choices.align:
        return as_placed("as was asked")
    if len(_classes(guide[1])) or not guide[1].array.any():
        return as_placed("since a mask or label map shows no anatomy")
    if min(guide[1].grid.size) == 1:
        return as_placed("since one slice cannot be aligned")
    return aligned(heart, wall, guide, progress)


def _scar(reading: Reading, rule: Rule, is_map: bool) -> tuple[Array | None, dict[str, Any], str]:
    """Which samples are scar, the numbers behind that, and what the user should know."""
    if rule.method == "none":
        return None, {}, ""
    if rule.method == "value":
        return scar_of(reading, rule.number, is_map), {"scar_threshold": rule.number}, ""
    if is_map:
        return None, {}, "scar was not measured, since a label map needs a number as its threshold"
    remote = Remote.of(reading)
    if reading.blood is None or reading.blood <= remote.level + _LEAST_BLOOD_SD * remote.sd:
        why = "healthy wall is not darker than blood, as it is in late enhancement"
        return None, {}, f"scar was not measured, since {why}: give a number as the threshold"
    threshold = threshold_of(rule, reading, remote, reading.blood)
    numbers = {"scar_threshold": threshold, "remote_value": remote.level, "remote_sd": remote.sd}
    note = "nothing in the wall is bright enough to be scar" * (threshold is None)
    return scar_of(reading, threshold, False), numbers, note


def _on_vertices(heart: Heart, reading: Reading, blend: bool) -> Heart:
    mesh = heart.mesh
    own, paint = np.unique(mesh.tets[mesh.labels == MYOCARDIUM]), np.full(len(mesh.points), np.nan)
    paint[own] = reading.at(mesh.points[own], 4 if blend else 1)
    return replace(heart, mesh=replace(mesh, paint=paint.astype(np.float32)))


def _scar_mask(image: Image, labels: Array, reading: Reading, scar: Array) -> Array:
    mask, inside = np.zeros(labels.shape, np.uint8), labels == MYOCARDIUM
    seen = reading.seen
    mask[inside] = scar[seen][KDTree(reading.places[seen]).query(image.points_where(inside))[1]]
    return mask


@one_blas_thread()
def paint(
    heart: Heart, scan: Named, guide: Named | None, choices: PaintChoices, progress: Progress
) -> Painted:
    """A `guide` lies in the scan's space, and is aligned in its stead."""
    (name, image), rule = scan, choices.rule
    if guide is not None and not choices.align:
        raise InputError(f"{guide[0]}: cannot guide an alignment that is turned off.")
    classes = _classes(image)
    is_map = bool(len(classes)) or not image.array.any()
    if is_map and len(classes) <= 1 and rule.method in ("fwhm", "sd"):
        rule = Rule("value", float(classes.max(initial=1)))
    with progress.stage("wall"):
        wall = WallSamples(heart)
    alignment = _alignment(heart, wall, guide or scan, choices, progress)
    with progress.stage("paint"):
        # In a mask or a dose, a blank slice is a true zero.
        zeros_count = is_map or (alignment.how == "none" and rule.method in ("value", "none"))
        shown = image if zeros_count else without_padding(image)
        reading = Reading.of(wall, shown, alignment.mapping, blend=not is_map)
        seen = float(reading.seen.mean())
        if not seen and alignment.how == "none":
            raise InputError(f"{name}: misses the heart's wall. Do the two belong together?")
        verdict = Verdict((heart.verdict or Verdict()).reasons) + alignment.verdict
        verdict += Verdict.of([(seen < _LEAST_SEEN, f"the image shows {seen:.0%} of the wall")])
        scar, numbers, note = _scar(reading, rule, is_map) if verdict.passed else (None, {}, "")
        if scar is not None and rule.method != "value" and scar.mean() > _IMPLAUSIBLE_SHARE * seen:
            reason = (
                f"{scar.mean() / seen:.0%} of the wall is as bright as scar, so it lies on blood"
            )
            verdict, scar, numbers = verdict + Verdict((reason,)), None, {}
        part = f"the image shows {seen:.0%} of the wall, and the measures are of that part alone"
        notes = note, part * (verdict.passed and seen < _NEARLY_ALL)
        verdict += Verdict(warnings=tuple(filter(None, notes)))
        totals, segments = scar_measures(reading, scar, verdict.passed)
        labels = heart.drawn(alignment.mapping(heart.mesh.points), image.grid)
        if shown is not image:
            drawn = labels > 0
            labels[drawn] *= shown.grid.holds(image.points_where(drawn))
        mask = None if scar is None else _scar_mask(image, labels, reading, scar)
        bare = replace(heart, mesh=replace(heart.mesh, paint=None))
        heart = _on_vertices(heart, reading, not is_map) if verdict.passed else bare
    results = verdict.report() | totals | {"scar_method": str(rule)}
    results |= dict.fromkeys(("scar_threshold", "remote_value", "remote_sd")) | numbers
    results |= verdict.vouched({"wall_seen_percent": 100 * seen}) | {"aligned_by": alignment.how}
    results |= {"orientation_known": bool(wall.ventricle.oriented)}
    results |= input_notes(image=image, align_by=guide and guide[1])
    return Painted(heart, image, labels, mask, results, segments)
