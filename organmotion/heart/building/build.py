"""What `heart shape` builds: a heart or another organ, from a scan or from a user's labels."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.heart_labels import STRUCTURES
from organmotion.geometry.image import Cine, Image
from organmotion.heart.building.breath_holds import Shift, misaligned_slices, realigned
from organmotion.heart.building.find_heart import check_stack
from organmotion.heart.building.from_scan import heart_from_labels, heart_in_crop, heart_numbering
from organmotion.heart.building.slice_repair import sound_crop
from organmotion.heart.checks.shape_verdict import judge_heart
from organmotion.heart.measures.function import structure_names, volumes_ml
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.heart import Heart
from organmotion.meshing.label_map import Organ, mesh_labels
from organmotion.threads import one_blas_thread
from organmotion.verdict import Verdict


@dataclass(frozen=True)
class Built:
    """`notes` go into the report."""

    organ: Organ
    shifts: list[Shift] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        return (isinstance(self.organ, Heart) and self.organ.verdict) or Verdict()

    def results(self) -> dict[str, Any]:
        mesh = self.organ.mesh
        volumes = volumes_ml(mesh.surfaces(), mesh.points, structure_names(self.organ))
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


def _other_organ(labels: Image, image: Image) -> Built:
    organ = mesh_labels(labels, image.grid)
    lost = np.setdiff1d(labels.label_values(), organ.mesh.labels)
    return Built(organ, notes={"left_out": lost.tolist()})


def _heart(image: Image, labels: Image | None, networks: Networks, align: bool) -> Built:
    def heart_of(scan: Image, drawn: Image | None) -> Heart:
        if drawn is not None:
            heart = heart_from_labels(scan, drawn)
            verdict = judge_heart(heart, networks.quality.inspect(heart.crop.array))
        else:
            sound = sound_crop(scan, networks)
            heart = heart_in_crop(sound.crop, scan.grid, networks)
            verdict = judge_heart(heart, sound.inspection, sound.lost)
        return replace(heart, verdict=verdict)

    def in_line(frame: Image, is_labels: bool) -> Image:
        return realigned(
            Cine(frame.array[None], frame.grid), shifts, image.grid, is_labels
        ).frames()[0]

    heart = heart_of(image, labels)
    shifts = misaligned_slices(heart)
    if align and shifts:
        heart = heart_of(in_line(image, False), labels and in_line(labels, True))
    notes = {"misaligned_slices": [shift.as_dict() for shift in shifts], "slices_aligned": align}
    return Built(heart, shifts, notes)


@one_blas_thread()
def build(
    scan: tuple[str, Image],
    segmentation: tuple[str, Image] | None,
    networks: Networks,
    align_slices: bool = False,
) -> Built:
    """Each image comes with the name that starts any message about it."""
    name, image = scan
    if segmentation is None:
        organ = networks.organ
        with blaming(name):
            if organ is not None:
                return _other_organ(organ.segment(image), image)
            return _heart(image, None, networks, align_slices)
    name, labels = segmentation
    with blaming(name):
        _check_placed(labels, image)
        table = heart_numbering(labels) if _is_short_axis_mri(image) else None
        if table is None:
            return _other_organ(labels, image)
        built = _heart(image, Image(table[labels.array], labels.grid), networks, align_slices)
    read_as = {key: int(np.flatnonzero(table == label)[0]) for key, label in STRUCTURES.items()}
    built.notes["segmentation_labels"] = read_as
    return built
