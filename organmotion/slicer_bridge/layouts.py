"""The arrangements of views in which results are shown."""

from typing import Any

HEART_LAYOUT = 18944
_COLOURS = {"Red": "#F34A33", "Green": "#6EB04B", "Yellow": "#EDD54C"}


def _view(kind: str, tag: str, **properties: str) -> str:
    inner = "".join(
        f'<property name="{name}" action="default">{value}</property>'
        for name, value in properties.items()
    )
    return f'<item><view class="vtkMRML{kind}Node" singletontag="{tag}">{inner}</view></item>'


def _heart_layout() -> str:
    red, green, yellow = (
        _view("Slice", name, orientation=orientation, viewlabel=name[0], viewcolor=_COLOURS[name])
        for name, orientation in zip(_COLOURS, ("Axial", "Coronal", "Sagittal"), strict=True)
    )
    rows = [
        red + _view("View", "1", viewlabel="1") + _view("PlotView", "PlotView1", viewlabel="P"),
        green + yellow + _view("TableView", "TableView1", viewlabel="T"),
    ]
    items = "".join(f'<item><layout type="horizontal">{row}</layout></item>' for row in rows)
    return f'<layout type="vertical">{items}</layout>'


def register_layouts(scene: Any) -> Any:
    """At start-up too, since a saved scene names its layout only by number."""
    layout = scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    if layout is not None and not layout.IsLayoutDescription(HEART_LAYOUT):
        layout.AddLayoutDescription(HEART_LAYOUT, _heart_layout())
    return layout


def set_layout(scene: Any, for_heart: bool) -> None:
    layout = register_layouts(scene)
    if layout is not None:
        layout.SetViewArrangement(HEART_LAYOUT if for_heart else layout.SlicerLayoutFourUpView)
