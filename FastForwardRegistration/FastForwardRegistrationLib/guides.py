"""Adding a guide pair with two clicks: one on the fixed scan, and then one on the moving scan."""

from typing import Any

import numpy as np

from organmotion.io.text.landmarks import TO_LPS
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.scene import from_scene, views

_LIST = "vtkMRMLMarkupsFiducialNode"
_COLOURS = {"fixed": (0.2, 0.55, 1.0), "moving": (1.0, 0.55, 0.1)}


class GuidePlacer:
    """`side` is the scan on which the next click is awaited, if on any."""

    def __init__(self, scene: Any, settings: Any) -> None:
        self._scene, self._settings = scene, settings
        self.side = ""
        self._count = 0

    def _points(self, side: str) -> Any:
        if self._settings[f"{side}_guides"] is None:
            node = self._scene.AddNewNodeByClass(
                _LIST, self._scene.GenerateUniqueName(f"{side} guides")
            )
            node.CreateDefaultDisplayNodes()
            node.SetControlPointLabelFormat("%d")
            if (display := node.GetDisplayNode()) is not None:
                display.SetSelectedColor(*_COLOURS[side])
            self._settings[f"{side}_guides"] = node
        return self._settings[f"{side}_guides"]

    def _interaction(self) -> Any:
        return self._scene.GetSingletonNode("Singleton", "vtkMRMLInteractionNode")

    def _await(self, side: str) -> None:
        points, scan = self._points(side), self._settings[side]
        self.side, self._count = side, points.GetNumberOfDefinedControlPoints()
        if scan is not None and not from_scene.is_segmentation(scan):
            views.show_layers(self._scene, [(scan, 1)])
        selection = self._scene.GetSingletonNode("Singleton", "vtkMRMLSelectionNode")
        selection.SetReferenceActivePlaceNodeClassName(_LIST)
        selection.SetActivePlaceNodeID(points.GetID())
        interaction = self._interaction()
        interaction.SetPlaceModePersistence(0)
        interaction.SetCurrentInteractionMode(interaction.Place)

    def begin(self) -> None:
        """A pair that was left half done is finished first."""
        counts = [self._points(side).GetNumberOfDefinedControlPoints() for side in _COLOURS]
        self._await("moving" if counts[0] > counts[1] else "fixed")

    def advance(self, transform: Any) -> bool:
        """Go on if the click has come, and say whether the placing has ended.

        `transform` is the last result's, which tells where on the moving scan to look.
        """
        if not self.side:
            return False
        points, interaction = self._settings[f"{self.side}_guides"], self._interaction()
        placed = points is not None and points.GetNumberOfDefinedControlPoints() > self._count
        if not placed and interaction.GetCurrentInteractionMode() == interaction.Place:
            return False
        if not placed or self.side == "moving":
            self.side = ""
            return True
        place = points.GetNthControlPointPositionWorld(self._count)
        if transform is not None:
            place = transform.GetTransformFromParent().TransformPoint(place)
        for view in views.SLICE_VIEWS:
            views.aim_view(self._scene, view, np.array(place) * TO_LPS["RAS"])
        self._await("moving")
        return False

    def hint(self) -> str:
        return {
            "": "",
            "fixed": _("Click a clear feature on the fixed scan, where the alignment is wrong."),
            "moving": _("Now click the same feature on the moving scan, and press Apply."),
        }[self.side]
