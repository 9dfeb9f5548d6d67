"""The heart's part of a report: the beating mesh, its outlines on the images, and the curves."""

from typing import Any

import numpy as np
import PIL.Image
from markupsafe import Markup
from scipy import ndimage
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkQuadricDecimation, vtkWindowedSincPolyDataFilter

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import COLOURS, STRUCTURES
from organmotion.geometry.image import Cine, Image
from organmotion.heart import charts
from organmotion.heart.cine import Analysis
from organmotion.heart.crop import cropped, to_heart_frame
from organmotion.heart.motion import Motion
from organmotion.io.html import encoded, picture, section
from organmotion.io.meshes import points_of, surface_to_vtk

_TRIANGLES = 2500
_ZOOM = 2


def _light_surface(motion: Motion, label: int) -> dict[str, Any]:
    """A surface small enough for a page, with every frame's vertices in tenths of a mm."""
    rest, triangles = motion.heart.mesh.points, motion.surfaces.of(label)
    used = np.unique(triangles)
    smoother = vtkWindowedSincPolyDataFilter()
    smoother.SetInputData(surface_to_vtk(rest, triangles))
    smoother.NormalizeCoordinatesOn()
    reducer = vtkQuadricDecimation()
    reducer.SetInputConnection(smoother.GetOutputPort())
    reducer.SetTargetReduction(max(1 - _TRIANGLES / len(triangles), 0))
    reducer.Update()
    points = points_of(reducer.GetOutput())
    corners = vtk_to_numpy(reducer.GetOutput().GetPolys().GetConnectivityArray())
    carriers = used[KDTree(rest[used]).query(points)[1]]
    frames = np.stack([points + frame[carriers] - rest[carriers] for frame in motion.frames])
    tenths = np.rint(10 * to_heart_frame(frames, motion.heart.crop.grid)).astype("<i2")
    return {
        "points": encoded(tenths.tobytes()),
        "corners": encoded(corners.astype("<i2").tobytes()),
        "colour": COLOURS[label],
    }


def _outlined(motion: Motion, points: Array, stack: Image, plane: Grid, white: float) -> Array:
    size = (_ZOOM * plane.size[0], _ZOOM * plane.size[1])
    grey = PIL.Image.fromarray(cropped(stack, plane)[0]).resize(size)
    rgb = np.repeat(255 * np.asarray(grey)[..., None] / white, 3, axis=-1)
    fine = Grid.centred(plane.centre, (*size, 1), plane.spacing / _ZOOM, plane.direction)
    labels = motion.heart.drawn(points, fine)[0]
    for label, colour in COLOURS.items():
        inside = labels == label
        rgb[inside & ~ndimage.minimum_filter(inside, 3)] = colour
    return rgb[::-1]  # as seen from the apex


def _pictures(motion: Motion, cine: Cine) -> list[str]:
    """For each frame, a basal, a middle and an apical slice side by side."""
    crop = motion.heart.crop
    heights = crop.grid.to_index(motion.heart.mesh.points)[:, 2]
    numbers = np.rint(heights.min() + np.array([0.25, 0.5, 0.75]) * np.ptp(heights))
    planes = [crop.grid.slice(int(number)) for number in numbers]
    white = float(np.percentile(crop.array, 99.5))
    return [
        picture(np.hstack([_outlined(motion, points, image.as_stack(), p, white) for p in planes]))
        for points, image in zip(motion.frames, cine.frames(), strict=True)
    ]


def heart_section(analysis: Analysis) -> Markup:
    motion, cine, times = analysis.motion, analysis.cine, analysis.cine.times_s
    player = {
        "surfaces": {name: _light_surface(motion, label) for name, label in STRUCTURES.items()},
        "pictures": _pictures(motion, cine),
        "frame_ms": 1000 / len(cine) if times is None else 1000 * np.diff(times).mean(),
    }
    return section(
        "heart.html",
        results=analysis.results(),
        volumes=charts.volume_chart(motion.measures),
        strains=charts.strain_chart(motion.measures),
        bullseyes=charts.bullseyes(motion.segments()),
        player=player,
    )
