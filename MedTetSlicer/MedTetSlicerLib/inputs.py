"""What a heart's steps, and a live view, take. `check` raises the reason why it cannot run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from MedTetSlicerLib import stored
from MedTetSlicerLib.heart.segments import segments_to_send
from organmotion.errors import InputError, blaming
from organmotion.heart.tracking.signal_names import SIGNALS
from organmotion.io.text.parse import slice_numbers
from organmotion.live.igtl.address import Address
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.job import model_folders
from organmotion.slicer_bridge.scene import from_scene
from organmotion.slicer_bridge.scene.record import Record


def _check_observation(observation: Any, slices: str) -> None:
    if observation is not None:
        from_scene.check_volumes(observation)
    if slices.strip():
        if observation is None:
            raise InputError(_("Choose the images whose slices should be used."))
        with blaming(_("Slices")):
            slice_numbers(slices)


def check_targets(node: Any) -> None:
    """A result's own targets lie wherever its last frame left them."""
    if node is None:
        return
    from_scene.markups_landmarks(node)
    results = stored.every_result(node.GetScene())
    if any(node is each.get(role) for each in results for role in ("targets", "lesions", "tools")):
        words = _("{name}: moves with its result. Choose the points that you marked.")
        raise InputError(words.format(name=node.GetName()))


def check_followed(observation: Any, slices: str, table: Any, column: str) -> None:
    if observation is None and table is None:
        raise InputError(_("Choose images to follow, or a table."))
    _check_observation(observation, slices)
    if table is not None and column not in from_scene.table_columns(table):
        raise InputError(_("Choose the table's column."))


@dataclass(frozen=True)
class HeartInputs:
    """What Build takes.

    `scan` and `observation` are volumes, sequences or MultiVolumes; `slices` is as `2,4,6`.

    `segments` has segment IDs by `lv`, `rv` and `myocardium`, where the match is not to be used.
    `model` is a model folder, or a folder of them. `long_axis` are views, as volumes or sequences;
    by default, those that were loaded with the scan.
    """

    scan: Any
    segmentation: Any = None
    observation: Any = None
    slices: str = ""
    segments: Mapping[str, str] = field(default_factory=dict)
    align_slices: bool = True
    device: str = "auto"
    model: str | Path = ""
    long_axis: Sequence[Any] | None = None

    def is_segmented(self) -> bool:
        return self.segmentation is not None and from_scene.is_segmentation(self.segmentation)

    def source(self) -> Any:
        """The scan, which a segmentation may name itself."""
        if self.scan is not None or not self.is_segmented():
            return self.scan
        node = self.segmentation
        return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())

    def sent_segments(self) -> dict[str, str]:
        """A cine, or a stack with long-axis views, gives only the ventricles."""
        if not self.is_segmented():
            return {}
        scan = self.source()
        whole = not (self.long_axis or (scan is not None and from_scene.is_cine(scan)))
        return segments_to_send(self.segmentation, self.segments, whole)

    def check(self) -> None:
        if self.scan is None and self.segmentation is None:
            raise InputError(_("Choose a scan, or a segmentation."))
        if self.scan is not None:
            from_scene.check_volumes(self.scan)
        for view in self.long_axis or ():
            if view is self.scan:
                raise InputError(_("The scan cannot be its own long-axis view."))
            from_scene.check_volumes(view)
        self.sent_segments()
        _check_observation(self.observation, self.slices)
        model_folders(self.model)


@dataclass(frozen=True)
class TrackInputs:
    """What Track takes.

    `heart` is a result's `heart` node. The table's `column` holds `meaning`, a row a frame.
    """

    heart: Any
    observation: Any = None
    slices: str = ""
    table: Any = None
    column: str = "lv_ml"
    meaning: str = "lv_ml"
    device: str = "auto"
    model: str | Path = ""

    def check(self) -> None:
        stored.placement(stored.check(self.heart, stored.HEART))
        check_followed(self.observation, self.slices, self.table, self.column)
        if self.meaning not in SIGNALS:
            raise InputError(_("A column can mean lv_ml, rv_ml or phase."))
        model_folders(self.model)


@dataclass(frozen=True)
class LiveInputs:
    """`source` is `listen` or `connect`, with an `address`; or `volume` or `replay`, with `images`.

    `heart` is a heart's node, or an organ's. The run's measures are written into `out`. With an
    `address`, `image_name` is a pattern for the images to use, and `push` sends targets, surface
    and state to every peer. `tool` is a transform node whose origin is a tool's tip, and
    `tool_name` a pattern for the feed's own tools.
    """

    heart: Any
    out: str | Path
    source: str = "listen"
    address: str = "18944"
    images: Any = None
    targets: Any = None
    record: bool = False
    device: str = "auto"
    model: str | Path = ""
    image_name: str = ""
    push: bool = False
    tool: Any = None
    tool_name: str = ""

    def built(self) -> Record:
        return stored.check(
            self.heart, stored.ORGAN if stored.is_organ(self.heart) else stored.HEART
        )

    def check(self) -> None:
        stored.placement(self.built())
        if self.source in ("listen", "connect"):
            Address.parse(self.address)
        elif self.source == "replay":
            if self.images is None or not from_scene.is_cine(self.images):
                raise InputError(_("Replaying needs a cine, in step 1 or 2."))
            from_scene.check_volumes(self.images)
        elif self.images is None or from_scene.is_cine(self.images):
            raise InputError(_("Choose the volume that OpenIGTLinkIF updates."))
        check_targets(self.targets)
        if self.tool is not None and not self.tool.IsTransformToWorldLinear():
            words = _("{name}: a tool's transform must be linear.")
            raise InputError(words.format(name=self.tool.GetName()))
        if not str(self.out).strip():
            raise InputError(_("Choose a folder for the measures."))
        model_folders(self.model)
