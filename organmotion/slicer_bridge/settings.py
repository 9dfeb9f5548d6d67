"""A form's fields, kept in its module's parameter node, and so in the saved scene."""

from collections.abc import Mapping
from typing import Any


class Settings:
    """A form's fields by name.

    A field whose default is None holds a node, and one whose default is a list holds several.
    """

    def __init__(self, scene: Any, module: str, defaults: Mapping[str, Any]) -> None:
        self._scene, self._module, self.defaults = scene, module, defaults

    @property
    def node(self) -> Any:
        node = self._scene.GetSingletonNode(self._module, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = self._scene.CreateNodeByClass("vtkMRMLScriptedModuleNode")
            node.UnRegister(None)
            node.SetName(self._module)
            node.SetSingletonTag(self._module)
            node.SetAttribute("ModuleName", self._module)
            node = self._scene.AddNode(node)
        return node

    def __getitem__(self, field: str) -> Any:
        node, default = self.node, self.defaults[field]
        if default is None:
            return node.GetNodeReference(field)
        if isinstance(default, list):
            count = node.GetNumberOfNodeReferences(field)
            return [each for n in range(count) if (each := node.GetNthNodeReference(field, n))]
        if not node.HasParameter(field):
            return default
        text = node.GetParameter(field)
        return text == "True" if isinstance(default, bool) else type(default)(text)

    def __setitem__(self, field: str, value: Any) -> None:
        node, default = self.node, self.defaults[field]
        if value == self[field]:
            return
        if default is None:
            node.SetNodeReferenceID(field, value and value.GetID())
        elif isinstance(default, list):
            node.RemoveNodeReferenceIDs(field)
            for each in value:
                node.AddNodeReferenceID(field, each.GetID())
        else:
            node.SetParameter(field, str(value))


def fill_in(scene: Any, module: str, nodes: Mapping[str, Any]) -> None:
    """Choose nodes, or words, in a module's form, whether or not it is open."""
    blank = {field: "" if isinstance(value, str) else None for field, value in nodes.items()}
    settings = Settings(scene, module, blank)
    for field, node in nodes.items():
        settings[field] = node
