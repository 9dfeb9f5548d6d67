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
    "rigid": ("rigid", "auto"),
    "affine": ("affine", "auto"),
    "multistep": ("multistep", "auto"),
    "two-step": ("two-step", "auto"),
    "adapt": ("adapt", "auto"),
}
NETWORK_PRESETS = ("multistep", "two-step", "adapt")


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
    error_map: bool = False


@dataclass(frozen=True)
class RegistrationInputs:
    """The nodes and choices of one registration.

    Scans, masks, contours, labels and the rigid region are volume or segmentation nodes; landmarks
    and guides are point lists. Landmarks and contours only score the result.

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
    fixed_contours: Any = None
    moving_contours: Any = None
    fixed_guides: Any = None
    moving_guides: Any = None
    fixed_labels: Any = None
    moving_labels: Any = None
    rigid_region: Any = None
    stiffness: float = 1.0

    def pair(self, kind: str) -> list[Any]:
        """The chosen nodes of a kind, the fixed one first. Guide lists may be empty, and unused."""
        nodes = [getattr(self, f"{side}_{kind}") for side in ("fixed", "moving")]
        nodes = [node for node in nodes if node is not None]
        return (
            []
            if kind == "guides" and not any(n.GetNumberOfControlPoints() for n in nodes)
            else nodes
        )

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

    def _check_pairs(self) -> None:
        words = {
            "landmarks": _("Choose a list of landmarks for each scan, or none."),
            "guides": _("Choose a list of guides for each scan, or none."),
            "contours": _("Choose contours for each scan, or none."),
            "labels": _("Choose labels for each scan, or none."),
        }
        for kind, message in words.items():
            if (nodes := self.pair(kind)) and (len(nodes) == 1 or nodes[0] is nodes[1]):
                raise InputError(message)
        for kind, noun in (("landmarks", _("landmarks")), ("guides", _("guides"))):
            counts = [node.GetNumberOfControlPoints() for node in self.pair(kind)]
            if counts and counts[0] != counts[1]:
                unequal = _("{0}: has {2} {4}, but {1} has {3}. The lists must match row by row.")
                raise InputError(
                    unequal.format(*(n.GetName() for n in self.pair(kind)), *counts, noun)
                )

    def _check_outputs(self) -> None:
        outputs, used = self.outputs, [self.fixed, self.moving, self.fixed_mask, self.moving_mask]
        used += [
            self.rigid_region,
            *self.pair("contours"),
            *self.pair("labels"),
            *self.pair("guides"),
        ]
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
        self._check_pairs()
        self._check_outputs()
        if self.preset not in PRESETS:
            raise InputError(_("There is no preset {name}.").format(name=self.preset))
        if model_folders(self.model) and self.preset not in NETWORK_PRESETS:
            raise InputError(_("Your own model needs a network preset."))
