"""A registration's report in sentences, for the terminal and for Slicer's form."""

from collections.abc import Mapping
from typing import Any

_CLOUDS = {
    "vessels": "the lungs' vessels, and edges and texture elsewhere",
    "edges": "edges and texture",
    "solids": "the labels as solids",
    "surfaces": "the labels' surfaces",
    "points": "the given points",
}


def _along(values: list[float]) -> str:
    return ", ".join(
        f"{axis} {round(value, 1) + 0:+.1f}" for axis, value in zip("LPS", values, strict=True)
    )


def figures(report: Mapping[str, Any]) -> list[str]:
    """The figures that a physicist asks for first."""
    error, jacobian, lines = report["estimated_error_mm"], report["jacobian"], []
    if "tre_mm" in report:
        tre, worst = report["tre_mm"], report["worst_landmark"]
        lines.append(f"TRE {tre['mean']:.2f} mm, from {report['tre_before_mm']['mean']:.2f} mm.")
        name = f" ({worst['name']})" if worst["name"] not in ("", str(worst["number"])) else ""
        lines.append(f"The worst is landmark {worst['number']}{name}, at {tre['max']:.1f} mm.")
    lines.append(f"Aligned by {_CLOUDS[report['cloud']]} (cloud: {report['cloud']}).")
    if "matrix" in report:
        lines.append(f"Shift in mm: {_along(report['shift_lps_mm'])}.")
        about = _along(report["turn_lps_degrees"])
        lines.append(f"Turn: {report['turn_degrees']:.1f} degrees; about the axes {about}.")
    lines.append(
        f"Estimated error: {error['median']:.1f} mm in the median, "
        f"and over 3 mm in {error['share_over_3_mm']:.0%} of the structures."
    )
    lines.append(f"Jacobian determinant: {jacobian['min']:.2f} to {jacobian['max']:.2f}.")
    for side, lung in report.get("lungs", {}).items():
        name = "Lung" if side == "lung" else f"{side.capitalize()} lung"
        volumes = "{fixed_ml:.0f} ml to {moving_ml:.0f} ml ({change_percent:+.0f}%)".format(**lung)
        lines.append(f"{name}: {volumes}.")
    return lines


def contour_figures(report: Mapping[str, Any]) -> list[str]:
    return [
        f"{name}: Dice {scores['dice']:.3f}"
        + (
            ", mean distance {mean_distance_mm:.1f} mm, HD95 {hd95_mm:.1f} mm.".format(**scores)
            if scores["hd95_mm"] is not None
            else ", since nothing of it is left."
        )
        for name, scores in report.get("contours", {}).items()
    ]
