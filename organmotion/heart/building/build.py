"""What `heart shape` builds: a heart or another organ, from a scan or from a user's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.geometry.heart_names import structure_named
from organmotion.geometry.image import Image, View
from organmotion.heart.building.breath_holds import off_the_line
from organmotion.heart.building.chambers import Chambers, find_chambers
from organmotion.heart.building.find_heart import check_stack
from organmotion.heart.building.from_scan import Outlined, heart_numbering
from organmotion.heart.building.long_axis import LongAxes, read_long_axes
from organmotion.heart.building.slice_repair import sound_crop
from organmotion.heart.building.whole_heart import whole_heart
from organmotion.heart.checks.shape_verdict import UNCHECKED, judge_heart
from organmotion.heart.measures.function import volumes_ml
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.crop import THINNEST_SLICE_MM, stack_grid
from organmotion.heart.representation.heart import Heart
from organmotion.io.image.labels import as_labels
from organmotion.io.image.segmentation import Segment
from organmotion.meshing.label_map import Organ, mesh_labels
from organmotion.threads import one_blas_thread
from organmotion.verdict import Verdict

# A stack is no short-axis one if the long axis is further than this from its normal.
_MOST_TILT_DEGREES = 43.0


@dataclass(frozen=True)
class Choices:
    """The study's long-axis `views`, which are read at the stack's `phase` of the beat.

    `segments` have the names of the user's labels. Without `whole`, only a stack makes a heart.
    """

    align_slices: bool = True
    views: Sequence[View] = ()
    phase: float = 0
    segments: Mapping[int, Segment] = field(default_factory=dict)
    whole: bool = True


@dataclass(frozen=True)
class Built:
    """`views` are those that were used, moved into line. `notes` go into the report."""

    organ: Organ
    views: Sequence[View] = ()
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        return (isinstance(self.organ, Heart) and self.organ.verdict) or Verdict()

    def results(self) -> dict[str, Any]:
        mesh = self.organ.mesh
        volumes = volumes_ml(mesh.surfaces(), mesh.points, self.organ.structures)
        counts = {"tetrahedra": len(mesh.tets)}
        return self.verdict.report() | self.verdict.vouched(volumes) | counts | self.notes


def _is_short_axis_mri(image: Image) -> bool:
    try:
        check_stack(image.as_stack())
    except InputError:
        return False
    return True


def _check_placed(labels: Image, image: Image) -> None:
    """Labels with the scan's voxel counts were drawn on its voxels, so they must lie on them."""
    ours, scan = labels.grid, image.grid
    if sorted(ours.size) == sorted(scan.size):
        scaled = not np.allclose(np.sort(ours.spacing), np.sort(scan.spacing), rtol=0.02)
        unplaced = not ours.origin.any() and np.array_equal(ours.direction, np.eye(3))
        if scaled or (unplaced and np.linalg.norm(ours.centre - scan.centre) > scan.spacing.max()):
            raise InputError(
                "misses the scan: it has the scan's size, but another spacing or position. "
                "Was it saved without its geometry?"
            )
    if not scan.holds(labels.points_where(labels.array > 0).mean(axis=0)):
        raise InputError("lies outside the image. Do the two belong together?")


def _refuse_views(choices: Choices) -> None:
    if any(view.given for view in choices.views):
        raise InputError("is no short-axis heart, so it takes no long-axis views.")


def _named(segments: Mapping[int, Segment]) -> dict[str, int]:
    """The structures that just one segment claims to be."""
    claims = {value: structure_named(each.name, each.tags) for value, each in segments.items()}
    names = list(claims.values())
    return {name: value for value, name in claims.items() if name and names.count(name) == 1}


def _is_a_stack(image: Image, chambers: Chambers, choices: Choices) -> bool:
    """Whether three labels are short-axis outlines, and not a shape that is worth keeping."""
    grid = stack_grid(image.grid)
    across = abs(grid.normal @ chambers.left.axis) > np.cos(np.radians(_MOST_TILT_DEGREES))
    fine = grid.spacing[2] < THINNEST_SLICE_MM and as_labels(image) is not None
    return bool(choices.views or (across and not fine))


def _whole_heart(labels: Image, image: Image, chambers: Chambers, choices: Choices) -> Built:
    _refuse_views(choices)
    names = {value: each.name for value, each in choices.segments.items()}
    heart, notes = whole_heart(image, labels, chambers, names)
    return Built(heart, notes=notes)


def _other_organ(labels: Image, image: Image, choices: Choices) -> Built:
    _refuse_views(choices)
    organ = mesh_labels(labels, image.grid)
    lost = np.setdiff1d(labels.label_values(), organ.mesh.labels)
    return Built(organ, notes={"left_out": lost.tolist()})


def _heart(
    image: Image, labels: Image | None, networks: Networks, choices: Choices, name: str
) -> Built:
    with blaming(name):
        sound = sound_crop(image, networks) if labels is None else None
        if labels is not None:
            outlined = Outlined.by_labels(image, labels)
        elif sound is not None:
            outlined = Outlined.by_network(sound.crop, image.grid, networks)
        # Thin slices are one acquisition, and have no breath-holds of their own.
        held = outlined.crop.grid.spacing[2] == stack_grid(image.grid).spacing[2]
        align, offsets = choices.align_slices and held, off_the_line(outlined.outlines) * held
        heart = outlined.heart(networks, offsets if align else None)
    axes = LongAxes([], None, offsets, [])
    if choices.views:
        axes = read_long_axes(
            choices.views, choices.phase, heart, outlined.outlines, offsets, networks
        )
    with blaming(name):
        # Views may carry the base past the slices' outlines, which are what the verdict can check.
        inspection = (
            sound.inspection
            if sound and not heart.shifts
            else networks.quality.inspect(heart.crop.array)
        )
        is_a_map = labels is not None and as_labels(image) is not None
        verdict = (
            UNCHECKED if is_a_map else judge_heart(heart, inspection, sound.lost if sound else None)
        )
        if axes.planes is not None:
            heart = outlined.heart(networks, axes.offsets if align else None, axes.planes)
    notes = {
        "misaligned_slices": [shift.as_dict() for shift in outlined.shifts(axes.offsets * held)],
        "slices_aligned": choices.align_slices,
        "long_axis_views": len(axes.views),
    }
    verdict += Verdict(repairs=tuple(axes.left_out))
    return Built(replace(heart, verdict=verdict, by_shape=is_a_map), axes.views, notes)


@one_blas_thread()
def build(
    scan: tuple[str, Image],
    segmentation: tuple[str, Image] | None,
    networks: Networks,
    choices: Choices | None = None,
) -> Built:
    """Each image comes with the name that starts any message about it."""
    (name, image), choices = scan, choices or Choices()
    if segmentation is None:
        organ = networks.organ
        if organ is None:
            return _heart(image, None, networks, choices, name)
        with blaming(name):
            return _other_organ(organ.segment(image), image, choices)
    name, labels = segmentation
    with blaming(name):
        _check_placed(labels, image)
        table = heart_numbering(labels) if _is_short_axis_mri(image) else None
        chambers = find_chambers(labels, _named(choices.segments)) if choices.whole else None
        if chambers and (table is None or not _is_a_stack(image, chambers, choices)):
            return _whole_heart(labels, image, chambers, choices)
        if table is None:
            return _other_organ(labels, image, choices)
    built = _heart(image, Image(table[labels.array], labels.grid), networks, choices, name)
    read_as = {key: int(np.flatnonzero(table == label)[0]) for key, label in STRUCTURES.items()}
    built.notes["segmentation_labels"] = read_as
    return built
