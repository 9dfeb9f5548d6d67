"""A live view's tools and lesion marks in the scene."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from MedTetSlicerLib.parts import GREY, add_targets
from organmotion.geometry.grid import Array
from organmotion.io.text.landmarks import TO_LPS, Landmarks
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.scene import to_scene
from organmotion.slicer_bridge.scene.record import Record

STALE = {"state": "stale"}
_TOOL, _LESION = (0.0, 1.0, 1.0), (1.0, 0.15, 0.75)


class ToolFeed:
    """A transform node's origin, each time that the node changes."""

    def __init__(self, node: Any) -> None:
        self.name, self._node, self._seen = node.GetName(), node, node.GetTransformToWorldMTime()

    def new_tip(self) -> list[float] | None:
        """In LPS. A tracker that has lost its tool may send the identity, which is no place."""
        node = self._node
        before, self._seen = self._seen, node.GetTransformToWorldMTime()
        if before == self._seen or not node.IsTransformToWorldLinear():
            return None
        own, world = to_scene.ras_matrix(np.eye(4)), to_scene.ras_matrix(np.eye(4))
        node.GetMatrixTransformToParent(own)
        node.GetMatrixTransformToWorld(world)
        tip = np.array([world.GetElement(row, 3) for row in range(3)]) * TO_LPS["RAS"]
        return None if own.IsIdentity() or not tip.any() else list(tip.tolist())


class ToolScene:
    """Point lists that appear when they are first needed.

    Tips lie in the feed, moving marks under the `alignment`, and marks as built under `parent`.
    """

    def __init__(self, record: Record, alignment: Any, parent: Any) -> None:
        self._record, self._parents = record, {"lesions": alignment, "lesions_built": parent}
        self._tools: list[str] = []

    def _points(self, role: str, colour: tuple[float, ...]) -> Any:
        if (node := self._record.get(role)) is None:
            node, parent = add_targets(self._record, role), self._parents.get(role)
            node.SetAndObserveTransformNodeID(parent and parent.GetID())
            node.GetDisplayNode().SetSelectedColor(*colour)
            node.GetDisplayNode().SetColor(*GREY)
            node.GetDisplayNode().SetSliceProjection(role == "tools")
            node.SetDisplayVisibility(role != "lesions_built")
            self._record.gather()
        return node

    def show_tools(self, tools: Mapping[str, Mapping[str, Any]]) -> None:
        """A stale tool stays where it was last seen, in grey, and says so."""
        tips = {name: tool["tip"] for name, tool in tools.items() if tool.get("tip")}
        self._tools += [name for name in tips if name not in self._tools]
        if not self._tools:
            return
        node = self._points("tools", _TOOL)
        state = node.StartModify()
        for number, name in enumerate(self._tools):
            if number >= node.GetNumberOfControlPoints():
                node.AddControlPoint([0, 0, 0], name)
            if name in tips:
                node.SetNthControlPointPosition(number, *(TO_LPS["RAS"] * np.array(tips[name])))
            label = name if name in tips else _("{name} STALE").format(name=name)
            node.SetNthControlPointLabel(number, label)
            node.SetNthControlPointSelected(number, name in tips)
        node.EndModify(state)

    def keep_lesions(self, built: Landmarks) -> None:
        """Marks are only ever added."""
        if len(built.names):
            for role in self._parents:
                node = self._points(role, _LESION)
                known = node.GetNumberOfControlPoints()
                if known < len(built.names):
                    new = Landmarks(built.names[known:], built.points[known:])
                    to_scene.set_points_list(node, new)

    def move_lesions(self, places: Array | None) -> None:
        """In the coordinates of the heart or organ as built. With None, they come to rest."""
        node, built = self._record.get("lesions"), self._record.get("lesions_built")
        if node is None or built is None:
            return
        state = node.StartModify()
        rest = map(built.GetNthControlPointPosition, range(built.GetNumberOfControlPoints()))
        for number, point in enumerate(rest if places is None else places * TO_LPS["RAS"]):
            node.SetNthControlPointPosition(number, *point)
        node.EndModify(state)

    def set_current(self, current: bool) -> None:
        if (node := self._record.get("lesions")) is not None:
            node.GetDisplayNode().SetSelectedColor(*(_LESION if current else GREY))
