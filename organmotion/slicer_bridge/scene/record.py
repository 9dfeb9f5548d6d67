"""A result in the scene: a folder of nodes, and one node that knows each by its role."""

from __future__ import annotations

import json
from typing import Any

from organmotion.errors import InputError
from organmotion.slicer_bridge.i18n import tr as _

FORMAT_VERSION = 1
KIND_ATTRIBUTE = "OrganMotion.Result"


class Record:
    """The node that lists a result's other nodes.

    All of it is saved with the scene.
    """

    def __init__(self, node: Any) -> None:
        if int(node.GetParameter("format_version") or 0) > FORMAT_VERSION:
            words = _("{name} needs a newer release of OrganMotion.")
            raise InputError(words.format(name=node.GetName()))
        self.node, self.scene = node, node.GetScene()
        self._added: list[Any] = []
        self._folder = None

    @classmethod
    def create(cls, scene: Any, kind: str, name: str) -> Record:
        node = scene.CreateNodeByClass("vtkMRMLScriptedModuleNode")
        node.UnRegister(None)
        node.SetName(scene.GenerateUniqueName(name))
        node.SetHideFromEditors(False)
        node.SetAttribute(KIND_ATTRIBUTE, kind)
        node.SetParameter("format_version", str(FORMAT_VERSION))
        scene.AddNode(node)
        record = cls(node)
        record._added.append(node)
        return record

    def gather(self) -> None:
        """Put the nodes that were added into a folder. A folder is no node, so this comes last."""
        hierarchy = self.scene.GetSubjectHierarchyNode()
        if self._folder is None and self.node not in self._added:
            self._folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(self.node)) or None
        if self._folder is None:
            self._folder = hierarchy.CreateFolderItem(
                hierarchy.GetSceneItemID(), self.node.GetName()
            )
            hierarchy.SetItemExpanded(self._folder, False)
        for node in self._added:
            if not node.GetHideFromEditors():
                hierarchy.SetItemParent(hierarchy.CreateItem(self._folder, node), self._folder)
        self._added.clear()

    @classmethod
    def chosen(cls, node: Any) -> Record | None:
        """None for no node, or for one that this release cannot read."""
        try:
            return node and cls(node)
        except InputError:
            return None

    @classmethod
    def every(cls, scene: Any, kind: str) -> list[Record]:
        nodes = scene.GetNodesByClass("vtkMRMLScriptedModuleNode")
        nodes.UnRegister(None)
        found = (cls.chosen(node) for node in nodes if node.GetAttribute(KIND_ATTRIBUTE) == kind)
        return [record for record in found if record is not None]

    def add(self, role: str, kind: str, name: str = "") -> Any:
        """A new node, named after the result."""
        full_name = self.scene.GenerateUniqueName(f"{self.node.GetName()} {name or role}")
        node = self.scene.AddNewNodeByClass(kind, full_name)
        self.link(role, node)
        self._added.append(node)
        return node

    def link(self, role: str, node: Any) -> None:
        """Refer to a node, and leave it where it is."""
        if node is not None and node.GetScene() is not None:
            self.node.AddNodeReferenceID(role, node.GetID())

    def get(self, role: str) -> Any:
        """None if there is none, or the user deleted it."""
        return self.node.GetNodeReference(role)

    def all(self, role: str) -> list[Any]:
        count = self.node.GetNumberOfNodeReferences(role)
        return [node for n in range(count) if (node := self.node.GetNthNodeReference(role, n))]

    def keep_text(self, role: str, text: str) -> None:
        node = self.add(role, "vtkMRMLTextNode")
        node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
        node.SetText(text)

    def text(self, role: str) -> str | None:
        node = self.get(role)
        return None if node is None else str(node.GetText())

    @property
    def facts(self) -> dict[str, Any]:
        return dict(json.loads(self.node.GetParameter("facts") or "{}"))

    @facts.setter
    def facts(self, facts: dict[str, Any]) -> None:
        self.node.SetParameter("facts", json.dumps(facts))
