"""What an organ's Build and Track take. `check` raises the reason why they cannot run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from MedTetSlicerLib import stored
from MedTetSlicerLib.inputs import check_followed, check_targets
from organmotion.errors import InputError
from organmotion.organ.signal_names import SIGNALS
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.scene import from_scene


@dataclass(frozen=True)
class OrganInputs:
    """What Build takes.

    `scan` is a sequence, a MultiVolume, or a volume with the other `phases` in the order of time.

    `segmentation` and `targets` lie on that volume, or on the sequence's `reference_frame`.
    `transforms` asks for a transform node for each phase.
    """

    scan: Any
    segmentation: Any = None
    targets: Any = None
    phases: Sequence[Any] = ()
    reference_frame: int = 0
    transforms: bool = False
    device: str = "auto"

    def check(self) -> None:
        if self.scan is None:
            raise InputError(_("Choose a 4D scan, or one of its phases."))
        for node in (self.scan, *self.phases):
            from_scene.check_volumes(node)
            if self.phases and from_scene.is_cine(node):
                words = _("{name}: has several frames, so it needs no other phases.")
                raise InputError(words.format(name=node.GetName()))
        count = from_scene.frame_count(self.scan)
        if count + len(self.phases) < 2:
            words = _("{name} is one volume. Tick its other phases, or choose a 4D scan.")
            raise InputError(words.format(name=self.scan.GetName()))
        if not 0 <= self.reference_frame < count:
            words = _("{name}: has frames 0 to {last}.")
            raise InputError(words.format(name=self.scan.GetName(), last=count - 1))
        if self.segmentation is not None and from_scene.is_segmentation(self.segmentation):
            self._check_segments(self.segmentation)
        check_targets(self.targets)

    def _check_segments(self, node: Any) -> None:
        if not from_scene.shown_segments(node):
            raise InputError(_("{name}: has no visible segment.").format(name=node.GetName()))
        drawn_on = node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
        if drawn_on is not None and drawn_on in self.phases:
            words = _("{name} was drawn on {phase}. Choose that as the scan.")
            raise InputError(words.format(name=node.GetName(), phase=drawn_on.GetName()))


@dataclass(frozen=True)
class OrganTrackInputs:
    """What Track takes.

    `organ` is a result's `organ` node. The table's `column` holds `meaning`, a row a frame.
    `targets` lie where the segmentation did when the organ was built.
    """

    organ: Any
    observation: Any = None
    slices: str = ""
    table: Any = None
    column: str = "amplitude"
    meaning: str = "amplitude"
    targets: Any = None

    def check(self) -> None:
        stored.placement(stored.check(self.organ, stored.ORGAN))
        check_followed(self.observation, self.slices, self.table, self.column)
        if self.meaning not in SIGNALS:
            raise InputError(_("A column can mean amplitude or phase."))
        check_targets(self.targets)
