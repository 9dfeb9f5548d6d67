"""From the phases of a scan, and any labels, to an organ that can be tracked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from organmotion.errors import InputError, blaming
from organmotion.geometry.grid import Array
from organmotion.geometry.image import Cine, Image
from organmotion.geometry.transform import Transform
from organmotion.io.image.segmentation import Segmentation
from organmotion.io.images import input_notes
from organmotion.meshing.label_map import mesh_labels
from organmotion.organ.building.averages import mid_position_image, reference_image
from organmotion.organ.building.paths import LabelPath, label_paths
from organmotion.organ.building.phases import Named, as_volume, register_phases
from organmotion.organ.building.structures import Structures, structures_of
from organmotion.organ.model import NO_MESH, BreathingOrgan, is_tissue
from organmotion.organ.modes import Modes
from organmotion.progress import Progress
from organmotion.registration.solver.fold_removal import without_folds
from organmotion.verdict import Verdict

MOST_PHASES = 64
_LEAST_BREATH_MM, _DEEPEST_BREATH_MM = 1.0, 100.0


def phase_transforms(modes: Modes) -> list[Transform]:
    """From the first phase to each, as the modes give it, and without folds."""
    fields = (modes.transform(weights).displacement for weights in modes.weights[1:])
    still, grid = np.zeros_like(modes.fields[0]), modes.grid
    # Folds are found along the grid's own axes.
    axes = grid.direction.astype(np.float32)
    unfolded = (without_folds(each @ axes, grid.spacing[0], still) @ axes.T for each in fields)
    return [Transform(each, grid) for each in (still, *unfolded)]


@dataclass(frozen=True, eq=False)
class Built:
    """An organ, with the `phases` and `structures` that made it, and a transform to each phase."""

    organ: BreathingOrgan
    phases: list[Image]
    structures: Structures | None
    transforms: list[Transform]
    notes: dict[str, list[str]]

    @property
    def to_mid_position(self) -> Transform:
        return Transform(self.organ.modes.fields[0], self.organ.modes.grid)

    def mid_position(self) -> Image:
        return mid_position_image(self.phases, self.transforms, self.to_mid_position)

    @cached_property
    def vertices(self) -> list[Array]:
        """Of the mesh, in each phase."""
        return [transform(self.organ.mesh.points) for transform in self.transforms]

    @cached_property
    def paths(self) -> dict[int, LabelPath]:
        given = self.structures
        return {} if given is None else label_paths(self.organ, self.transforms, given)

    def results(self) -> dict[str, Any]:
        organ, verdict = self.organ, self.organ.verdict
        labels = {
            f"label{label}": {"name": path.name or None} | verdict.vouched(path.measures())
            for label, path in self.paths.items()
        }
        return {
            **verdict.report(),
            "phases": len(self.phases),
            "modes": len(organ.modes),
            **verdict.vouched({"breath_mm": organ.breath_mm}),
            "phase_amplitudes": organ.modes.depth(organ.modes.weights).round(3).tolist(),
            "labels": labels,
            "left_out": [label for label in self.paths if label not in organ.structures.values()],
            **self.notes,
        }


def _phases_of(scans: Sequence[tuple[str, Cine]]) -> list[Named]:
    phases = [
        (name if len(cine) == 1 else f"{name}, phase {number}", image)
        for name, cine in scans
        for number, image in enumerate(cine.frames())
    ]
    if len(phases) < 2:
        which = f"{phases[0][0]}: is one volume. " if phases else ""
        raise InputError(f"{which}Motion needs a 4D scan, or two or more volumes.")
    if len(phases) > MOST_PHASES:
        raise InputError(f"The scans have {len(phases)} phases; the limit is {MOST_PHASES}.")
    first = phases[0][1].grid
    for name, image in phases[1:]:
        if 1 in (*first.size, *image.grid.size) and not image.grid.same_as(first):
            raise InputError(f"{name}: if a phase is one slice, all must be that same slice.")
    return phases


def build(
    scans: Sequence[tuple[str, Cine]],
    labels: tuple[str, Image | Segmentation] | None,
    device: str,
    progress: Progress,
) -> Built:
    """The named scans' frames are the phases, in order. Labels lie on the first."""
    phases, mesh, structures = _phases_of(scans), NO_MESH, None
    images = [image for _, image in phases]
    if labels is not None:
        with progress.stage("mesh"), blaming(labels[0]):
            structures = structures_of(labels[1], images[0].grid)
            mesh = mesh_labels(structures.labels, images[0].grid).mesh
    with progress.stage("register"):
        fields, grid, verdict = register_phases(phases, device, progress.advance)
    with progress.stage("modes"):
        modes = Modes.of(fields, grid, is_tissue(as_volume(images[0]), grid.points()))
        transforms = phase_transforms(modes)
        scan = reference_image(images, transforms)
    breath_mm = BreathingOrgan(mesh, images[0].grid, scan, modes, verdict).breath_mm
    if breath_mm > _DEEPEST_BREATH_MM and verdict.passed:
        reason = f"the phases lie {breath_mm:.0f} mm apart, which is no breath: align them first"
        verdict += Verdict((reason,))
    if breath_mm < _LEAST_BREATH_MM:
        verdict += Verdict(warnings=("the phases hardly differ, so they tell little of a breath",))
    organ = BreathingOrgan(mesh, images[0].grid, scan, modes, verdict)
    notes = input_notes(
        scan=[cine for _, cine in scans], segmentation=structures and structures.labels
    )
    return Built(organ, images, structures, transforms, notes)
