"""A result in the scene: a folder of nodes, and one node that knows each by its role."""

from __future__ import annotations

import json
from typing import Any

from organmotion.errors import InputError
from organmotion.slicer_bridge.words import tr as _

FORMAT_VERSION = 1
KIND_ATTRIBUTE = "OrganMotion.Result"


class Record:
    """All of it is saved with the scene."""

    def __init__(self, node: Any) -> None:
        if int(node.GetParameter("format_version") or 0) > FORMAT_VERSION:
            words = _("{name} needs a newer release of OrganMotion.")
            raise InputError(words.format(name=node.GetName()))
        self.node, self.scene = node, node.GetScene()

    @classmethod
    def create(cls, scene: Any, kind: str, name: str) -> Record:
        node = scene.CreateNodeByClass("vtkMRMLScriptedModuleNode")
        node.UnRegister(None)
        node.SetName(scene.GenerateUniqueName(name))
        node.SetHideFromEditors(False)
        node.SetAttribute(KIND_ATTRIBUTE, kind)
        node.SetParameter("format_version", str(FORMAT_VERSION))
        scene.AddNode(node)
        hierarchy = scene.GetSubjectHierarchyNode()
        hierarchy.CreateItem(
            hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), node.GetName()), node
        )
        return cls(node)

    @classmethod
    def every(cls, scene: Any, kind: str) -> list[Record]:
        nodes = scene.GetNodesByClass("vtkMRMLScriptedModuleNode")
        nodes.UnRegister(None)
        return [cls(node) for node in nodes if node.GetAttribute(KIND_ATTRIBUTE) == kind]

    def add(self, role: str, kind: str, name: str = "") -> Any:
        """A new node in the folder."""
        full_name = self.scene.GenerateUniqueName(f"{self.node.GetName()} {name or role}")
        node = self.scene.AddNewNodeByClass(kind, full_name)
        self.link(role, node)
        if not node.GetHideFromEditors():
            hierarchy = self.scene.GetSubjectHierarchyNode()
            folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(self.node))
            hierarchy.SetItemParent(hierarchy.CreateItem(folder, node), folder)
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
