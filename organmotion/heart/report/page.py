"""The heart's part of a report: the beating mesh, its outlines on the images, and the curves."""

from typing import Any

import numpy as np
from markupsafe import Markup
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkQuadricDecimation, vtkWindowedSincPolyDataFilter

from organmotion.geometry.heart_labels import COLOURS, STRUCTURES
from organmotion.heart.measures.function import Motion
from organmotion.heart.report import charts
from organmotion.heart.report.overlays import three_slices, with_long_axes
from organmotion.heart.representation.crop import to_heart_frame
from organmotion.heart.tracking.cine import Analysis
from organmotion.io.meshes import points_of, surface_to_vtk
from organmotion.io.results.html import encoded, picture, section
from organmotion.verdict import sentences

_TRIANGLES = 2500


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


def _picture(analysis: Analysis, number: int) -> Any:
    heart, points, cine = analysis.motion.heart, analysis.motion.frames[number], analysis.cine
    slices = three_slices(heart, points, cine.frames()[number])
    views = [view.at(number / len(cine)) for view in analysis.views if len(view.cine) > 1]
    return picture(with_long_axes(slices, heart, points, views))


def heart_section(analysis: Analysis) -> Markup:
    motion, cine, times = analysis.motion, analysis.cine, analysis.cine.times_s
    player = {
        "surfaces": {name: _light_surface(motion, label) for name, label in STRUCTURES.items()},
        "pictures": [_picture(analysis, number) for number in range(len(cine))],
        "frame_ms": 1000 / len(cine) if times is None else 1000 * np.diff(times).mean(),
    }
    return section(
        "heart.html",
        results=(results := analysis.results()),
        remarks=sentences(results),
        volumes=charts.volume_chart(motion.measures),
        strains=charts.strain_chart(motion.measures, motion.strains),
        bullseyes=charts.bullseyes(motion.segments()),
        player=player,
    )
