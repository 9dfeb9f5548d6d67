"""The part of a report page that plays an organ's breath."""

from typing import Any

import numpy as np
from markupsafe import Markup

from organmotion.geometry.grid import Array, Grid
from organmotion.geometry.heart_labels import colour_of
from organmotion.geometry.image import Image
from organmotion.geometry.planes import body_plane
from organmotion.io.results.html import picture, section
from organmotion.organ.building.build import Built
from organmotion.organ.model import BreathingOrgan
from organmotion.organ.pictures import grey_range, panel, square
from organmotion.verdict import sentences

_MOST_CURVES = 6
_CHART_WIDTH, _CHART_HEIGHT = 400, 160


def _planes(built: Built) -> dict[str, Grid]:
    """Through the smallest label, which is likely the tumour, or else through moving tissue."""
    organ = built.organ
    if organ.is_flat:
        return {"The slice": square(built.phases[0].as_stack().grid)}
    tissue = organ.moving_tissue
    through = tissue[np.linalg.norm(tissue - organ.centre, axis=1).argmin()]
    if built.paths:
        through = min(built.paths.values(), key=lambda path: path.volumes_ml[0]).centres[0]
    return {
        name.capitalize(): square(body_plane(name, organ.grid, through))
        for name in ("coronal", "sagittal")
    }


def _curves(built: Built) -> tuple[list[dict[str, Any]], float]:
    """How far each label's centre lies above its lowest place, and the most that any does."""
    paths = [*built.paths.items()][:_MOST_CURVES]
    centres = {(label, path.name or f"label{label}"): path.centres for label, path in paths}
    if not centres:
        tissue = [transform(built.organ.moving_tissue) for transform in built.transforms]
        centres = {(1, "moving tissue"): np.mean(tissue, axis=1)}
    top = max(1.0, *(np.ptp(each[:, 2]) for each in centres.values()))
    x, curves = np.linspace(0, _CHART_WIDTH, len(built.phases)), []
    for (label, name), each in centres.items():
        y = _CHART_HEIGHT * (1 - (each[:, 2] - each[:, 2].min()) / top)
        points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True))
        curves.append({"name": name, "points": points, "colour": colour_of(label)})
    return curves, top


def _views(
    organ: BreathingOrgan, points: Array, image: Image, planes: dict[str, Grid]
) -> list[str]:
    greys = grey_range(organ.scan)
    return [picture(panel(organ, points, image, plane, greys)) for plane in planes.values()]


def organ_section(built: Built, report: dict[str, Any], mid_position: Image) -> Markup:
    organ, planes = built.organ, _planes(built)
    moments = zip(built.vertices, built.phases, strict=True)
    curves, top_mm = _curves(built)
    return section(
        "organ.html",
        report=report,
        notes=sentences(report),
        planes=[*planes],
        phases=[_views(organ, points, image, planes) for points, image in moments],
        middle=_views(organ, built.to_mid_position(organ.mesh.points), mid_position, planes),
        curves=curves,
        top_mm=top_mm,
    )
