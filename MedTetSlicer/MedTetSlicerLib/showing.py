"""Laying out and aiming the views for a heart or an organ."""

from typing import Any

import numpy as np

from MedTetSlicerLib import stored
from MedTetSlicerLib.parts import Look, show_alone
from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.rigid import Rigid
from organmotion.slicer_bridge.scene import from_scene, layouts, views
from organmotion.slicer_bridge.scene.record import Record

_HEART_MM, _HEART_SLICE_MM, _ORGAN_MM, _FEW_SLICES = 170, 200, 260, 3
# Of the axial, coronal and sagittal views, in LPS.
_RIGHT_AND_UP = np.array([[(1, 0, 0), (0, -1, 0)], [(1, 0, 0), (0, 0, 1)], [(0, 1, 0), (0, 0, 1)]])


def aim_at(scene: Any, facts: dict[str, Any], placement: Rigid) -> None:
    """A heart's short axis, four chambers and two, with the base on top; or the body's planes."""
    across, front, down = (placement.rotation @ np.array(facts["axes"])).T
    centre, is_organ = placement(np.array(facts["centre"])), "structures" in facts
    width, side = (_ORGAN_MM, -front) if is_organ else (_HEART_MM, front)
    for view, axes in zip(
        views.SLICE_VIEWS, ((across, front), (across, -down), (side, -down)), strict=True
    ):
        views.aim_view(scene, view, centre, np.column_stack(axes), width)
    middle = centre if is_organ else centre - 8 * across
    views.aim_camera(scene, middle, 0.35 * down - front, -down, 0.85 * width)


def _upright(grid: Grid) -> tuple[str, Array]:
    """The view that is most like a slice, and its right and up as they lie in the slice."""
    normal = grid.normal
    number = int(np.abs(normal)[::-1].argmax())
    right, up = _RIGHT_AND_UP[number]
    up = up - (up @ normal) * normal
    up, across = up / np.linalg.norm(up), np.cross(up, normal) / np.linalg.norm(up)
    return views.SLICE_VIEWS[number], np.column_stack([across * np.sign(across @ right), up])


def aim_at_slice(scene: Any, view: str, grid: Grid, point: Array, is_organ: bool) -> None:
    """At the pixel nearest to an LPS point. A heart's slice is shown as its rows run."""
    centre = grid.to_lps(np.clip(grid.to_index(point).round(), 0, np.array(grid.size) - 1))
    if is_organ:
        views.aim_view(scene, view, centre, _upright(grid)[1], _ORGAN_MM)
    else:
        views.aim_view(scene, view, centre, grid.direction[:, :2] * (1, -1), _HEART_SLICE_MM)


def _show_plane(record: Record, volume: Any) -> None:
    """A lone slice gets the view that is most like it. The others show the mid-position image."""
    voxels = volume.GetImageData()
    if voxels is None or min(voxels.GetDimensions()) > _FEW_SLICES:
        return
    grid = from_scene.frame_grid(volume)
    view = _upright(grid)[0]
    aim_at_slice(record.scene, view, grid, np.array(record.facts["centre"]), is_organ=True)
    if (middle := record.get("mid_position")) is not None:
        others = [each for each in views.SLICE_VIEWS if each != view]
        views.show_layers(record.scene, [(middle, 1)], others)


def arrange(record: Record) -> None:
    beside = record.get("chart") or record.get("scar")
    layouts.set_layout(record.scene, "plain" if beside is None else "heart")


def show(record: Record, look: Look) -> None:
    """This result alone, on its images, with its plot and table."""
    scene, is_organ = record.scene, stored.is_organ(record.node)
    show_alone(record, look)
    for heart in Record.every(scene, stored.HEART):
        if heart.get("segmentation") is not None:
            heart.get("segmentation").SetDisplayVisibility(False)
    arrange(record)
    volume = from_scene.shown_volume(record.get("followed")) or record.get("mid_position")
    if volume is not None:
        views.show_layers(scene, [(volume, 1)])
    table = record.get("measures") or record.get("plotted") or record.get("scar")
    views.show_beside(scene, table, record.get("chart"))
    if is_organ:
        aim_at(scene, record.facts, Rigid())
        if volume is not None:
            _show_plane(record, volume)
    elif record.get("model") is not None:
        aim_at(scene, record.facts, stored.placement(record))
