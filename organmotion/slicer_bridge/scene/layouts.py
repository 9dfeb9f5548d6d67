"""The arrangements of views in which results are shown."""

from typing import Any

# Each layout's number, and its rows of views.
_LAYOUTS = {
    "heart": (18944, (("Red", "1", "PlotView1"), ("Green", "Yellow", "TableView1"))),
    "live": (18945, (("Red", "Green", "Yellow"), ("1", "PlotView1"))),
}
_COLOURS = {"Red": "#F34A33", "Green": "#6EB04B", "Yellow": "#EDD54C"}


def _view(kind: str, tag: str, **properties: str) -> str:
    inner = "".join(
        f'<property name="{name}" action="default">{value}</property>'
        for name, value in properties.items()
    )
    return f'<item><view class="vtkMRML{kind}Node" singletontag="{tag}">{inner}</view></item>'


def _description(rows: tuple[tuple[str, ...], ...]) -> str:
    views = {"1": _view("View", "1", viewlabel="1")}
    views |= {
        f"{kind}View1": _view(f"{kind}View", f"{kind}View1", viewlabel=kind[0])
        for kind in ("Plot", "Table")
    }
    for (name, colour), way in zip(_COLOURS.items(), ("Axial", "Coronal", "Sagittal"), strict=True):
        views[name] = _view("Slice", name, orientation=way, viewlabel=name[0], viewcolor=colour)
    lines = ("".join(views[name] for name in row) for row in rows)
    items = "".join(f'<item><layout type="horizontal">{line}</layout></item>' for line in lines)
    return f'<layout type="vertical">{items}</layout>'


def register_layouts(scene: Any) -> Any:
    """At start-up too, since a saved scene names its layout only by number."""
    layout = scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    for number, rows in _LAYOUTS.values():
        if layout is not None and not layout.IsLayoutDescription(number):
            layout.AddLayoutDescription(number, _description(rows))
    return layout


def set_layout(scene: Any, name: str) -> None:
    """`heart`, `live`, or `plain` for Slicer's four views."""
    layout = register_layouts(scene)
    if layout is not None:
        layout.SetViewArrangement(
            layout.SlicerLayoutFourUpView if name == "plain" else _LAYOUTS[name][0]
        )
