"""What a registration takes and gives. `check` raises the reason why it cannot run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from organmotion.errors import InputError
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import model_folders
from organmotion.slicer_bridge.scene import from_scene

# Each preset's method and cloud.
PRESETS = {
    "auto": ("optimise", "auto"),
    "vessels": ("optimise", "vessels"),
    "edges": ("optimise", "edges"),
    "solids": ("optimise", "solids"),
    "surfaces": ("optimise", "surfaces"),
    "multistep": ("multistep", "auto"),
    "two-step": ("two-step", "auto"),
    "adapt": ("adapt", "auto"),
}


@dataclass(frozen=True)
class Outputs:
    """What a registration is to add to the scene.

    `transform` and `warped` are True for a new node, or a node to fill, or False.

    `deform` has segmentations, models or volumes that lie on the moving scan.
    """

    transform: Any = True
    warped: Any = False
    deform: Sequence[Any] = ()
    clouds: bool = False
    jacobian: bool = False
    report: bool = False


@dataclass(frozen=True)
class RegistrationInputs:
    """The nodes and choices of one registration.

    Scans and masks are volume or segmentation nodes; landmarks are point lists.

    `initial_transform` is one under which the moving scan would be roughly aligned.
    """

    fixed: Any
    moving: Any
    fixed_mask: Any = None
    moving_mask: Any = None
    fixed_landmarks: Any = None
    moving_landmarks: Any = None
    initial_transform: Any = None
    preset: str = "auto"
    outputs: Outputs = field(default_factory=Outputs)
    device: str = "auto"
    model: str | Path = ""

    def _check_scans(self) -> None:
        fixed, moving = self.fixed, self.moving
        if fixed is None or moving is None or fixed is moving:
            raise InputError(_("Choose a fixed scan and another, moving one."))
        if from_scene.is_segmentation(fixed) != from_scene.is_segmentation(moving):
            raise InputError(_("Choose two volumes or two segmentations, not one of each."))
        if not from_scene.is_segmentation(fixed):
            from_scene.check_volumes(fixed)
            from_scene.check_volumes(moving)
        elif not {*from_scene.segment_names(fixed).values()} & {
            *from_scene.segment_names(moving).values()
        }:
            raise InputError(_("Segments are matched by name, but no name is in both."))

    def _check_landmarks(self) -> None:
        lists = [node for node in (self.fixed_landmarks, self.moving_landmarks) if node is not None]
        if lists and (len(lists) == 1 or lists[0] is lists[1]):
            raise InputError(_("Choose a list of landmarks for each scan, or none."))
        counts = [node.GetNumberOfControlPoints() for node in lists]
        if lists and counts[0] != counts[1]:
            words = _("{0}: has {2} landmarks, but {1} has {3}. The lists must match row by row.")
            raise InputError(words.format(*(node.GetName() for node in lists), *counts))

    def _check_outputs(self) -> None:
        outputs, used = self.outputs, [self.fixed, self.moving, self.fixed_mask, self.moving_mask]
        if not isinstance(outputs.warped, bool):
            if outputs.warped in [*used, *outputs.deform]:
                raise InputError(_("The output volume would overwrite an input. Choose another."))
            if from_scene.is_segmentation(self.moving):
                raise InputError(_("A warped segmentation needs a new node, not a volume."))
        if not isinstance(outputs.transform, bool):
            placed = [node for node in used if node is not None]
            if outputs.transform is self.initial_transform or any(
                from_scene.lies_under(node, outputs.transform) for node in placed
            ):
                raise InputError(_("The output transform is in use by an input. Choose another."))

    def check(self) -> None:
        self._check_scans()
        self._check_landmarks()
        self._check_outputs()
        if self.preset not in PRESETS:
            raise InputError(_("There is no preset {name}.").format(name=self.preset))
        if model_folders(self.model) and PRESETS[self.preset][0] == "optimise":
            raise InputError(_("Your own model needs a network preset."))
